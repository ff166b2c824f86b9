"""Asking a sample several times."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emobench_assets.datasets.predictions import majority
from emobench_assets.datasets.tasks.choice import Choice
from emobench_assets.runs.forecast import forecast
from emobench_assets.runs.worklists import bought_in, reused_in
from emobench_assets_tests.support.lab import PRICE, entry
from emobench_assets_tests.support.servers import Raw

WARM = {"datasets": ["MOSI"], "temperature": 0.7}
ROWS = "SELECT status, predicted, reply FROM predictions WHERE variant LIKE ? ORDER BY sample_id"


@pytest.fixture
def says(user, lab, server):
    user.add_dataset(size=1)

    def says(*replies):
        in_turn = iter(replies)
        server.answer = lambda text: next(in_turn)

    return says


@given(st.lists(st.sampled_from(["a", "b", "c", None]), min_size=2, max_size=9))
def test_the_commonest_readable_label_wins_and_a_tie_goes_to_the_earliest(labels):
    votes = [
        {"status": "ok" if own else "unparsed", "predicted": own, "reply": n} for n, own in enumerate(labels)
    ]
    wanted = next((label for label, _ in Counter(filter(None, labels)).most_common(1)), None)
    found = majority(votes, Choice((("a", "b", "c"),)))
    assert (found["predicted"], found["reply"]) == (wanted, labels.index(wanted))


def test_raising_the_number_buys_only_the_new_votes_and_each_is_kept(user, lab, server, says):
    user.configure(models=[entry(server, price=PRICE)])
    says("Hmm.", "negative", "positive", "Positive.", "Hmm.")
    assert [lab.ask(**WARM), lab.ask(**WARM, votes=3)] == [1, 2]
    assert [line.calls for line in forecast(lab.workspace, lab.plan(**WARM, votes=5))] == [2]
    assert lab.ask(**WARM, votes=5) == 2
    assert (len(bought_in(lab.lists, lab.run)), reused_in(lab.lists, lab.run)) == (2, 3)
    assert [lab.ask(**WARM, votes=5), lab.ask(**WARM, votes=2)] == [0, 0]

    assert lab.sql(ROWS, "%0.7") == [("unparsed", None, "Hmm.")]
    assert lab.sql(ROWS, "%votes=3") == [("ok", "negative", "negative")]
    assert lab.sql(ROWS, "%votes=5") == [("ok", "positive", "positive")]
    assert lab.sql("SELECT vote, predicted FROM votes WHERE variant LIKE '%=5' ORDER BY 1") == list(
        enumerate([None, "negative", "positive", "positive", None])
    )
    assert lab.sql("SELECT sum(calls), sum(cost) FROM usage") == [(5, pytest.approx(0.06))]


def test_a_sample_is_not_scored_while_a_vote_has_failed(lab, server, says):
    says("negative", "neutral", "neutral")
    server.fault = lambda call: 400 if len(server.calls) == 3 else None
    lab.ask(**WARM, votes=3)
    assert lab.sql("SELECT status, correct FROM predictions") == [("error", None)]
    assert lab.ask(**WARM, votes=3) == 1
    assert lab.sql("SELECT status, correct FROM predictions") == [("ok", True)]


def test_a_run_that_stops_between_a_samples_votes_has_no_failure(user, lab, server):
    user.configure(models=[entry(server, price=PRICE)])
    user.add_dataset(size=2)
    user.run("run", "--votes", 3, "--max-cost", 0.04, status=1)
    assert user.sql("SELECT answered, failed FROM evaluations") == [(1, 0)]
    assert len(server.calls) == 4 and lab.ask(votes=3) == 2


def test_the_second_reader_reads_each_vote(user, lab, server, says):
    user.configure(models=[entry(server)], reader=entry(server, "reader"))
    says("negative", "On cloud nine.", "Over the moon.", *["{'label': 'positive'}"] * 2)
    assert lab.ask(**WARM, votes=3) == 5
    assert lab.sql("SELECT predicted, read_by FROM predictions") == [("positive", "model")]


def test_free_text_is_asked_once_and_temperature_0_gets_a_warning(user, lab, says):
    user.add_dataset("smile", size=1)
    cold, warm = (lab.plan(votes=3, temperature=own).model_runs[0].remarks for own in (0, 0.7))
    assert warm == cold[:1] == ("smile has no labels to vote on, and is asked once.",)
    assert "at temperature 0" in cold[1]
    assert lab.ask(votes=3, datasets=["smile"]) == 1
    assert "at temperature 0" in user.run("run", "--votes", 3, "--dry-run").err


def test_a_table_for_papers_has_no_address_from_a_votes_error(user, lab, server, says):
    server.fault = lambda call: Raw(400, {"error": {"message": "No room in /var/hushed/cache"}})
    lab.carry_out(**WARM, votes=2)
    user.run("status")
    assert "hushed" in user.sql("SELECT votes FROM predictions")[0][0]
    for table in ("predictions", "votes"):
        user.run("export", "out.md", "--table", table)
        text = (user.folder / "out.md").read_text()
        assert "No room in" in text and "hushed" not in text
