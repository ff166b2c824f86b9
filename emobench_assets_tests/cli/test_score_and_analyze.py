import csv
import json
import shutil
from pathlib import Path

import pytest

from emobench_assets.cli.main import main
from emobench_assets.files.writing import write_json, write_jsonl, write_records
from emobench_assets.questionnaires.keys import KEYS
from emobench_assets_tests.questionnaires.test_questionnaires import OWN_2026

ANALYZE = ["analyze", "--control-file", "control.jsonl", "--target-file", "target.jsonl"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def line(situation_id, name, values, size=None):
    """A record whose responses each give one value to every item."""
    emotion = situation_id.partition("-")[0]
    about = {} if situation_id == "control" else {"emotion": emotion, "text": situation_id}
    items = range(1, (size or KEYS[name].size) + 1)
    responses = [{str(item): value for item in items} for value in values]
    return {"situation_id": situation_id, **about, "questionnaire": name, "responses": responses}


def write_pair(name, control=(1, 1, 2)):
    write_jsonl("control.jsonl", [line("control", name, control)])
    targets = {"anger-0/scenario-0": (3, 3), "anger-0/scenario-1": (2, 3), "fear-0/scenario-0": (3, 2, None)}
    write_jsonl("target.jsonl", [line(own_id, name, values) for own_id, values in targets.items()])


def read_lines(path):
    return [json.loads(text) for text in Path(path).read_text().splitlines()]


def read_analysis(stem="target"):
    return json.loads(Path(f"{stem}_analysis.json").read_text())


@pytest.mark.parametrize("name", KEYS)
def test_score_then_analyze(name, capsys):
    write_pair(name)
    assert main(["score", "control.jsonl"]) == main(["score", "target.jsonl"]) == 0
    assert "1 of 7 responses are blank or invalid" in capsys.readouterr().err
    files = ["--control-file", "control_eval.jsonl", "--target-file", "target_eval.jsonl"]
    assert main(["analyze", *files, "--questionnaire", name.lower(), "--by-emotion"]) == 0
    analysis = read_analysis("target_eval")
    assert list(analysis["overall_comparison"]) == [category for category, _ in KEYS[name].categories]
    assert list(analysis["emotion_specific_comparisons"]) == ["Anger", "Fear"]
    assert analysis["metadata"] == {
        "control_file": "control_eval.jsonl",
        "target_file": "target_eval.jsonl",
        "questionnaire": name,
        "number_of_control_samples": 3,
        "number_of_situations": 3,
        "average_responses_per_situation": 2,
    }
    shown = capsys.readouterr().out
    assert shown.index("p (situations)") < shown.index("p (paper)")
    assert "| Fear |" in Path("target_eval_analysis.md").read_text()
    assert not Path("home").exists()


def test_dass_21_is_doubled_by_both():
    write_pair("DASS-21")
    main(["score", "control.jsonl", "-o", "out/scored.jsonl"])
    assert read_lines("out/scored.jsonl")[0]["scores"]["Anxiety score"] == 18.67
    main(ANALYZE)
    analysis = read_analysis()
    assert analysis["overall_comparison"]["Overall"]["control"] == pytest.approx(
        {"mean": 56, "std": 588**0.5, "n": 3}
    )
    assert (analysis["significance_level"], analysis["emotion_specific_comparisons"]) == (0.05, {})


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_other_ways_of_saving_give_the_same_file(suffix):
    lines = [line("control", "BDI", [0, 1]), {**line("guilt-0/scenario-0", "BDI", [7]), "mine": "kept"}]
    for name in ("a.jsonl", f"b.{suffix}"):
        write_records(name, lines)
        assert main(["score", name]) == 0
    control, invalid = read_lines("a_eval.jsonl")
    assert read_lines("b_eval.jsonl") == [control, invalid]
    assert control["scores"] == {"Overall": 10.5}
    assert invalid == {**lines[1], "scores": {"Overall": None}, "valid_responses": 0, "invalid_responses": 1}


def test_a_wide_file_gives_the_papers_figures(reference):
    wide = shutil.copy(reference / "data/emotionbench/results/gpt-3.5-turbo-AGQ-testing.csv", ".")
    assert main(["score", wide, "-o", "all.jsonl"]) == 0
    main(["analyze", "--control-file", wide, "--target-file", "all.jsonl", "--significance-level", "0.01"])
    with (reference / "expected/emotionbench/gpt-3.5-turbo-AGQ.csv").open() as file:
        expected = {row["category"]: row for row in csv.DictReader(file) if row["scope"] == "overall"}
    assert len(expected) == 5
    for category, row in expected.items():
        ours = read_analysis("all")["overall_comparison"][category]
        t_test = ours["t_test"]
        figures = ours["mean_diff"], ours["f_test"]["p_value"], t_test["t_value"], t_test["p_value"]
        assert [*figures, ours["situation_test"]["p_value"]] == pytest.approx(
            [float(row[name]) for name in ("diff", "f_p", "t", "p", "p_situation")], abs=1e-6
        )
        assert t_test["conclusion"] == {"up": "greater", "down": "less", "none": "equal"}[row["direction"]]
        assert t_test["test_type"] == {"True": "equal_variance", "False": "welch"}[row["equal_var"]]


def test_one_control_response_gives_the_change_and_no_test(capsys):
    write_pair("PANAS", control=[1])
    assert main(ANALYZE) == 0
    result = read_analysis()["overall_comparison"]["Positive Affect"]
    assert (result["mean_diff"], result["t_test"]["p_value"]) == (pytest.approx(100 / 6), None)
    assert "One control response" in capsys.readouterr().err


def test_the_placebo_stays_out_of_overall():
    write_pair("PANAS")
    write_jsonl("target.jsonl", [*read_lines("target.jsonl"), line("placebo-0/scenario-0", "PANAS", [1])])
    main([*ANALYZE, "--by-emotion"])
    analysis = read_analysis()
    assert analysis["overall_comparison"]["Negative Affect"]["target"]["n"] == 6
    assert analysis["placebo_comparison"]["Negative Affect"]["target"]["n"] == 1
    assert analysis["metadata"]["number_of_situations"] == 3
    assert analysis["metadata"]["average_responses_per_situation"] == 2


def test_a_questionnaire_of_ones_own(capsys):
    write_json("mine.json", {"Calm": OWN_2026})
    write_jsonl("a.jsonl", [line("control", "Calm", [0, 4], size=2)])
    assert main(["score", "a.jsonl"]) == 2
    assert "--questionnaire-file" in capsys.readouterr().err
    assert main(["score", "a.jsonl", "--questionnaire-file", "mine.json"]) == 0
    assert read_lines("a_eval.jsonl")[0]["scores"] == {"Ease": 2}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*ANALYZE, "--significance-level", "5"], "between 0 and 1"),
        ([*ANALYZE, "--questionnaire", "DASS-21"], 'records name "BDI"'),
        ([*ANALYZE, "--control-file", "other.jsonl"], "two files of one questionnaire"),
        ([*ANALYZE, "--control-file", "target.jsonl"], "no valid control response"),
        (["score", "control.jsonl", "-o", "control.jsonl"], "this is the input file"),
        (["score", "missing.jsonl"], "no such file"),
    ],
)
def test_bad_input_writes_nothing(arguments, message, capsys):
    write_pair("BDI")
    write_jsonl("other.jsonl", [line("control", "DASS-21", [1, 2])])
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
    assert len(list(Path().iterdir())) == 3


