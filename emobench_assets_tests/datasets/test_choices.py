"""Replies to labels of the user's own, and to lettered choices. The replies and their readings are model-written."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emobench_assets.datasets.datasets import Dataset
from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.options import folded, letters_of
from emobench_assets.datasets.predictions import read_prediction
from emobench_assets.datasets.tasks.choice import Choice
from emobench_assets.datasets.tasks.sample_choices import SampleChoices

WORDS = (
    "content",
    "fine",
    "other",
    "happy",
    "not happy",
    "happy tears",
    "none",
    "C++",
    "-1",
    "1",
    "开心",
    "不开心",
)
ACTIONS = ("Keep the secret", "Tell their parents anyway.", "“Sorry, I was busy”", "Confront them")
PROMPT = "The food is fine.\n\nWhich label fits this text best?\n\nLabels:\n" + "\n".join(
    f"- {w}" for w in WORDS
)


def dataset(*options, by_sample=False, **task):
    return Dataset("own", "own", None, (SampleChoices if by_sample else Choice)(options, **task), 0)


def read(own, reply, prompt="", stop="stop"):
    return read_prediction(own, reply, stop, prompt)[1]


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("Content.", "content"),
        ('**"not happy"**', "not happy"),
        ("happy tears", "happy tears"),
        ("- happy", "happy"),
        ("-1", "-1"),
        ("1.", "1"),
        ("c++", "C++"),
        ("不开心。", "不开心"),
        ("答案是：开心", "开心"),
        ("None", "none"),
        ("{'emotion': 'not happy'}", "not happy"),
        ('```json\n{"reason": "not fine at all", "label": "other"}\n```', "other"),
        ('{"tone": -1}', "-1"),
        ("<think>fine? no, happy</think><answer>content</answer>", "content"),
        ("Label: happy tears", "happy tears"),
        ("**Answer:**\nfine", "fine"),
        ("The best label is **content**, because nothing is wanted.", "content"),
        ("It could be happy or fine.\nFinal answer: other", "other"),
        ("not happy\n\nThe content of the message is a complaint.", "not happy"),
        ("The speaker is content.", "content"),
        ("I would classify this as 'other'.", "other"),
        ("Happy - she laughs.", "happy"),
        ("Happy: the speaker smiles", "happy"),
        ('The label that best fits this text is "happy".', "happy"),
        ("The most appropriate label is **happy**.", "happy"),
        ("Based on the text, the answer is: happy", "happy"),
        ('{"stance": "happy", "reason": "fine weather"}', "happy"),
        ("Rating: 1", "1"),
        ("The tone of this text is content.", "content"),
        ("The emotion expressed in the message is not happy.", "not happy"),
        ("The best-fitting label is happy tears.", "happy tears"),
        ('The label "fine" fits this text best.', "fine"),
        ("**happy** fits best.", "happy"),
        ("This text best fits the label 'other'.", "other"),
        ("<reason>fine weather</reason><label>happy</label>", "happy"),
        ("I'd say content.", "content"),
        ("The sentiment is best described as happy.", "happy"),
        ("The text expresses happy tears.", "happy tears"),
        ("说话人感到不开心。", "不开心"),
        ("**Happy**\n\nShe laughs twice.", "happy"),
        ("very happy", "happy"),
        ("说话人感到很不开心。", "不开心"),
        ("I wouldn't say happy.", "not happy"),
        ("happy\nWait, actually it is content", "content"),
        ("Label: happy\nNo, that is wrong: the speaker is not happy.", "not happy"),
    ],
)
def test_a_label_that_is_given_as_the_answer_is_read(reply, label):
    assert read(dataset(WORDS), reply, PROMPT) == label


@pytest.mark.parametrize(
    "reply",
    [
        "The content of the message is hard to judge.",
        "I am happy to help with other questions.",
        "None of these fit.",
        "The speaker is not content.",
        "unhappy",
        "happy or content",
        "happy, content",
        "happy\ncontent",
        "Answer: happy. Or maybe content.",
        "happy\nActually, the speaker is content.",
        "Answer: sad\n\nShe is not happy",
        '{"label": "joy", "note": "happy"}',
        '{"answer": ["happy", "fine"]}',
        "The food is fine.",
        "Fine. I cannot tell, though.",
        "If she smiles, the speaker is happy.",
        "Is it happy?",
        "The wrong answer is happy.",
        "The opposite is happy.",
        "Label: happy\nNo, that is wrong.",
        "## Content\nThe call is about a bill.\n## Other\nThe line is bad.",
        '{"error": "content"}',
        "Happy (incorrect)",
        "happy - 0%",
        "1. The speaker complains\n2. The line is bad",
        "11",
        "1.5",
        "很不开心吗",
        "Neither happy nor fine fits best.",
        "Happy fits best if she smiles.",
        "The tone of this text is not content.",
        "The tone of the first sentence is happy.",
        "I wouldn't say content.",
        "<label>happy</label><label>fine</label>",
        "<explanation>happy</explanation>",
        PROMPT,
    ],
)
def test_a_label_that_is_only_a_word_of_the_reply_is_not_guessed(reply):
    assert read(dataset(WORDS), reply, PROMPT) is None


def test_a_label_that_may_have_been_cut_is_not_read():
    assert read_prediction(dataset(WORDS), "happy", "length") == ("truncated", None)
    assert read(dataset(WORDS), "happy\nShe smi", stop="length") == "happy"


@pytest.mark.parametrize(
    ("reply", "place"),
    [
        ("B", 1),
        ("(d)", 3),
        ("**A.**", 0),
        ('{"answer": "C"}', 2),
        ('"answer": "B"', 1),
        ('{"answer": "B) Tell their parents anyway."}', 1),
        ("The answer is A, because she promised.", 0),
        ("D) Confront them\n\nKeep the secret would not help.", 3),
        ("Option B is the most effective.", 1),
        ("tell their parents anyway", 1),
        ("Sorry, I was busy", 2),
        ("Answer: B\nExplanation: He should wait until calm.", 1),
        ("C. It shows a wish to mend things.", 2),
        ("A) is wrong. B is right.", 1),
        ("A) is too weak, so the answer is C", 2),
        ("A) is incorrect", None),
        ("A: I think B is best", 1),
        ("Answer: A. B is also right", 0),
        ("Answer: B\nWait, A is better.", 0),
        ("E", None),
        ("A or B", None),
        ("A, B", None),
        ("A) Confront them", None),
        ("A good sister would talk to him.", None),
        ("The answer is a talk with him.", None),
        ("A) Keep the secret\nB) Tell their parents anyway.", None),
        ("A) Keep the secret B) Tell them", None),
        ('{"answer": "<Respond with the corresponding letter numbering>"}', None),
    ],
)
def test_a_samples_own_choices_are_read_by_letter_or_text(reply, place):
    assert read(dataset(ACTIONS, by_sample=True), reply) == (None if place is None else ACTIONS[place])


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ('```json\n{\n"answer_q1": "B",\n"answer_q2": "A"\n}\n```', "Pride + Keep the secret"),
        ("{'answer_q2': 'D', 'answer_q1': 'Joy'}", "Joy + Confront them"),
        ("Question 1: A\nQuestion 2: D", "Joy + Confront them"),
        ("A) Joy\nD) Confront them", "Joy + Confront them"),
        (
            'Question 1: She is hurt.\nQuestion 2: Plain.\n{"answer_q1": "A", "answer_q2": "D"}',
            "Joy + Confront them",
        ),
        ("## Question 1\nAnswer: A\n\n## Question 2\nAnswer: D", "Joy + Confront them"),
        ("The answer to question 1 is A and the answer to question 2 is D.", "Joy + Confront them"),
        ("问题1的答案是A，问题2的答案是D。", "Joy + Confront them"),
        ('{"answer_q1": "B"}', None),
        ('{"answer_q1": "D", "answer_q2": "A"}', None),
        ("B", None),
    ],
)
def test_two_questions_need_an_answer_each(reply, answer):
    own = dataset(("Joy", "Pride"), ACTIONS, keys=("answer_q1", "answer_q2"), by_sample=True)
    assert read(own, reply) == answer


@pytest.mark.parametrize(
    "listing",
    ["A. positive\nB. negative\nC. neutral", "(a) Positive, (b) negative or (c) neutral. Be brief."],
)
def test_a_letter_is_read_in_any_dataset_whose_prompt_letters_its_labels(listing):
    prompt = f"What is the sentiment?\n{listing}"
    for own in (DATASETS["MOSI"], dataset(("negative", "neutral", "positive"))):
        assert [read(own, reply, prompt) for reply in ("B", "Answer: (C)", "D")] == [
            "negative",
            "neutral",
            None,
        ]
        assert read(own, "B", "What is the sentiment?") is None
        assert read(own, "A. negative", prompt) in (None, "negative")
        assert read(own, "B", f"{prompt}\nAnd why?\nA. a joke\nB. a loss") is None


def test_a_letter_never_outweighs_a_synonym_of_another_label():
    assert read(DATASETS["MELD"], "A. angry", "Which?\nA. neutral\nB. anger") is None


def test_every_option_of_emobench_can_be_given_with_its_letter_and_text(reference):
    for line in (reference / "data/emobench-acl/data/EA.jsonl").read_text().splitlines():
        choices = tuple(choice.strip() for choice in json.loads(line)["choices"])
        own = dataset(choices, by_sample=True)
        for letter, choice in zip("ABCD", choices, strict=True):
            assert (
                read(own, f"Answer: {letter}) {choice}")
                == read(own, f"{letter}. {choice}\nThat is kind.")
                == choice
            )


def test_where_the_gold_labels_are_the_prompts_letters_a_choices_text_is_read_too():
    prompt = "He lost. How does he feel?\nA) proud\nB) let down\nC) bored"
    replies = "b", "Let down.", "B) let down", "B) proud", "bored"
    assert [read(dataset(("A", "B")), reply, prompt) for reply in replies] == ["B", "B", "B", None, "C"]


def test_choices_that_are_letters_themselves_are_not_lettered():
    own = dataset(("B", "A"), by_sample=True)
    assert (letters_of(("B", "A")), read(own, "A")) == ("", "A")


_LABEL = st.text("abé 开心'\"{}:,.-+1()*", min_size=1, max_size=12).map(str.strip).filter(bool)


@given(st.lists(_LABEL, min_size=2, max_size=6, unique_by=folded), st.booleans())
def test_every_constrained_reply_is_read_as_its_own_option(labels, by_sample):
    own = dataset(tuple(labels), by_sample=by_sample)
    [slot] = own.task.form().slots
    for option, label in zip(slot.options, labels, strict=True):
        assert read(own, option) == label
        assert read(own, json.dumps({slot.name: option})) == label
