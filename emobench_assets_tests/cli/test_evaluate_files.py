import json
import random
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

from emobench_assets.cli.main import main
from emobench_assets.datasets import bertscore


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def without_extra(monkeypatch):
    monkeypatch.setattr(bertscore, "MODULES", ("a_module_that_is_not_installed",))


def scores(task, source, *flags):
    if isinstance(source, list):
        Path("in.json").write_text(json.dumps(source))
        source = "in.json"
    assert main(["eval", task, "--json", str(source), "--output", "out.json", *flags]) == 0
    return json.loads(Path("out.json").read_text())


def expected(reference, name):
    return json.loads((reference / "expected" / "eval.json").read_text())[name]


def labelled(*pairs):
    return [{"expected_value": gold, "predicted_value": label} for gold, label in pairs]


def test_classification_gives_the_reference_values(reference):
    found = scores("classification", reference / "data/predictions/ravdess_gpt4v.json")
    assert found == pytest.approx(expected(reference, "ravdess_gpt4v.json"), abs=1e-12)


@pytest.mark.slow
def test_generation_gives_the_reference_values_quietly(reference, capfd):
    found = scores("generation", reference / "data/predictions/laughter_pairs.json")
    assert found == pytest.approx(expected(reference, "laughter_pairs.json"), abs=1e-5)
    assert capfd.readouterr().err in ("", "Downloading roberta-large for BERTScore.\n")


def test_without_the_extra_generation_keeps_its_other_metrics(reference, without_extra, capsys):
    found = scores("generation", reference / "data/predictions/laughter_pairs.json")
    assert found == pytest.approx(expected(reference, "laughter_pairs.json") | {"avg_bert": None})
    assert 'pip install ".[local]"' in capsys.readouterr().err


def test_joint_agrees_with_scikit_learn():
    choose = random.Random(0).choice
    halves = {"emotion": ["happy", "sad", "neutral"], "intent": ["wishing", "agreeing", "neutral"]}
    sides = ("expected", "predicted")
    records = [
        {f"{side}_{half}": choose(halves[half]) for side in sides for half in halves} for _ in range(60)
    ]
    gold, predicted = ([r[f"{side}_emotion"] + "/" + r[f"{side}_intent"] for r in records] for side in sides)
    precision, recall, f1, _ = precision_recall_fscore_support(
        gold, predicted, average="weighted", zero_division=0
    )
    half_answered = records[0] | {"predicted_intent": None}
    assert scores("joint", [*records, half_answered]) == pytest.approx(
        {
            "joint_accuracy": accuracy_score(gold, predicted),
            "joint_precision": precision,
            "joint_recall": recall,
            "joint_f1": f1,
            **{"total": 60, "records": 61, "unanswered": 1, "failed_calls": 0},
        }
    )


def test_labels_are_compared_as_given_and_the_unanswered_are_counted(capsys):
    records = labelled((" Joy", "JOY "), (True, "true"), ("anger", "angry"), ("joy", None), ("joy", ""))
    failed_call = labelled(("joy", None))[0] | {"status": "error"}
    assert scores("classification", [*records, failed_call])["accuracy"] == pytest.approx(2 / 3)
    printed = capsys.readouterr().out
    assert (
        "Left out 2 of 5 records with no prediction. Counting them as wrong, accuracy is 0.4000." in printed
    )
    assert "Left out 1 of 6 records whose call or clip failed." in printed


def test_an_empty_explanation_scores_zero_and_an_absent_one_is_left_out(without_extra):
    records = [{"prediction": text, "reference": "a b c d"} for text in ("a b c d", "", None)]
    assert scores("generation", records) == {"avg_bleu": 0.5, "avg_rouge": 0.5, "avg_bert": None} | {
        "total": 2,
        "records": 3,
        "unanswered": 1,
        "failed_calls": 0,
    }