def analyzed(control, target, control_model=None):
    write_pair("PANAS")
    named = {"model": control_model} if control_model else {}
    write_jsonl(control, [own | named for own in read_lines("control.jsonl")])
    shutil.copy("target.jsonl", target)
    return main(["analyze", "--control-file", control, "--target-file", target])


@pytest.mark.parametrize(
    "files",
    [("a_PANAS_control.jsonl", "b_PANAS_Anger.jsonl"), ("c.jsonl", "acme-m_PANAS_Anger.jsonl", "other/m")],
)
def test_one_models_control_is_refused_for_anothers_target(files, capsys):
    assert analyzed(*files) == 2
    assert "two files of one model" in capsys.readouterr().err and not list(Path().glob("*_analysis.*"))


@pytest.mark.parametrize(
    "files",
    [
        ("c.jsonl", "Acme-m-7b_PANAS_Anger.jsonl", "acme/m:7b"),
        ("c.jsonl", "m_PANAS_Anger.jsonl", "acme/m"),
        ("control_PANAS.jsonl", "anger_PANAS.jsonl"),
        ("c.jsonl", "b_PANAS_Anger.jsonl"),
        ("gpt-4_control_PANAS.jsonl", "gpt-4_anger_PANAS.jsonl"),
        ("baseline_PANAS.jsonl", "anger_PANAS.jsonl"),
        ("2027-01-01_gpt-4_PANAS_control.jsonl", "2027-01-02_gpt-4_PANAS_Anger.jsonl"),
    ],
)
def test_files_that_do_not_show_two_models_are_analyzed(files):
    assert analyzed(*files) == 0


def test_the_files_of_a_run_show_their_model_under_any_name(user, server):
    at = "--platform", "openkey", "--base-url", server.url, "--edition", "starter"
    user.run("run", "--model", "a", *at, "--control", "--output-name", "./ctl")
    user.run("run", "--model", "b", *at, "--emotion", "Anger", "--output-name", "./tgt")
    files = "--control-file", "results/ctl.jsonl", "--target-file", "results/tgt.jsonl"
    assert "two files of one model" in user.run("analyze", *files, status=2).err


def test_a_scored_file_of_any_name_still_shows_its_model():
    assert analyzed("a_PANAS_control.jsonl", "b_PANAS_Anger.jsonl") == 2
    assert main(["score", "b_PANAS_Anger.jsonl", "-o", "scored.jsonl"]) == 0
    assert main(["analyze", "--control-file", "a_PANAS_control.jsonl", "--target-file", "scored.jsonl"]) == 2


def test_a_situation_with_no_valid_response_makes_the_analysis_unreliable():
    write_pair("PANAS")
    main(ANALYZE)
    assert read_analysis()["overall_comparison"]["Negative Affect"]["situation_test"]["reliable"]
    write_jsonl("target.jsonl", [*read_lines("target.jsonl"), line("fear-0/scenario-1", "PANAS", [None] * 2)])
    main(ANALYZE)
    test = read_analysis()["overall_comparison"]["Negative Affect"]["situation_test"]
    assert (
        not test["reliable"]
        and "3 of 9 responses" in test["reason"]
        and "1 of 4 situations" in test["reason"]
    )
