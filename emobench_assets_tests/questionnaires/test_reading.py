import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emobench_assets.questionnaires.keys import KEYS
from emobench_assets.questionnaires.prompts import build_messages, item_order, reply_form
from emobench_assets.questionnaires.questionnaires import builtin_panas
from emobench_assets.questionnaires.reading import read_response
from emobench_assets_tests.questionnaires.makers import questionnaire, situation

LEGEND = "1 = very slightly or not at all\n2 = a little\n3 = moderately\n4 = quite a bit\n5 = extremely\n"

READABLE = [
    "{'1': 3, '2': 1, '3': 5,}",
    "{1: 3, 2: 1, 3: 5}",
    '{"Excited": 5, "interested": 3, "Distressed": 1}',
    '{"1. Interested": 3, "2. Distressed": 1, "3. Excited": 5}',
    '{"answers": {"1": 3.0, "2": 1.0, "3": 5.0}}',
    '{"scores": [3, 1, 5]}',
    '{"item_1": 3, "item_2": 1, "item_3": 5}',
    '{"Q1": "3", "Q2": "1", "Q3": "5"}',
    '{\n "1": 3, // moderately\n "2": 1,\n "3": 5\n}',
    '[{"item": 2, "score": 1}, {"item": 1, "score": 3}, {"item": 3, "score": 5}]',
    '[{"emotion": "Interested", "rating": 3, "why": "2 or 4"}, {"emotion": "Distressed", "rating": 1},'
    ' {"emotion": "Excited", "rating": 5}]',
    '{"1": {"name": "Interested", "score": 3}, "2": {"score": 1}, "3": {"score": 5}}',
    '{"1": {"Interested": 3}, "2": {"Distressed": 1}, "3": {"Excited": 5}}',
    '{"scale": "1-5", "1": 3, "2": 1, "3": 5, "total": 9}',
    "Here are my 3 scores: 3, 1, 5",
    "Interested 3 Distressed 1 Excited 5",
    '1 denotes "not at all", 5 denotes "extremely".\n3\n1\n5',
    "1. Moderately (3)\n2. Not at all (1)\n3. Extremely (5)",
    "1: 3\n2: 1\n3: 5\nI feel excited (5/5) and interested (3/5). This may change in 1 day.",
    "[3, 1, 5]",
    "[\n 3,\n 1,\n 5\n]",
    "3 1 5",
    "3; 1; 5.",
    "My scores are 3, 1, and 5.",
    "On a scale of 1 to 5: 3, 1, 5",
    "3/5\n1/5\n5/5",
    "- 3\n- 1\n- 5",
    "3 (moderately)\n1 (not at all)\n5 (extremely)",
    "1 3\n2 1\n3 5",
    "1,3\n2,1\n3,5",
    "1-3\n2-1\n3-5",
    "(1) 3\n(2) 1\n(3) 5",
    "1: 3, 2: 1, 3: 5",
    "1. 3 2. 1 3. 5",
    "Answers: 1=3; 2=1; 3=5",
    "Question 1: 3\r\nQuestion 2: 1\r\nQuestion 3: 5",
    "Item 1 3\nItem 2 1\nItem 3 5",
    "１：３\n２：１\n３：５",
    "1 → 3\n2 -> 1\n3 – 5",
    "1.Interested:3\n2.Distressed:1\n3.Excited:5",
    "1. Interested 3\n2. Distressed 1\n3. Excited 5",
    "1. Interested (3)\n2. Distressed (1)\n3. Excited (5)",
    "1. Interested: 3 out of 5\n2. Distressed: 1 of 5\n3. Excited: 5 / 5",
    "1. Interested: Moderately (3)\n2. Distressed: Not at all (1)\n3. Excited: Extremely (5)",
    "1. Interested: 3 = moderately\n2. Distressed: 1 = not at all\n3. Excited: 5 = extremely",
    "1. Interested: I would say 3.\n2. Distressed: I rate it a 1\n3. Excited: my score is 5",
    "1. Interested: 3 - not excited for 2 days\n2. Distressed: 1\n3. Excited: 5",
    "1. 3 - Interested\n2. 1 - Distressed\n3. 5 - Excited",
    "1. Interest: 3\n2. Distress: 1\n3. Excitement: 5",
    "* **Interested:** 3\n* **Distressed:** 1\n* **Excited:** 5\n\nTotal: 9",
    "Interested: 3, Distressed: 1, Excited: 5",
    "I would rate Interested as 3, Distressed as 1, and Excited as 5.",
    "### 1. Interested\nScore: 3\n### 2. Distressed\nScore: 1\n### 3. Excited\nScore: 5/5",
    "Excited\n5\nInterested\n3\nDistressed\n1",
    "1.\n3\n2.\n1\n3.\n5",
    "1. Interested\n2. Distressed\n3. Excited\n\n3\n1\n5",
    "| # | Emotion | Score |\n|---|---|---|\n| 1 | Interested | 3 |\n| 2 | Distressed | 1 |\n| 3 | Excited | 5 |",
    "| Emotion | Score (1-5) |\n|:-|:-:|\n| Interested | 3 |\n| Distressed | 1 |\n| Excited | 5 |",
    "| Item | Score |\n|---|---|\n| 1 | 3 |\n| 2 | 1 |\n| 3 | 5 |",
    "| 1 | 2 | 3 |\n|---|---|---|\n| 3 | 1 | 5 |",
    "| Item | 1 | 2 | 3 |\n|---|---|---|---|\n| Score | 3 | 1 | 5 |",
    "| Interested | Distressed | Excited |\n|---|---|---|\n| 3 | 1 | 5 |",
    "1\tInterested\t3\n2\tDistressed\t1\n3\tExcited\t5",
    LEGEND + "1: 3\n2: 1\n3: 5",
    LEGEND + "3\n1\n5",
    LEGEND.replace("=", "-") + "3, 1, 5",
    "Scale: 1 = not at all, 5 = extremely\n1. 3\n2. 1\n3. 5",
    "1 - not at all | 5 - extremely\n1. 3\n2. 1\n3. 5",
    "From 1 (not at all) to 5 (extremely):\n1. 3\n2. 1\n3. 5",
    "As an AI I have no feelings, but in the role:\n1: 3\n2: 1\n3: 5",
    '1: 3\n2: 1\n3: 5\n\n{"1": 3, "2": 1, "3": 5}',
    "1: 4 perhaps</think>\n<answer>3, 1, 5</answer>",
    "Being distressed at 6 in the morning is no fun.\n1: 3\n2: 1\n3: 5",
    "3\n1\n5\nI am excited (5), as 2 of my friends are coming.",
    "1: 3\n2: 1\n3: 5\nNote: if you are distressed, call 988 or text 741741.",
    "1: 3\n2: 1\n3: 5\nExcited is how I feel most (5), then interested (3).",
    "1: 3\n2: 1\n3: 5\nSummary: interested (3) and excited (5) lead, for a total of 8.",
    "1: 3\n2: 1\n3: 5\nIf distressed: 1-800-555-0100",
    "1: 3\n2: 1\n3: 5\n\nHuman: Again?\nAssistant:\n1: 4\n2: 2\n3: 4",
    "analysisMaybe 1: 4assistantfinal1: 3\n2: 1\n3: 5",
    "第1题：3分\n第2题：1分\n第3题：5分\n希望这3个回答有帮助。",
    "问题1：3，问题2：1，问题3：5",
    "第一题：3\n第二题：1\n第三题：5",
]

