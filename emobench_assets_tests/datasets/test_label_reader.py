"""One reader for every dataset. The replies beside this file are model-written and model-labelled."""

import json
import random
from dataclasses import replace
from pathlib import Path

import pytest

from emobench_assets import add_dataset, evaluate, query
from emobench_assets.datasets.annotations import StoredSample
from emobench_assets.datasets.datasets import Dataset
from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.predictions import read_prediction
from emobench_assets.datasets.tasks.choice import Choice
from emobench_assets.datasets.tasks.classification import Classification
from emobench_assets.datasets.tasks.sample_choices import SampleChoices
from emobench_assets.datasets.user.definitions import Definition

HERE = Path(__file__).parent
SINGLE = [name for name, own in DATASETS.items() if isinstance(own.task, Classification)]
FORMS = [
    "{a}",
    "**{A}**",
    "{{'emotion': '{a}'}}",
    "Answer: Answer: ${a}$",
    "{A}. It is not {b}, though it comes close.",
    "{A}, because {b} would need more.",
    "It is not {b}. So the answer is {a}.",
    "{B}. Wait, no: {a}",
    "Thus the final answer is \\boxed{{{a}}}",
    "I would label this as {a}.",
]
NO_ANSWER = [
    "{A} or {b}.",
    "Nostalgia. The speaker is {a}.",
    "Is it {a}?",
    "I cannot tell whether it is {a}.",
]


def lines_of(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def users(labels, by_sample=False):
    return Dataset("own", "own", None, (SampleChoices if by_sample else Choice)((tuple(labels),)), 0)


def read_case(case):
    if "dataset" in case:
        return read_prediction(DATASETS[case["dataset"]], case["reply"], case.get("stop", "stop"))[1]
    labels, choices = case.get("labels", []), case.get("choices")
    definition = Definition("choices" if choices else "labels", labels, None, ["text"], [])
    sample = StoredSample("1", "", "", "", "", text="Some text.", choices=choices and [choices])
    own = users(choices or labels, by_sample=bool(choices))
    return read_prediction(own, case["reply"], case.get("stop", "stop"), definition.prompt_for(sample))[1]


def test_the_reference_cases_through_a_users_datasets(user, reference):
    datasets = {}
    for number, case in enumerate(lines_of(reference / "cases/own_labels.jsonl")):
        datasets.setdefault(tuple(case.get("labels", ())), {})[f"Case {number}."] = case
    replies = {text: case for cases in datasets.values() for text, case in cases.items()}
    for number, (labels, cases) in enumerate(datasets.items()):
        rows = [
            {"id": text, "text": text, "gold": (labels or own["choices"])[0], "shown": own.get("choices")}
            for text, own in cases.items()
        ]
        kind = {"labels": labels} if labels else {"choices": "shown"}
        add_dataset(rows, name=f"set{number}", label="gold", **kind)

    def ask(turns):
        return replies[turns[-1]["content"].partition("\n")[0]]["reply"]

    evaluate("model", ask=ask, datasets=[f"set{number}" for number in range(len(datasets))])
    read = dict(query("SELECT sample_id, predicted FROM predictions").rows())
    assert read == {text: case["label"] for text, case in replies.items()}


def test_at_most_two_in_a_hundred_are_unread_and_two_in_a_thousand_misread():
    cases = lines_of(HERE / "own_replies.jsonl")
    wrong = [(case, found) for case in cases if (found := read_case(case)) != case["label"]]
    misread = [pair for pair in wrong if pair[1] is not None]
    assert len(misread) <= 0.002 * len(cases), misread
    assert len(wrong) - len(misread) <= 0.02 * len(cases), wrong


def test_replies_that_were_written_to_mislead_the_rules():
    assert [
        case for case in lines_of(HERE / "reviewed_replies.jsonl") if read_case(case) != case["label"]
    ] == []


@pytest.mark.parametrize("name", SINGLE)
def test_a_reply_is_read_alike_in_a_built_in_dataset_and_a_users(name):
    draw, built_in = random.Random(name), DATASETS[name]
    labels = built_in.task.labels
    for _ in range(200):
        (a, b), form = draw.sample(labels, 2), draw.choice(FORMS + NO_ANSWER)
        reply = form.format(a=a, b=b, A=a.capitalize(), B=b.capitalize())
        expected = a if form in FORMS else None
        assert [read_prediction(own, reply, "stop")[1] for own in (built_in, users(labels))] == [
            expected
        ] * 2, reply


def test_synonyms_are_the_only_difference():
    draw = random.Random(0)
    replies = [own["reply"] for path in sorted(HERE.glob("*_replies.jsonl")) for own in lines_of(path)]
    for _ in range(2000):
        built_in, stop = DATASETS[draw.choice(SINGLE)], draw.choice(["stop", "length"])
        reply = draw.choice([" ", "\n"]).join(draw.sample(replies, draw.randint(1, 2)))
        plain = read_prediction(replace(built_in, task=replace(built_in.task, synonyms=())), reply, stop)
        assert plain == read_prediction(users(built_in.task.labels), reply, stop), reply
    meld = DATASETS["MELD"]
    assert [read_prediction(own, "Angry", "stop")[1] for own in (meld, users(meld.task.labels))] == [
        "anger",
        None,
    ]


def test_a_reply_may_quote_the_sample_within_its_answer():
    prompt, reply = 'Text: "Why so glum?" Name it.', 'The sentiment of the text "Why so glum?" is neutral.'
    assert read_prediction(users(("neutral", "positive")), reply, "stop", prompt)[1] == "neutral"


def test_a_reply_may_answer_in_the_words_of_the_prompts_example():
    prompt = "Q: He won.\nA: He smiles. So the answer is joy.\n\nQ: She won.\nA:"
    assert (
        read_prediction(users(("joy", "fear")), "She beams. So the answer is joy.", "stop", prompt)[1]
        == "joy"
    )
