"""From laughter explanations to the judge's questions, the rows of `judgments`, and LR."""

import pytest

from emobench_assets_tests.support.lab import entry

SMILE = {"edition": "starter", "datasets": ["LR"]}
LR = "SELECT judge, lr FROM leaderboard WHERE source = 'measured'"


def test_the_judge_fills_lr_and_two_judges_are_never_pooled(user, lab, server):
    assert lab.ask(**SMILE) == 3
    assert lab.sql(LR) == [(None, None)]

    replies = iter(["I would rather not.", *["4"] * 5])
    server.answer = lambda text: next(replies)
    user.configure(models=[entry(server)], judge=entry(server, "strict"))
    assert lab.ask(**SMILE) == 6
    assert lab.sql("SELECT status, total FROM judgments ORDER BY 1") == [
        ("ok", 8),
        ("ok", 8),
        ("unparsed", None),
    ]
    assert lab.sql(LR) == [("strict", pytest.approx(80))]

    server.answer = lambda text: "5"
    user.configure(models=[entry(server)], judge=entry(server, "kind"))
    assert lab.ask(judge_only=True, edition="starter") == 6
    assert lab.sql(LR) == [("kind", pytest.approx(100))]
    assert lab.sql("SELECT count(DISTINCT judge) FROM judgments") == [(2,)]


def test_no_explanation_scores_zero_unasked_and_a_failed_call_has_no_verdict(user, lab, server):
    user.configure(models=[entry(server)], judge=entry(server, "judge"))
    replies = iter(["", "They laughed at the pun.", "3", "4"])
    server.answer = lambda text: next(replies)
    server.fault = lambda call: 400 if len(server.calls) == 1 else None
    assert lab.ask(**SMILE) == 3 + 2
    assert lab.sql("SELECT status, total FROM judgments ORDER BY 1") == [("no_explanation", 0), ("ok", 7)]
