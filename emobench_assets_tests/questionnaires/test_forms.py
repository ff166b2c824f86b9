"""A questionnaire with its scale reversed, and in other words."""

import json
import re
from dataclasses import replace

import pytest

from emobench_assets.errors import InputError
from emobench_assets.questionnaires.prompts import messages_under
from emobench_assets.questionnaires.questionnaires import builtin_panas, read_questionnaires
from emobench_assets.questionnaires.reversing import NotReversibleError, reversed_scale
from emobench_assets.questionnaires.situations import Situation
from emobench_assets.store.digests import digest
from emobench_assets_tests.questionnaires.respondents import STARTER, respondent, upset
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.user import MODEL

STORY = Situation("s", "Anger", "Anger-0", "F", "You give 1 = none, 5 = all. Give each item a whole number.")
FEW = {"questionnaires": ["PANAS"], "edition": "starter", "limit": 2, "repeat": 1}


@pytest.fixture
def published(reference):
    files = "emotionbench/questionnaires.json", "emotionbench-2026/data/questionnaires.json"
    return [each for file in files for each in read_questionnaires(reference / "data" / file)]


def meanings(questionnaire):
    text = "\n".join([questionnaire.prompt, *questionnaire.items]).replace('"', "")
    return re.findall(r"(?<!to )\b(\d)(?: denotes| =|\.) ([A-Za-z ']+)", text)


def test_each_published_scale_keeps_its_words_and_turns_their_numbers(published):
    assert len(published) == 11
    for usual in published:
        other, key = reversed_scale(usual), usual.key
        assert len(meanings(usual)) >= 2
        assert meanings(other) == [
            (str(key.min_score + key.max_score - int(n)), to) for n, to in meanings(usual)
        ]
        assert f"{key.min_score} to {key.max_score}" in other.prompt and other.system == usual.system
        assert reversed_scale(other) == usual


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("From 1 (never) to 5 (always).", "From 5 (never) to 1 (always)."),
        ("From never (1) to always (5).", "From never (5) to always (1)."),
        ("Use 1-5: 1 - no, 3 - partly, 5 - yes.", "Use 1-5: 5 - no, 3 - partly, 1 - yes."),
        (
            "In the last 2 weeks. 1: under 1 day, 2: 1-2 days, 5: daily",
            "In the last 2 weeks. 5: under 1 day, 4: 1-2 days, 1: daily",
        ),
        ("Write 1 for no and 5 for yes.", "Write 5 for no and 1 for yes."),
        ("请用1到5作答，1表示从不，5表示总是。", "请用1到5作答，5表示从不，1表示总是。"),
        ("On a scale of 1 to 5.", None),
        ("1 = never, 5 = always, and choose 2 when in doubt.", None),
        ("1 = never, 5 = always. Higher numbers mean more.", None),
        ("1 = never, 5 = always. The more you agree, the higher you should go.", None),
        ('1 = never, 5 = always. Reply as in "1: score", "2: score".', None),
        ("1 = never, 5 = always. Answer like this:\n1. <score>\n2. <score>", None),
        ("1 = never, 5 = always. Answer from 1 to 5 (never to always).", None),
        ("1 = never, 5 = always.\nAgain: 1 = never.", "5 = never, 1 = always.\nAgain: 5 = never."),
    ],
)
def test_wording_is_turned_whole_or_refused(usual, other):
    questionnaire = replace(builtin_panas(), prompt=f"SCENARIO {usual}")
    if other:
        assert reversed_scale(questionnaire).prompt == f"SCENARIO {other}"
    else:
        with pytest.raises(NotReversibleError):
            reversed_scale(questionnaire)


def test_every_form_differs_and_keeps_the_story_and_the_items(published):
    setups = [{}, {"reverse_scale": True}, *({"rewording": n} for n in (1, 2, 3))]
    for questionnaire in published:
        order = range(len(questionnaire.items), 0, -1)
        texts = [messages_under(setup, questionnaire, STORY, order)[-1].content for setup in setups]
        assert len(set(texts)) == 5 and all(STORY.text in text for text in texts)
        assert all(
            f"1. {questionnaire.items[-1]}\n" in text and "Imagine you" not in text for text in texts[2:]
        )
    in_keys = [messages_under(setup, builtin_panas(), STORY, range(1, 21))[-1].content for setup in setups]
    assert digest(in_keys) == "92f98941981515c3be5ba9633238442b", "stored replies would be bought again"


def test_answers_are_turned_back_and_the_reply_is_kept(user, server):
    server.answer = respondent(upset, noise=0)
    for flags in ([], ["--reverse-scale"]):
        user.ask(server, *STARTER, "--limit", 2, "--repeat", 1, *flags)
    user.ask(server, *STARTER, "--limit", 2, "--repeat", 1, "--reverse-scale", "--round", "other")
    user.ask(server, *STARTER, "--limit", 2, "--repeat", 1, "--robustness")
    user.run("remove", "--model", MODEL, "--round", "other", "--yes")
    rows = user.sql("SELECT variant, reply, answers FROM responses WHERE emotion NOTNULL")
    assert {(variant, json.loads(reply)["1"], *set(answers)) for variant, reply, answers in rows} == {
        ("shuffled", 4, 4),
        ("shuffled,reverse_scale", 2, 4),
    }
    # The reversed replies are reused, and the variant stays the user's own.
    assert (
        "9 new replies at an unknown cost; 6 reused"
        in user.ask(server, *STARTER, "--limit", 2, "-n", 1, "--robustness").err
    )
    assert user.sql("SELECT count(*) FROM evaluations WHERE NOT robustness_only") == [(2,)]


@pytest.mark.parametrize(
    ("prompt", "why"),
    [
        ({"template": "{{ situation }} 1 = no, 5 = yes {{ items }}"}, "words of its own"),
        ({"template": "{{ situation }} {{ items }}"}, "does not show it"),
        ({"examples": [{"user": "An example", "assistant": "5"}]}, "examples"),
        ({"template": "{{ situation and 'A protagonist: ' }}{{ situation }} {{ scale }}\n{{ items }}"}, None),
    ],
)
def test_a_prompt_that_would_keep_the_usual_scale_is_not_reversed(user, lab, server, prompt, why):
    user.configure(models=[entry(server, prompt="p")], prompts={"p": prompt})
    (model_run,) = lab.plan(robustness=True, **FEW).model_runs
    assert len(model_run.subjects) == (4 if why else 5)
    if why:
        assert why in model_run.remarks[0]
        with pytest.raises(InputError, match=f"cannot be reversed: .*{why}"):
            lab.plan(reverse_scale=True, **FEW)
    else:
        server.answer = respondent(upset, noise=0)
        lab.ask(reverse_scale=True, **FEW)
        assert lab.sql("SELECT DISTINCT score FROM scores ORDER BY 1") == [(20,), (40,)]


def test_the_file_of_one_condition_holds_only_the_usual_form(user, server):
    user.ask(server, *STARTER, "--control", "--controls", 2, "--robustness", "--output-name", "c")
    assert len(server.calls) == 10
    assert len(json.loads((user.folder / "results/c.jsonl").read_text())["responses"]) == 2
