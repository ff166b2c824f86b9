from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.datastructures import QueryParams

from emobench_assets.datasets.corrections import standing
from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.errors import InputError
from emobench_assets.results.records import EvaluationId
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import Journal, JournalFolder
from emobench_assets.store.journal_entries import PERSON
from emobench_assets.views.viewer.app import correct
from emobench_assets.workspace import Workspace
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
        ("MOSI", {"label": "positive", "reply": "0" * 32}, "no longer there"),
        ("MC-EIU", {"label": ["sad", ""]}, "in every list"),
    ],
)
def test_a_wrong_form_changes_nothing(visitor, made, dataset, fields, words):
    assert words in visitor.submit(form_of(visitor, "1", dataset), 400, **fields).text
    assert not list(made.home.root.glob("journal/**/*-person.jsonl"))


def test_only_a_reading_that_differs_from_that_of_the_rules_counts_as_corrected(own_home):
    journal, place = Journal(own_home), JournalFolder(A, "initial", "MOSI")
    side = EvaluationId(A, "initial", "text", "custom", "MOSI")

    def save(was, label):
        correct(
            Workspace(own_home),
            DATASETS["MOSI"],
            side,
            "0",
            QueryParams(reply=digest("neutral"), was=was, label=label),
        )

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
    with pytest.raises(InputError, match='has been corrected to "positive"'):
        save("neutral", "negative")


def test_it_does_not_wait_for_a_run_and_tells_of_tables_that_cannot_be_made(user, own_home):
    visitor = Visitor(own_home)
    form = form_of(visitor, "4")
    with Journal(own_home).lock(JournalFolder(A, "initial", "MOSI")), ThreadPoolExecutor() as pool:
        assert (
            "Try again when it ends" in pool.submit(visitor.submit, form, 503, label="positive").result().text
        )
    own_home.settings.write_text("models: [")
    assert "The change is saved, but" in visitor.submit(form, 503, label="positive").text
    for address in ("/", "/samples?dataset=MOSI", form["action"]):
        assert "may be behind" in visitor.open(address).text
    assert form_of(visitor, "0", "smile") is None
