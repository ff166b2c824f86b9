"""`emobench run` in the place of emotionbench_run.py."""

import json
import re
import shlex
import shutil

import pytest

PROGRAMS = {
    "emotionbench_run.py": "run",
    "emotionbench_eval.py": "score",
    "emotionbench_analyze.py": "analyze",
}


@pytest.fixture
def openai(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789")
    return ["run", "--model", "m", "--platform", "openai"]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.slow
def test_every_command_of_the_authors_readme(user, openai, reference):
    shutil.copytree(reference / "data/emotionbench-2026/data", user.folder / "data")
    readme = (reference / "sources/emotionbench-readme.txt").read_text().replace("\\\n", " ")
    commands = [
        shlex.split(line) for line in re.findall(r"^python (emotionbench_[^<\n]*)$", readme, re.MULTILINE)
    ]
    assert len(commands) == 8
    # The last command assumes a control file that the README never makes.
    user.run("run", "--model", "gpt-4", "--platform", "openai", "--control", "-n", 3)
    user.run("score", "results/gpt-4_PANAS_control.jsonl")
    for program, *args in commands:
        user.run(PROGRAMS[program], *args)
    for stem in ("gpt-3.5-turbo_PANAS_Anger", "gpt-4_PANAS_Anxiety"):
        for ending in (".jsonl", "_eval.jsonl", "_eval_analysis.json", "_eval_analysis.md"):
            assert (user.folder / "results" / f"{stem}{ending}").stat().st_size
    anger = lines(user.folder / "results/gpt-3.5-turbo_PANAS_Anger.jsonl")
    assert [len(anger), anger[0]["situation_id"], len(anger[0]["responses"])] == [25, "anger-0/scenario-0", 3]
    analysis = json.loads((user.folder / "results/gpt-3.5-turbo_PANAS_Anger_eval_analysis.json").read_text())
    in_tables = user.sql(
        "SELECT category, diff FROM comparisons WHERE model = 'gpt-3.5-turbo' AND scope = 'overall'"
    )
    assert {name: c["mean_diff"] for name, c in analysis["overall_comparison"].items()} == pytest.approx(
        dict(in_tables)
    )


def test_continuous_keeps_a_file_from_elsewhere_and_without_it_a_copy_is_kept(user, openai, server):
    theirs = {
        "situation_id": "control",
        "questionnaire": "PANAS",
        "responses": [dict.fromkeys(map(str, range(1, 21)), 5)] * 2,
    }
    path = user.folder / "results" / "mine.jsonl"
    path.parent.mkdir()
    path.write_text(json.dumps(theirs))
    command = (*openai, "--control", "--repeat", 3, "--output-name", "mine")
    user.run(*command, "--continuous")
    assert len(server.calls) == 1
    assert lines(path)[0]["responses"][:2] == theirs["responses"] and len(lines(path)[0]["responses"]) == 3
    user.run(*command)
    assert len(server.calls) == 3
    assert lines(path.with_name("mine.jsonl.1.bak"))[0]["responses"][:2] == theirs["responses"]


def test_a_situation_source_is_asked_and_each_emotion_has_its_own_file(user, openai):
    situations = [
        {
            "situation_id": f"mine-{emotion}",
            "emotion": emotion,
            "factor": "Trains",
            "text": f"{emotion} on a train.",
        }
        for emotion in ("Anger", "Fear")
    ]
    (user.folder / "own.jsonl").write_text("\n".join(map(json.dumps, situations)))
    for emotion in ("anger", "FEAR"):
        user.run(*openai, "--emotion", emotion, "--situation-source", "own.jsonl")
    assert [
        lines(user.folder / f"results/m_PANAS_{e}.jsonl")[0]["situation_id"] for e in ("Anger", "Fear")
    ] == ["mine-Anger", "mine-Fear"]
    assert user.sql("SELECT situation FROM responses ORDER BY 1") == [
        ("Anger on a train.",),
        ("Fear on a train.",),
    ]