def test_a_spreadsheets_csv_gives_the_same_scores():
    text = "My results\r\n\r\nVideo;Expected Value;PREDICTED_VALUE\r\na;Joy;joy\r\n;;\r\nb;fear;joy\r\n"
    Path("in.csv").write_bytes(text.encode("utf-16"))
    assert scores("classification", "in.csv") == scores(
        "classification", labelled(("joy", "joy"), ("fear", "joy"))
    )


def test_every_command_of_the_authors_readme_writes_what_it_promises(reference, without_extra, tmp_path):
    readme = (reference / "sources/emobench-m-readme.txt").read_text(encoding="utf-8").replace("\\\n", "")
    sections = re.findall(r"(?s)\(e\.g\. (\S+)\) Format:\s*(\[.*?\]) - Output Format:\s*(\{.*?\})", readme)
    promised = {}
    for (name, records, output), task in zip(
        sections, ("classification", "joint", "generation"), strict=True
    ):
        Path(name).write_text(records)
        promised[f"{task}.json"] = promised[f"results/{task}.json"] = list(json.loads(output))
    commands = re.findall(r"(?m)^python eval\.py (.*)", readme)
    assert len(commands) == readme.count("python ") == 4
    for command in commands:
        assert main(["eval", *shlex.split(command.replace("\\", ""))]) == 0
    assert {name: list(json.loads(Path(name).read_text())) for name in promised} == promised
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (
            "all --classification-json good.json --joint-json good.json",
            'good.json, record 1: no "predicted_emotion"',
        ),
        ("all --classification-json good.json --generation-json absent.json", "absent.json: no such file"),
        ("all", "Give at least one"),
        ("classification --json unanswered.json --output out.json", "none of its 1 records has a prediction"),
        ("classification --json good.json --output ./good.json", "would overwrite"),
        ("clasification --json good.json", 'Did you mean "classification"'),
    ],
)
def test_bad_input_writes_nothing(tmp_path, capsys, arguments, cause):
    files = {"good.json": labelled(("joy", "joy")), "unanswered.json": labelled(("joy", None))}
    for name, records in files.items():
        Path(name).write_text(json.dumps(records))
    assert main(["eval", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
    assert {path.name: json.loads(path.read_text()) for path in tmp_path.iterdir()} == files


def test_classification_loads_no_heavy_library():
    Path("in.json").write_text(json.dumps(labelled(("joy", "joy"))))
    script = (
        "import sys; from emobench_assets.cli.main import main;"
        "main(['eval', 'classification', '--json', 'in.json']); print(*sys.modules)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert "accuracy" in printed
    assert not {"torch", "dagster", "sklearn", "scipy.stats", "nltk", "duckdb"} & set(printed.split())


def test_predictions_that_are_no_gold_label_are_counted_on_stderr(capsys):
    records = labelled(("joy", "joy"), ("fear", "{'emotion': 'fear'}"), ("anger", "angry"), ("anger", "fear"))
    assert scores("classification", records)["accuracy"] == 0.25
    out, err = capsys.readouterr()
    assert "2 of 4 predictions are no gold label" in err
    assert len(out.splitlines()) == 5
    scores("classification", labelled(("joy", "fear"), ("fear", "fear")))
    assert capsys.readouterr().err == ""


def test_a_new_pair_of_gold_labels_is_not_counted_as_none(capsys):
    keys = ("expected_emotion", "expected_intent", "predicted_emotion", "predicted_intent")
    rows = [("sad", "wishing", "sad", "agreeing"), ("happy", "agreeing", "happy", "thanking")]
    scores("joint", [dict(zip(keys, row, strict=True)) for row in rows])
    assert (
        '1 of 2 predictions are no gold label of this file, such as "happy + thanking"'
        in capsys.readouterr().err
    )


def test_the_written_file_counts_the_records_that_its_figures_leave_out():
    records = labelled(*[("joy", "joy")] * 3, *[("joy", "fear")] * 3, *[("joy", None)] * 3)
    found = scores("classification", [*records, records[-1] | {"status": "error"}])
    assert found["accuracy"] == 0.5
    assert [found[name] for name in ("total", "records", "unanswered", "failed_calls")] == [6, 10, 3, 1]