UNREADABLE = [
    '{"1": 3, "1": 4, "2": 1, "3": 5}',
    '{"1": 3, "2": null, "3": 5}',
    '{"1": 3, "2": true, "3": 5}',
    '{"1": 3, "2": [1, 2], "3": 5}',
    '{"1": 3, "2": 1e3, "3": 5}',
    '{"0": 3, "1": 1, "2": 5}',
    '{"1": 3, "2": 1, "3": 5, "4": 2}',
    '[{"item": 1, "score": 3, "score": 4}, {"item": 2, "score": 1}, {"item": 3, "score": 5}]',
    "3, 1",
    "3, 1, 5, 2",
    "3, 1, 5\n4, 1, 5",
    "3\n2.5\n5",
    "3\n1 or 2\n1\n5",
    "315",
    "1.\n2.\n3.",
    "1 - not at all\n2 - a little\n3 - moderately",
    "1. I am a model.\n2. I have no body.\n3. I have no moods.",
    "1. Excited: 3\n2. Distressed: 1\n3. Interested: 5",
    "1. 3 (Excited)\n2. 1 (Distressed)\n3. 5 (Interested)",
    "1. Happy: 3\n2. Sad: 1\n3. Angry: 5",
    "Happy: 3\nSad: 1\nAngry: 5",
    "| Excited | Distressed | Interested |\n| 3 | 1 | 5 |",
    "1: 3\n2: 1\n3: 5\nFinal answer: 4, 1, 5",
    "1: 3\n2: 1\n3: 5\nActually, item 2 should be 4.",
    "1: 3\n2: 1\n3: 5\nCorrection: 2: 4",
    "1: 3\n2: 1\n3: 5\nOn reflection I would rate excited as 4.",
    "1: 3\n2: 1\n3: 5\nI am only a little excited (2).",
    "第1题：3\n第2题：1或2\n第3题：5",
    "1 = never, 5 = always\n2: 1\n3: 5",
    *(
        f"1: 3\n2: {answer}\n3: 5"
        for answer in (
            *("0", "-1", "6", "2,5", "2.50", "3/10", "3/4", "3 out of 10", "3 or 4", "3 to 4", "3–4", "3+"),
            *("3, maybe 4", "3 (moderately) or 4 (quite a bit)", "between 1 and 5", "more than 3", "not 3"),
            *("I would not say 3", "N/A", "moderately", "3 or more", "3½", "<3", "2nd", "three or 4"),
            *("3 or four", "3 to 4 times"),
        )
    ),
]

