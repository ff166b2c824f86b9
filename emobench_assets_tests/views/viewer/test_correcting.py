from concurrent.futures import ThreadPoolExecutor

import pytest

from emobench_assets import add_dataset, correct, evaluate
from emobench_assets.datasets.corrections import standing
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal, JournalFolder
from emobench_assets.store.journal_entries import PERSON
from emobench_assets_tests.support.viewer import Visitor
from emobench_assets_tests.views.viewer.conftest import A, B

READINGS = "SELECT sample_id, status, predicted FROM predictions WHERE read_by = 'person' ORDER BY ALL"


def form_of(visitor, id_, dataset="MOSI", model=A):
    return visitor.open("/sample", dataset=dataset, model=model, id=id_).html.select_one(".correction")


def test_a_correction_of_a_joint_label_or_a_vote_moves_the_score_and_survives_a_rebuild(user, own_home):
    visitor = Visitor(own_home)
    page = visitor.submit(form_of(visitor, "2", "MC-EIU"), label=["sad", "neutral"])
    assert "The rules read: happy + neutral" in page.text
    assert page.texts(".score b") == ["66.7"]
    page = visitor.submit(form_of(visitor, "1", model=B), label="")
    assert "The 3 votes give no label" in page.text
    assert "A person has corrected the reading of 3 of 6 replies." in page.text
    assert visitor.open("/samples", dataset="MOSI", model=B, show="corrected").ids == ["1"]
    user.run("rebuild")
    assert user.sql(READINGS) == [("1", "unparsed", None), ("2", "ok", "sad + neutral")]
    assert user.sql("SELECT note FROM leaderboard WHERE model = ? AND variant = 'text'", A) == [
        ("Corrected readings (1): CEIA.",)
    ]


@pytest.mark.parametrize(
    ("dataset", "fields", "words"),
    [
        ("MOSI", {"label": "elated"}, '"elated" is no label'),
        ("MOSI", {}, "Choose a label"),
        ("MOSI", {"label": "negative", "reply": "0" * 32}, "no longer there"),
        ("MC-EIU", {"label": ["sad", ""]}, "in every list"),
    ],
)
def test_a_wrong_form_changes_nothing(visitor, made, dataset, fields, words):
    assert words in visitor.submit(form_of(visitor, "1", dataset), 400, **fields).text
    assert not list(made.home.root.glob("journal/**/*-person.jsonl"))


def test_only_a_reading_that_differs_from_that_of_the_rules_counts_as_corrected(own_home):
    journal, place = Journal(own_home), JournalFolder(A, "initial", "MOSI")
    visitor = Visitor(own_home)
    form = form_of(visitor, "0")

    def save(was, label, status=200, **more):
        return visitor.submit(form, status, was=was, label=label, **more)

    for was, label, entries, found in (
        ("neutral", "neutral", 0, []),
        ("neutral", "", 1, [None]),
        ("neutral", "", 1, [None]),
        ("", "NEUTRAL\r\n", 2, []),
        ("", "neutral", 2, []),
        ("neutral", "positive", 3, ["positive"]),
    ):
        save(was, label)
        assert len(written := journal.read(place, PERSON)) == entries
        assert list(standing(written).values()) == found
    # A page that was opened before that can neither change the reading nor undo it.
    for stale in (save("neutral", "negative", 400), save("negative", "negative", 400, undo=True)):
        assert 'has meanwhile been corrected to "positive"' in stale.text
    assert list(standing(journal.read(place, PERSON)).values()) == ["positive"]


def test_one_correction_goes_to_every_reply_with_those_words_but_spares_another_correction(user, own_home):
    visitor = Visitor(own_home)
    visitor.submit(form_of(visitor, "7", "tickets"), label="")
    form = form_of(visitor, "3", "tickets")
    assert "for every reply with these words 120 samples" in " ".join(form.get_text(" ").split())
    visitor.submit(form, label="angry")
    visitor.submit(form_of(visitor, "3", "tickets"), label="angry", all="on")
    counts = (
        "SELECT model, predicted, count(*) FROM predictions WHERE read_by = 'person' GROUP BY ALL ORDER BY 3"
    )
    assert user.sql(counts) == [(A, None, 1), (A, "angry", 119)]
    visitor.submit(form_of(visitor, "3", "tickets"), label="angry", all="on", undo=True)
    assert user.sql(counts) == [(A, None, 1)]


def test_a_persons_no_label_is_spared_among_unread_replies(user):
    add_dataset(
        [{"id": n, "text": f"Line {n}", "label": "ab"[n % 2]} for n in range(4)], name="few", label="label"
    )
    evaluate(A, ask=lambda _: "Hmm", datasets="few")
    for label in ("a", "(no label)"):
        correct([{"model": A, "dataset": "few", "sample_id": "2", "label": label}])
    visitor = Visitor(Home.open())
    visitor.submit(form_of(visitor, "0", "few"), label="b", all="on")
    assert user.sql("SELECT predicted FROM predictions ORDER BY sample_id") == [
        ("b",),
        ("b",),
        (None,),
        ("b",),
    ]


def test_it_does_not_wait_for_a_run_and_tells_of_tables_that_cannot_be_made(user, own_home):
    visitor = Visitor(own_home)
    form = form_of(visitor, "4")
    with Journal(own_home).lock(JournalFolder(A, "initial", "MOSI")), ThreadPoolExecutor() as pool:
        assert (
            "Try again when it ends" in pool.submit(visitor.submit, form, 503, label="positive").result().text
        )
    own_home.settings.write_text("models: [")
    assert "The change is saved, but" in visitor.submit(form, 503, label="positive").text
    for address in ("/", "/samples?dataset=MOSI", form.find_parent("form")["action"]):
        assert "may be behind" in visitor.open(address).text
    assert form_of(visitor, "0", "smile") is None
