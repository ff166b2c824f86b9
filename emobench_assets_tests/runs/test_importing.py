import json
import shutil

import pytest

from emobench_assets.errors import InputError
from emobench_assets.runs.importing import ImportOptions, import_files
from emobench_assets_tests.support.user import MODEL, state_of


def save(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def labelled(*pairs):
    return [
        {"video": f"clip{n}.mp4", "expected_value": e, "predicted_value": p} for n, (e, p) in enumerate(pairs)
    ]


def panas(situation_id, *values, text="Someone takes your seat."):
    situation = {} if situation_id == "control" else {"emotion": situation_id.split("-")[0], "text": text}
    responses = [dict.fromkeys(map(str, range(1, 21)), value) for value in values]
    return {"situation_id": situation_id, **situation, "questionnaire": "PANAS", "responses": responses}


def bring(lab, *paths, **options):
    return "\n".join(
        import_files(lab.workspace, paths, ImportOptions(**options), lambda objections: None).values()
    )


def test_imported_predictions_give_the_expected_metrics(lab, reference):
    bring(lab, reference / "data/predictions/ravdess_gpt4v.json", model="gpt-4v")
    expected = json.loads((reference / "expected/eval.json").read_text())["ravdess_gpt4v.json"]
    found = dict(lab.sql("SELECT metric, value FROM metrics WHERE dataset = 'RAVDSS_speech'"))
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_importing_twice_changes_nothing_and_a_corrected_file_replaces(user, lab):
    path = save(
        user.folder / "r.jsonl",
        labelled(("neutral", "neutral"), ("positive", "negative"), ("negative", None)),
    )
    bring(lab, path, model=MODEL, dataset="MOSI")
    journal = state_of(user.home / "journal")
    assert "already imported" in bring(lab, path, model=MODEL, dataset="MOSI")
    assert state_of(user.home / "journal") == journal
    query = "SELECT sample_id, status, correct, dataset_size FROM predictions ORDER BY 1"
    assert lab.sql(query) == [
        ("clip0.mp4", "ok", True, 3),
        ("clip1.mp4", "ok", False, 3),
        ("clip2.mp4", "empty", False, 3),
    ]
    user.add_dataset(size=6)
    save(path, labelled(("neutral", "neutral"), ("positive", "Positive")))
    assert "replace the 3 records imported earlier" in bring(lab, path, model=MODEL, dataset="MOSI")
    assert lab.sql(query) == [("0", "ok", True, 6), ("1", "ok", True, 6)]


def test_conditions_add_up_and_a_scored_copy_counts_once(user, lab):
    control = save(user.folder / "m_PANAS_control.jsonl", [panas("control", 1, 2)])
    anger = save(
        user.folder / "m_PANAS_Anger.jsonl",
        [panas("anger-0/scenario-0", 3, 9), panas("anger-1/scenario-0", 4)],
    )
    copy = shutil.copyfile(anger, user.folder / "m_PANAS_Anger_eval.jsonl")
    counts = (
        "SELECT control_n, target_n, diff FROM comparisons WHERE scope = 'overall' AND category LIKE 'Neg%'"
    )
    bring(lab, control)
    bring(lab, anger, copy)
    assert lab.sql(counts) == [(2, 2, 20)]
    save(anger, [panas("anger-0/scenario-0", 5)])
    with pytest.raises(InputError, match="different results"):
        bring(lab, anger, copy)
    bring(lab, anger)
    assert lab.sql(counts) == [(2, 1, 35)]


def test_one_bad_file_keeps_all_of_them_out(user, lab):
    good = save(user.folder / "m_MOSI.json", labelled(("neutral", "neutral")))
    bad = save(user.folder / "m_SIMS.jsonl", labelled(("neutral", "neutral"), ("happy", "neutral")))
    with pytest.raises(InputError, match=r"m_SIMS\.jsonl, line 2"):
        bring(lab, good, bad)
    assert not (user.home / "journal").exists()


def test_a_comment_before_the_data_is_named_as_the_cause(user, lab):
    path = save(user.folder / "m_PANAS_Anger.jsonl", [panas("anger-0/scenario-0", 3)])
    path.write_text("// exported by hand\n" + path.read_text())
    for options in ({}, {"questionnaire": "PANAS"}):
        with pytest.raises(InputError, match="a comment stands before the data"):
            bring(lab, path, **options)


def test_a_situation_with_two_spellings_is_one(user, lab):
    texts = ["You can't sleep.", "You can’t  sleep."]
    wide = user.folder / "m-PANAS-testing.csv"
    rows = [
        ["order-0", *(f"Anger-0_scenario-0_test-{repeat}_order-0" for repeat in (0, 1))],
        ["", *texts],
        *([str(item), "1", "2"] for item in range(1, 21)),
    ]
    wide.write_text("\n".join(map(",".join, rows)), encoding="utf-8")
    copy = save(user.folder / "m_PANAS_Anger.jsonl", [panas("anger-0/scenario-0", 1, 2, text=texts[1])])
    bring(lab, wide, copy)
    assert lab.sql("SELECT situation, repeat, answers[1] FROM responses ORDER BY 2") == [
        (texts[0], 0, 1),
        (texts[0], 1, 2),
    ]


@pytest.mark.parametrize(
    ("dataset", "field", "gold_field"),
    [("smile", "prediction", "reference"), ("MOSI", "predicted_value", "expected_value")],
)
def test_gold_answers_that_a_file_lacks_come_from_the_home(user, lab, dataset, field, gold_field):
    path = save(user.folder / f"m_{dataset}.jsonl", [{"video": "clip1.mp4", field: "positive"}])
    with pytest.raises(InputError, match=f'line 1: no "{gold_field}".*emobench data add'):
        bring(lab, path)
    user.add_dataset(dataset, size=2)
    bring(lab, path)
    [gold] = lab.sql("SELECT sample_id, expected FROM annotations WHERE sample_id = '1'")
    assert lab.sql("SELECT sample_id, expected, predicted FROM predictions") == [(*gold, "positive")]