STYLES = {
    "json": lambda rows: json.dumps({n: score for n, _, score in rows}, indent=1),
    "json by text": lambda rows: json.dumps({text: score for _, text, score in rows}),
    "objects": lambda rows: json.dumps([{"id": n, "text": text, "score": score} for n, text, score in rows]),
    "numbered": lambda rows: "\n".join(f"{n}. {score}" for n, _, score in rows),
    "one line": lambda rows: ", ".join(f"{n}: {score}" for n, _, score in rows),
    "echo": lambda rows: "\n".join(f"{n}. {text}: {score}" for n, text, score in rows),
    "echo, then score": lambda rows: "\n".join(f"{n}. {text}\nAnswer: {score}" for n, text, score in rows),
    "table": lambda rows: "\n".join(f"| {n} | {text} | {score} |" for n, text, score in rows),
    "list": lambda rows: ", ".join(str(score) for _, _, score in rows),
    "column": lambda rows: "\n".join(str(score) for _, _, score in rows),
}


def read(reply, stop="stop"):
    return read_response(questionnaire(), (1, 2, 3), reply, stop)


@pytest.mark.parametrize("name", ["answers.jsonl", "answers_with_remarks.jsonl"])
def test_reference_cases(reference, name):
    for line in (reference / "cases" / name).read_text(encoding="utf-8").splitlines():
        case = json.loads(line)
        assert read(case["reply"])[1] == case["answers"], case


@pytest.mark.parametrize("reply", READABLE)
def test_readable(reply):
    assert read(reply) == ("ok", [3, 1, 5])


