import re
from datetime import UTC, datetime
from unittest import mock

import pytest

from emobench_assets.datasets import corrections
from emobench_assets.datasets.corrections import correction_lines
from emobench_assets.datasets.user.adding import add_dataset
from emobench_assets.datasets.user.reading import Columns
from emobench_assets.runs.importing import ImportOptions, import_files
from emobench_assets.sharing.renaming import rename_model
from emobench_assets.store.journal import JournalFolder
from emobench_assets.store.journal_entries import PERSON, StoredCorrection
from emobench_assets.workspace import Workspace
from emobench_assets_tests.sharing.homes import merge, move_to, pack, remove_variant, rows, save
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.user import MODEL

# The gold labels go neutral, positive, negative.
REPLIES = ["neutral", "On cloud nine.", "The weather is mild."]
ROWS = "SELECT status, predicted, read_by FROM predictions ORDER BY variant, sample_id"
SCORE = "SELECT round(value, 2), note FROM metrics WHERE metric = 'accuracy'"


@pytest.fixture
def lab(lab, user):
    def answer(text):
        return (
            "{'label': 'negative'}" if "<reply>" in text else REPLIES[int(re.search(r"Line (\d)", text)[1])]
        )

    lab.server.answer = answer
    user.add_dataset(size=3)
    lab.ask()
    return lab


def correct(lab, id_, label, model=MODEL, **undo):
    (row,) = lab.table("predictions").filter(model=model, sample_id=str(id_)).to_dicts()
    place = JournalFolder(model, row["round"], row["dataset"])
    change = StoredCorrection(
        edition="custom",
        item=str(id_),
        reply=row["reply_ids"][0],
        label=label,
        undone=undo.get("undo"),
        made="",
    )
    lab.journal.add({place: correction_lines(lab.journal.read(place, PERSON), [change])})


def add_own(lab, records, **columns):
    add_dataset(lab.catalog, "own", save("own.jsonl", records), Columns(label="mood", **columns))


def test_the_latest_word_stands_whatever_the_clock_says_and_every_breakdown_tells_of_it(lab):
    before = lab.sql(ROWS)
    correct(lab, 1, "negative")
    with mock.patch.object(corrections, "datetime", wraps=datetime) as clock:
        clock.now.return_value = datetime(2001, 1, 1, tzinfo=UTC)
        correct(lab, 1, "positive")
    note = "A person has corrected the reading of 1 of 3 replies."
    assert lab.sql(SCORE) == [(0.67, note)]
    assert lab.sql("SELECT note FROM confusion UNION SELECT note FROM label_metrics") == [(note,)]
    correct(lab, 0, None)
    assert lab.sql(ROWS) == [("unparsed", None, "person"), ("ok", "positive", "person"), before[2]]
    for number in (0, 1):
        correct(lab, number, None, undo=True)
    assert (lab.sql(ROWS), lab.sql(SCORE)) == (before, [(0.33, None)])


def test_a_corrected_reply_is_bought_neither_again_nor_from_the_second_reader(user, lab, server):
    correct(lab, 1, "positive")
    user.configure(models=[entry(server)], reader=entry(server, "reader"))
    assert lab.ask(redo=["unparsed"], reader=False) == 1
    assert lab.ask() == 1
    correct(lab, 2, "neutral")
    assert lab.sql(ROWS)[1:] == [("ok", "positive", "person"), ("ok", "neutral", "person")]


def test_it_holds_for_the_same_reply_in_another_variant_but_not_for_another_reply_or_round(lab, server):
    correct(lab, 1, "positive")
    correct(lab, 2, None)
    lab.ask(max_tokens=50, limit=2)
    server.answer = lambda text: "Over the moon."
    lab.ask(redo=["unparsed"], max_tokens=None)
    assert lab.sql("SELECT variant, sample_id FROM predictions WHERE read_by = 'person' ORDER BY ALL") == [
        ("text", "1"),
        ("text,max_tokens=50", "1"),
    ]
    remove_variant(lab, "text")
    rename_model(Workspace(lab.home), MODEL, "renamed")
    server.answer = lambda text: REPLIES[1]
    lab.ask(round="second")
    assert lab.sql("SELECT model, round, predicted FROM predictions WHERE read_by = 'person'") == [
        ("renamed", "initial", "positive")
    ]


def test_corrections_travel_in_a_pack_and_the_later_of_two_stands_in_both_homes(user, lab, server):
    correct(lab, 1, "positive")
    path, _ = pack(lab)
    other = move_to(user, server, "other")
    user.add_dataset(size=3)
    merge(other.home, path)
    assert rows(other, "metrics") == rows(lab, "metrics")
    assert other.sql("SELECT count(*) FROM predictions WHERE read_by = 'person' AND correct") == [(1,)]

    correct(other, 2, "neutral")
    correct(lab, 2, "negative")
    correct(other, 1, None, undo=True)
    for home, origin in ((other.home, pack(lab)[0]), (lab.home, other.home.root)):
        merge(home, origin, asked := [])
        assert len(asked) == 1 and "1 of this home's corrected readings" in asked[0]
    assert lab.sql(ROWS) == other.sql(ROWS)
    assert lab.sql(ROWS)[1:] == [("unparsed", None, "rules"), ("ok", "negative", "person")]


def test_that_of_an_import_stays_with_its_one_record_in_a_pack_and_once_the_data_is_added(user, lab, server):
    first = move_to(user, server, "first")
    clips = ("/data/videos/MOSI/clip1.mp4", "/data/videos/other/clip1.mp4")
    same = {"expected_value": "positive", "predicted_value": "", "reply": "Glad."}
    import_files(
        first.workspace, [save("r.jsonl", [same | {"video": c} for c in clips])], ImportOptions(MODEL, "MOSI")
    )
    correct(first, clips[0], "positive")
    second = move_to(user, server, "second")
    user.add_dataset(size=3)
    merge(second.home, pack(first)[0])
    corrected = "SELECT sample_id FROM predictions WHERE read_by = 'person' AND correct"
    assert (first.sql(corrected), second.sql(corrected)) == ([(clips[0],)], [("1",)])


def test_it_follows_a_labels_spelling_and_an_id_like_a_path_and_lapses_with_its_label(user, lab, server):
    def home(name, *labels):
        own = move_to(user, server, name, prompts={"bare": {"template": "{{ text }}"}})
        add_own(
            own,
            [{"id": f"/calls/{n}.wav", "text": f"Line {n}", "mood": mood} for n, mood in enumerate(labels)],
        )
        return own

    first = home("first", "Angry", "Calm")
    first.ask(datasets=["own"], prompt="bare")
    correct(first, "/calls/1.wav", "Calm")
    for labels, found in ((("angry", "calm"), [("calm", True)]), (("angry", "glad"), [])):
        first, second = home("first", *labels), home(labels[1], *labels)
        merge(second.home, pack(first)[0])
        for own in (first, second):
            assert own.sql("SELECT predicted, correct FROM predictions WHERE read_by = 'person'") == found
