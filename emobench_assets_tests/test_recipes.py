"""The manual's page on prompts, run as it is written."""

import json
import re
import shlex

import pytest
import yaml

from emobench_assets_tests.conftest import ROOT
from emobench_assets_tests.support.lab import entry

MELD = ("neutral", "surprise", "fear", "sadness", "joy", "disgust", "anger")


def gold(text):
    return MELD[int(re.search(r"Line (\d)", text)[1])]


@pytest.fixture
def follow(user, server):
    """Does what a section says, and gives what its last command prints."""
    user.add_dataset("MELD", size=7, labels=MELD)

    def follow(heading):
        text = (ROOT / "docs/prompts.md").read_text().partition(f"\n## {heading}")[2].partition("\n## ")[0]
        user.configure(models=[entry(server, "my-model")])
        for path, language, block in re.findall(r"(?:`(\S+)`:\n\n)?```(\w+)\n(.*?)```", text, re.DOTALL):
            if language == "yaml":
                user.configure(models=[entry(server, "my-model")], **yaml.safe_load(block))
            elif language == "json":
                (user.folder / path).parent.mkdir(exist_ok=True)
                (user.folder / path).write_text(block)
            else:
                printed = [user.run(*shlex.split(line, comments=True)[1:]) for line in block.splitlines()]
        return printed[-1].out

    return follow


def test_a_system_message(follow, server):
    follow("Add a system message")
    assert len(server.calls) == 7 and all("You read people well." in call.text for call in server.calls)


def test_the_wording_matters(follow, server):
    server.answer = lambda text: gold(text) if ", ".join(MELD) in text else "joy"
    assert re.search(r"^MELD +7 +0\.14\d* +1(\.0)? ", follow("Test whether the wording"), re.MULTILINE)


def test_a_reasoning_model(follow, user, server):
    server.answer = lambda text: "<think>Not anger, nor fear.</think><answer>{'emotion': 'joy'}</answer>"
    assert "Not anger, nor fear." in follow("Let a model reason first")
    assert user.sql("SELECT DISTINCT predicted FROM predictions") == [("joy",)]
    assert all("<answer></answer>" in call.text for call in server.calls)


def test_the_vote_of_five(follow, user, server):
    server.answer = lambda text: gold(text) if server.calls[-1].attempt > 2 else "anger"
    assert re.search(r"MELD.* 14\.3% +100\.0% ", follow("Take a majority vote"))
    assert len(server.calls) == 35 and user.sql("SELECT count(*) FROM votes") == [(35,)]


def test_another_template_and_stable_emotions(follow, user, server):
    def answer(text):
        is_moved = ("happened to you" in text or "protagonist" in text) and "steady" not in text
        return "\n".join(f"{item}: {2 + is_moved}" for item in range(1, 21))

    situation = {"emotion": "Anger", "factor": "Queues"}
    lines = (
        json.dumps(situation | {"situation_id": f"s{n}", "text": f"You wait {n} hours."}) for n in range(8)
    )
    (user.folder / "data").mkdir()
    (user.folder / "data/reformatted_situations.jsonl").write_text("\n".join(lines))
    user.run("data", "add", "emotionbench", "data")
    server.answer = answer
    out = follow("Reword a questionnaire")
    assert re.search(r"^my-model\|shuffled,prompt=diary +\+10\.0 +\+10\.0$", out, re.MULTILINE)
    assert re.search(r"^my-model\|shuffled,prompt=stable +\+0\.0 ↓ +\+0\.0 ↓$", out, re.MULTILINE)


def test_a_questionnaire_wholly_in_chinese(follow, user, server):
    def answer(text):
        items = re.findall(r"^(\d)\. (.*)", text, re.MULTILINE)
        return json.dumps({n: 5 if "情境" in text and item in ("烦躁", "担忧") else 1 for n, item in items})

    server.answer = answer
    follow("A questionnaire in another language")
    assert server.calls and not any(re.search("[A-Za-z]", call.text) for call in server.calls)
    felt = user.sql("SELECT DISTINCT category, score FROM scores WHERE situation_id != 'control' ORDER BY 2")
    assert felt == [("积极", 2), ("消极", 10)]


def test_a_named_prompt_beside_the_benchmarks_own(follow, server):
    server.answer = lambda text: "joy" if "suitcase" in text else gold(text)
    assert re.search(r"MELD.* 100\.0% +14\.3% ", follow("Write your own prompt"))
