"""From laughter explanations to the judge's questions, the rows of `judgments`, and LR."""

import pytest
import yaml

from emobench_assets.errors import InputError
from emobench_assets.settings import load_settings
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.test_docs import blocks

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


def test_another_prompt_is_another_judge_and_the_authors_form_is_read(user, lab, server):
    user.configure(models=[entry(server)], judge=entry(server, "j"))
    server.answer = lambda text: "Rating: 5" if "Rating" in text else "They laughed at {{ 7 * 7 }}."
    assert lab.ask(**SMILE) == 3 + 6

    [prompts] = [
        own["judge"]["prompts"]
        for own in map(yaml.safe_load, blocks("benchmarks.md", "yaml"))
        if "prompts" in own.get("judge", ())
    ]
    server.answer = lambda text: "Logical Judgment Dimension: 2\nMultimodal Content Association Dimension: 4"
    user.configure(models=[entry(server)], judge=entry(server, "j", prompts={"logic": prompts["logic"]}))
    assert lab.ask(**SMILE) == 3
    assert "Account: They laughed at {{ 7 * 7 }}.\n" in server.calls[-1].text
    user.configure(models=[entry(server)], judge=entry(server, "j", prompts=prompts))
    assert lab.ask(**SMILE) == 3
    [(judge, lr)] = lab.sql(LR)
    assert judge.startswith("j,prompts@") and lr == pytest.approx(60)
    assert lab.sql("SELECT avg(total) FROM judgments GROUP BY judge ORDER BY 1") == [(6,), (7,), (10,)]


@pytest.mark.parametrize(
    ("judge", "said"),
    [
        ({"prompts": {"logic": "Rate it."}}, "where the text to be judged goes"),
        ({"prompts": {"logic": "{{ explanation }} {{ text }}"}}, 'no variable "text"'),
        ({"prompts": {"logics": "{{ explanation }}"}}, 'Did you mean "logic"'),
        ({"prompt": "p"}, "under `prompts`"),
        ({"votes": 3}, "only for the entries of `models`"),
    ],
)
def test_a_judges_prompt_that_cannot_work_is_refused(user, lab, server, judge, said):
    user.configure(judge=entry(server, "j", **judge))
    with pytest.raises(InputError, match=said):
        load_settings(lab.home)