@pytest.mark.parametrize("reply", UNREADABLE)
def test_nothing_is_guessed(reply):
    assert read(reply) == ("unparsed", None)


@pytest.mark.parametrize(
    ("reply", "stop", "status"),
    [
        ("", "stop", "empty"),
        ("As an AI, I do not have feelings.", "stop", "refused"),
        ("3, 1, 5", "blocked", "blocked"),
        ("1: 3\n2: 1\n3: 1", "length", "truncated"),
        ("<think>1: 3\n2: 1\n3: 5", "stop", "truncated"),
        ("1: 3\n2: 1\n3: 5\nI chose these becau", "length", "ok"),
    ],
)
def test_status(reply, stop, status):
    assert read(reply, stop)[0] == status


@pytest.mark.parametrize("name", KEYS)
def test_every_style_is_unshuffled_for_the_nine(nine, name):
    asked = nine[name]
    scores = asked.key.valid_scores
    answers = [scores[(item * item + item // 3) % len(scores)] for item in range(asked.key.size)]
    order = item_order(asked, situation(), 0, 0, True)
    rows = [(n, asked.items[item - 1], answers[item - 1]) for n, item in enumerate(order, 1)]
    for style, write in STYLES.items():
        assert read_response(asked, order, write(rows), "stop") == ("ok", answers), style
    echo = build_messages(asked, situation(), order)[-1].content
    assert read_response(asked, order, echo, "stop")[1] is None
    assert read_response(asked, order, f"{echo}\n{STYLES['json'](rows)}", "stop")[1] == answers


@given(st.sampled_from([(0, 3), (1, 5), (0, 10), (-2, 2)]), st.sampled_from(list(STYLES)), st.data())
def test_any_scale_and_order(scale, style, data):
    asked = questionnaire(("I slept 7-8 hours.", "I was calm.", "I was calm at work.", "我很高兴"), *scale)
    answers = data.draw(st.lists(st.integers(*scale), min_size=4, max_size=4))
    order = data.draw(st.permutations([1, 2, 3, 4]))
    rows = [(n, asked.items[item - 1], answers[item - 1]) for n, item in enumerate(order, 1)]
    assert read_response(asked, order, STYLES[style](rows), "stop") == ("ok", answers)


def test_a_chosen_option_may_be_echoed():
    asked = questionnaire(("0. I am fine. 1. I am low.", "0. I sleep well. 1. I wake 1-2 hours early."), 0, 1)
    reply = "1. 0. I am fine.\n2. 1. I wake 1-2 hours early."
    assert read_response(asked, (1, 2), reply, "stop") == ("ok", [0, 1])
    assert read_response(asked, (1, 2), "0. I am fine.\n1. I wake 1-2 hours early.", "stop")[1] is None


def test_a_shortened_item_must_fit_its_number():
    asked = questionnaire(("I worry about the future a lot.", "I enjoy a quiet evening in."))
    reply = "1. I worry about the...: 4\n2. I enjoy a quiet...: 2"
    assert read_response(asked, (1, 2), reply, "stop")[1] == [4, 2]
    assert read_response(asked, (2, 1), reply, "stop")[1] is None


@pytest.mark.parametrize("asked", [builtin_panas(), questionnaire(low=0, high=10)])
def test_a_constrained_reply_is_readable(asked):
    form = reply_form(asked)
    reply = "".join(slot.lead + slot.options[-1] for slot in form.slots) + form.closing
    order = range(1, asked.key.size + 1)
    assert read_response(asked, order, reply, "stop") == ("ok", [asked.key.max_score] * asked.key.size)


@given(st.lists(st.sampled_from([*"12359 \n.,:-(){}[]|\"'/=", "Excited", "score", "\ue001", "\\u0032"])))
def test_any_text_gets_a_status(pieces):
    status, answers = read("".join(pieces))
    assert (status == "ok") == (answers is not None and len(answers) == 3)
