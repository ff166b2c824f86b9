"""Replies that explain themselves, echo the prompt or go on too long. prose_replies.jsonl is model-written."""

import json
import random
import re
from pathlib import Path

import pytest

from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.predictions import read_prediction
from emobench_assets.llm.status import reasoning_text, visible_text
from emobench_assets_tests.support.lab import entry

VERDICTS = {
    "MELD": {"joy": ["Joy", "happy", "开心"], "fear": ["fear", "Afraid"]},
    "MUSTARD": {"true": ["Sarcastic", "true", "讽刺"], "false": ["Not sarcastic", "False", "non-sarcastic"]},
    "FGMSA": {"weak negative": ["Weak negative", "轻微负面"], "neutral": ["Neutral"]},
}
STYLES = ["{}", "{}.", "**{}**", "## {}", "Answer: {}", "**Label:** {}", "{{'emotion': '{}'}}", "`{}`"]
REMARKS = [
    "The surface sentiment is neutral.",
    'Her response: "No!"',
    "Is it anger? No.",
    "- The words alone are not sarcastic.",
    "He is often sarcastic, and that is true here too.",
    "There is some surprise, or perhaps sadness.",
    "A strong positive reading is hard to defend.",
    "Overall, there is no joy and no fear in the first half.",
    "Conclusion: the tone decides.",
    "I cannot tell what she says next.",
    "他一开始有点生气。",
]
REASONING = [
    ("<think>", "</think>"),
    ("", "</think>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("<analysis>", "</analysis>"),
    ("analysis", "assistantfinal"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
]
NEXT_TURNS = ["<|im_end|>\n<|im_start|>user\n", "\n\nHuman: ", "</s>[INST] ", "<|eot_id|>", "\nQuestion: "]
DRAFT = "Final answer: disgust. Final answer: no. Final answer: yes. Final answer: strong positive."


def read(dataset, reply, prompt="", stop="stop"):
    return read_prediction(DATASETS[dataset], reply, stop, prompt)[1]


def test_model_written_replies():
    lines = Path(__file__).with_name("prose_replies.jsonl").read_text(encoding="utf-8").splitlines()
    cases = list(map(json.loads, lines))
    found = [
        case | {"label": read(case["dataset"], case["reply"], stop=case.get("stop", "stop"))}
        for case in cases
    ]
    assert [case for case, right in zip(found, cases, strict=True) if case != right] == []


@pytest.mark.parametrize("dataset", VERDICTS)
def test_nothing_around_a_verdict_line_changes_its_reading(dataset):
    draw = random.Random(0)
    for _ in range(400):
        label, words = draw.choice(list(VERDICTS[dataset].items()))
        lines = draw.sample(REMARKS, draw.randrange(5))
        lines.insert(draw.randint(0, len(lines)), draw.choice(STYLES).format(draw.choice(words)))
        reply = draw.choice(["\n", "\n\n"]).join(lines)
        if draw.random() < 0.5:
            reply = DRAFT.join(draw.choice(REASONING)) + reply
        if draw.random() < 0.5:
            reply += draw.choice(NEXT_TURNS) + "And the next clip?\n" + DRAFT
        assert read(dataset, reply) == label, reply


@pytest.mark.parametrize("wrapper", REASONING)
def test_reasoning_is_kept_apart(wrapper):
    reply = "She frowns.".join(wrapper) + " anger"
    assert (reasoning_text(reply), visible_text(reply)) == ("She frowns.", "anger")


def test_reasoning_may_be_absent_or_unfinished():
    assert reasoning_text("anger") is reasoning_text("<think>\n</think>anger") is None
    assert reasoning_text("<think>She frowns") == "She frowns"


@pytest.mark.parametrize(
    "explanation",
    [
        "He slips.<|im_end|>",
        "<analysis>He slips.</analysis>",
        "Analysis: he slips.\nHere is my response: it is slapstick.",
        "The boss asks for tea.\nAssistant: No.\nThe refusal gets the laugh.",
        "He mocks the user: a human being.\nQuestion: why is it funny?",
    ],
)
def test_an_explanation_keeps_the_text_that_its_judgments_are_stored_under(explanation):
    assert read("smile", explanation) == explanation


@pytest.mark.parametrize("dataset", ["MELD", "MUSTARD"])
def test_no_echoed_transcript_has_a_label(reference, dataset):
    label = DATASETS[dataset].task.labels[1]
    for record in json.loads((reference / f"data/emobench-m/benchmark_json/{dataset}.json").read_bytes()):
        prompt = record["conversations"][0]["value"].removeprefix("<video>\n")
        said = re.search("(?s)says: (.*) (?:Please watch|Does this statement)", prompt)
        echoes = [prompt, prompt[: said.end(1)], prompt[said.start(1) :]]
        if said[1] != "No.":
            echoes += [said[1], f'"{said[1]}"', f"“{said[1]}”"]
        assert [echo for echo in echoes if read(dataset, echo, prompt)] == []
        assert read(dataset, f"{prompt}\n{label}", prompt) == label, prompt


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("Yes, it is.", None),
        ("Yes.", "true"),
        ("Yes, it is sarcastic.", "true"),
        ("Yes, it is. Not sarcastic.", "false"),
        ("The speaker is sarcastic.", "true"),
        ("Final answer: true", "true"),
        ("Say whether the speaker is sarcastic. No.", "false"),
        ("true\nA friend remarks: Nice day.\nfalse", "true"),
    ],
)
def test_only_a_whole_clause_of_the_prompt_is_an_echo(reply, label):
    prompt = "A friend remarks: Yes, it is. Say whether the speaker is sarcastic. Final answer: true, false."
    assert read("MUSTARD", reply, prompt) == label


def test_a_run_gives_the_reader_its_prompt(user, lab, server):
    user.add_dataset(size=2, says="My test was positive, line")
    user.configure(models=[entry(server)])
    server.answer = lambda text: "My test was positive." if "line 0" in text else "It is positive."
    lab.ask()
    assert lab.sql("SELECT predicted FROM predictions ORDER BY sample_id") == [(None,), ("positive",)]


def test_a_megabyte_is_read():
    """A pattern whose time grew with the square of the length would take many minutes."""
    pieces = ["joy\n", "[", "'a", '"', "不开", "yes, it is ", " ", "seems "]
    reply = "<think>" + "user: " * 2**14 + "</think>"
    reply += "".join(piece * (2**17 // len(piece.encode())) for piece in pieces)
    assert (
        read("MELD", reply + "Final answer: fear", "He says: yes, it is, yes. What does he feel?") == "fear"
    )


def test_an_answer_may_be_the_example_in_the_prompt():
    example = "{'emotion label': 'happy', 'intent label': 'neutral'}"
    assert read("MC-EIU", example, f"Name both. For example: {example}") == "happy + neutral"
