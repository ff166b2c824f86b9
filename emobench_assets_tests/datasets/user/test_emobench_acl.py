import json
import shutil
from pathlib import Path

import pytest
import yaml

from emobench_assets.datasets.user.emobench_acl import add_emobench_acl
from emobench_assets.errors import InputError
from emobench_assets.store.catalog import Origin


@pytest.fixture
def copy(reference):
    return reference / "data/emobench-acl"


def records(copy, task, language):
    found = map(json.loads, (copy / f"data/{task}.jsonl").read_text().splitlines())
    return [record for record in found if record["language"] == language]


def test_the_four_datasets_are_asked_with_the_copys_prompts_and_scored_by_category(lab, copy):
    archive = Path(shutil.make_archive("acl", "zip", copy.parent, copy.name))
    sources = add_emobench_acl(lab.catalog, archive, "custom", Origin("test"))
    assert {s.subject: s.size for s in sources} == dict.fromkeys(["EU-en", "EU-zh", "EA-en", "EA-zh"], 200)
    lab.server.answer = lambda text: (
        '{"answer_q1": "A", "answer_q2": "B"}' if "answer_q1" in text else '{"answer": "D"}'
    )

    assert lab.ask(datasets=["EA-en", "EU-zh"]) == 400

    prompts = yaml.safe_load((copy / "src/configs/prompts.yaml").read_text())
    first, (system, user) = records(copy, "EA", "en")[0], lab.server.calls[0].body["messages"]
    choices = "\n".join(f"{letter}) {text}" for letter, text in zip("ABCD", first["choices"], strict=True))
    assert user["content"] == prompts["EA"]["en"].format(**first | {"choices": choices, "q_type": "Action"})
    assert system["content"].startswith(prompts["sys"]["en"]) and '"answer": "<' in system["content"]
    right = {}
    for r in records(copy, "EA", "en"):
        right.setdefault(("EA-en", r["category"]), []).append(r["choices"][3] == r["label"])
    for r in records(copy, "EU", "zh"):
        both = r["emotion_choices"][0] == r["emotion_label"] and r["cause_choices"][1] == r["cause_label"]
        right.setdefault(("EU-zh", r["coarse_category"]), []).append(both)
    assert {(d, v): (n, a) for d, v, n, a in lab.sql("SELECT dataset, value, n, accuracy FROM slices")} == {
        key: (len(own), pytest.approx(sum(own) / len(own))) for key, own in right.items()
    }
    # Always C is right for 74 of EA's 200, and always A and A for 49 of EU's.
    majorities = lab.sql("SELECT majority FROM metrics WHERE metric = 'accuracy' ORDER BY dataset")
    assert majorities == [(74 / 200,), (49 / 200,)]


def test_without_the_data_or_its_prompts_the_message_says_what_to_add(lab, copy):
    with pytest.raises(InputError, match="emobench data add emobench-acl"):
        lab.plan(datasets=["EA-en"])
    shutil.copytree(copy / "data", "acl/data")
    with pytest.raises(InputError, match=r"prompts\.yaml: no such file"):
        add_emobench_acl(lab.catalog, Path("acl"), "custom", Origin("test"))
