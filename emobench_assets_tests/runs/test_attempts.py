"""What the journal and the tables keep of failed attempts, reasons and reasoning."""

import pytest

from emobench_assets.llm import throttle
from emobench_assets.results.usage import spending
from emobench_assets.runs.caps import cost_so_far
from emobench_assets.runs.worklists import bought_in, reused_in
from emobench_assets.store.journal_entries import StoredAttempt, of_kind
from emobench_assets_tests.llm.asking import KEY
from emobench_assets_tests.llm.hosted.answers import openai
from emobench_assets_tests.support.lab import PRICE, entry
from emobench_assets_tests.support.servers import Raw


@pytest.fixture(autouse=True)
def _two_priced_samples(user, lab, server, monkeypatch):
    monkeypatch.setattr(throttle, "FIRST_DELAY", 0)
    user.configure(models=[entry(server, price=PRICE)])
    user.add_dataset(size=2)


def test_a_billed_attempt_counts_in_every_total_and_never_as_a_reply(lab, server):
    broken = Raw(200, openai("error", content="joy")[1])
    server.fault = lambda call: broken if "Line 0" in call.text or call.attempt == 1 else None
    assert lab.ask(retries=1) == 4
    dollars = pytest.approx(0.012 + 3 * (7 * 100 + 3 * 200) / 1e6)

    assert lab.sql("SELECT status, reply FROM predictions") == [("error", None), ("ok", "neutral")]
    assert lab.sql("SELECT calls, failed_calls, input_tokens, cost FROM usage") == [(1, 3, 121, dollars)]
    (own,) = lab.lists
    tally, bought = own.tally(lab.run), spending(bought_in([own], lab.run))
    assert (tally.answered, reused_in([own], lab.run), bought.cost, len(own.pending)) == (1, 0, dollars, 1)
    assert cost_so_far(lab.workspace, lab.plan().model_runs) == dollars
    assert [attempt.text for attempt in of_kind(lab.journal.read(own.place), StoredAttempt)] == ["joy"] * 3


def test_an_attempt_without_counts_leaves_the_totals_known(lab, server):
    broken = Raw(200, openai("error", content="joy")[1] | {"usage": None})
    server.fault = lambda call: broken if call.attempt == 1 else None
    lab.ask()
    assert lab.sql("SELECT calls, failed_calls, cost FROM usage") == [(2, 0, pytest.approx(0.024))]


def test_the_reason_for_a_block_is_in_the_table(lab, server):
    flagged = Raw(400, {"error": {"message": "Not allowed.", "code": "invalid_prompt"}})
    server.fault = lambda call: flagged if "Line 0" in call.text else None
    assert (lab.ask(), lab.ask()) == (4, 0)
    assert lab.sql("SELECT status, error FROM predictions") == [
        ("blocked", "HTTP 400: Not allowed."),
        ("ok", None),
    ]


def test_reasoning_reaches_both_tables_without_a_key(lab, server, monkeypatch):
    monkeypatch.setenv("OPENKEY_API_KEY", KEY)
    reply = "<think>No.</think>neutral"
    server.fault = lambda call: Raw(200, openai(content=reply, reasoning_content=f"joy? {KEY}")[1])
    lab.ask()
    lab.ask(questionnaires=["panas"], edition="starter", limit=1, repeat=1)
    for table in ("predictions", "responses"):
        assert lab.sql(f"SELECT DISTINCT reply, reasoning FROM {table}") == [
            (reply, "joy? [redacted]\n\nNo.")
        ]
