"""Someone else's predictions."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import f1_score

from emobench_assets.store.home import Home
from emobench_assets_tests.datasets.user.conftest import add_file, write_csv
from emobench_assets_tests.files.saving import as_workbook
from emobench_assets_tests.support.user import MODEL
from emobench_assets_tests.support.viewer import Visitor

CHOICES = [("id", "text", "label", "c"), (1, "a", "Go", "Stay|Go"), (2, "b", "Run", "Run|N/A")]
PAIRS = ("expected_emotion", "expected_intent", "predicted_emotion", "predicted_intent")


@pytest.fixture
def bring(user, no_tables):
    def bring(rows, *flags, name="r.csv", status=0):
        path = rows if isinstance(rows, Path) else write_csv(rows, name)
        return user.run("import", path, "--model", "other", "--yes", *flags, status=status).err

    return bring


def results(lab):
    return lab.sql("SELECT sample_id, predicted, status, correct FROM predictions ORDER BY sample_id")


def test_a_files_codes_are_read_as_the_names(user, lab, bring):
    add_file(user, [1, 2, 1], "--labels", "1=ironic", "2=literal")
    header = ("id", "expected_value", "predicted_value")
    bring([header, ("1.0", "1.0", 1), ("2.0", "literal", "1.0"), ("3.0", 1, "NaN")], "--dataset", "own")
    assert results(lab) == [
        ("1", "ironic", "ok", True),
        ("2", "ironic", "ok", False),
        ("3", None, "empty", False),
    ]


def test_codes_that_may_mean_other_labels_are_not_taken_for_the_datasets(user, lab, bring):
    add_file(user, [0, 1], "--labels", "neg", "pos")
    header = ("id", "predicted_value")
    assert '"2" is no code of own' in bring([header, (1, 1), (2, 2)], "--dataset", "own", status=2)
    assert "every prediction is blank" in bring([header, (1, ""), (2, "")], "--dataset", "own", status=2)
    bring([header, (1, "LABEL_0"), (2, "LABEL_1")], "--dataset", "own")
    assert [row[-1] for row in results(lab)] == [True, True]
    metadata = {"huggingface": json.dumps({"info": {"features": {"pred": {"names": ["pos", "neg"]}}}})}
    pq.write_table(pa.table({"id": [1, 2], "pred": [1, 0]}).replace_schema_metadata(metadata), "r.parquet")
    bring(Path("r.parquet"), "--dataset", "own", "--prediction", "pred")
    assert [row[1] for row in results(lab)] == ["neg", "pos"]


def test_a_slice_is_one_whether_its_number_was_saved_as_a_float(user, lab, bring):
    add_file(
        user, [("id", "text", "label", "n"), (1, "a", "joy", "1"), (2, "b", "sad", "1.0")], "--slice", "n"
    )
    bring([("id", "predicted_value"), (1, "joy"), (2, "joy")], "--dataset", "own")
    assert lab.sql("SELECT value, n, accuracy FROM slices") == [("1", 2, 0.5)]


def test_codes_count_into_a_list_and_are_refused_without_one(user, lab, bring):
    rows = [("id", "predicted_value"), (1, 1), (2, 0)]
    add_file(user, ["joy", "anger"])
    assert "line 2: the predictions seem to be codes" in bring(rows, "--dataset", "own", status=2)
    add_file(user, ["joy", "anger"], "--labels", "anger", "joy")
    assert 'Read 0 as "anger" and 1 as "joy"' in bring(rows, "--dataset", "own")
    assert [row[-1] for row in results(lab)] == [True, True]
    add_file(user, CHOICES, "--choices", "c", name="choices")
    assert "a choice or its letter" in bring(rows, "--dataset", "choices", status=2)


def test_a_missing_value_is_no_prediction_unless_it_is_a_label(user, lab, bring):
    rows = [("id", "predicted_value"), (1, "null"), (2, "n/a")]
    for source, flags in ((["joy", "N/A"], ("--labels", "joy", "N/A")), (CHOICES, ("--choices", "c"))):
        add_file(user, source, *flags, "--yes")
        assert "no label" not in bring(rows, "--dataset", "own")
        assert [row[1:3] for row in results(lab)] == [(None, "empty"), ("N/A", "ok")]


@pytest.mark.parametrize("gold", [(), ("expected_value",)])
def test_an_id_that_the_dataset_lacks_is_named(user, bring, gold):
    add_file(user, [("id", "text", "label"), ("007", "a", "joy"), ("1.10", "b", "fear")])
    for stranger in ("7", "1.1"):
        rows = [
            ("id", "predicted_value", *gold),
            *((own, *["joy"] * (1 + len(gold))) for own in ("007", stranger)),
        ]
        error = bring(rows, "--dataset", "own", status=2)
        assert (
            f'r.csv, line 3: own has no sample for the id "{stranger}". Its ids are "007" and "1.10".'
            in error
        )
    assert 'The nearest is "1.10"' in error


@pytest.mark.parametrize(("column", "known", "stranger"), [("id", 0, 9), ("video", "clip0.mp4", "clip9.mp4")])
def test_emobench_m_names_a_stranger_and_takes_it_only_with_its_gold_answer(
    user, bring, column, known, stranger
):
    user.add_dataset(size=2)
    message = f'line 3: MOSI has no sample for the {column.replace("video", "clip")} "{stranger}"'
    rows = [(column, "predicted_value"), (known, "neutral"), (stranger, "neutral")]
    assert message in bring(rows, "--dataset", "MOSI", status=2)
    assert message in bring(
        [(*row, row[1].replace("predicted", "expected")) for row in rows], "--dataset", "MOSI"
    )


def test_emobench_acl_names_a_stranger_and_its_edition(user, lab, bring, reference):
    user.run("data", "add", "emobench-acl", reference / "data/emobench-acl", "--edition", "official")
    flags = ("--dataset", "EA-en", "--id", "qid", "--prediction", "answer")
    assert "Give --edition official" in bring([("qid", "answer"), (1, "A")], *flags, status=2)
    flags += ("--edition", "official")
    for rows in ([("qid", "answer"), (999, "A")], [("qid", "answer", "expected_value"), (999, "A", "A")]):
        assert 'line 2: EA-en has no sample for the id "999"' in bring(rows, *flags, status=2)
    bring([("qid", "answer"), (1, "A")], *flags)
    [(choices,)] = lab.sql("SELECT choices FROM annotations WHERE dataset = 'EA-en' AND sample_id = '1'")
    assert results(lab)[0][:2] == ("1", json.loads(choices)[0][0])


@pytest.mark.parametrize(
    ("name", "header", "row", "dataset"),
    [
        ("r", ("id", "prediction"), (1, "joy"), "own"),
        ("r", ("id", "reference", "prediction"), (1, "joy", "joy"), "own"),
        ("r", ("id", "predicted_value"), (1, "Sad."), "why"),
        ("r", ("id", *PAIRS), (1, *["neutral"] * 4), "MELD"),
        ("m_own", ("id", "reference", "prediction"), (1, "joy", "joy"), None),
        ("m_why", ("id", "predicted_value"), (1, "Sad."), None),
        ("m_MELD", ("video", "reference", "prediction"), ("a.mp4", "joy", "joy"), None),
        ("m_MELD", ("modal_path", *PAIRS), ("a.mp4", *["neutral"] * 4), None),
        ("m_smile", ("video", "expected_value", "predicted_value"), ("a.mp4", "joy", "joy"), None),
        ("r", ("video", "reference", "prediction"), ("dia1_utt2.mp4", "joy", "joy"), None),
        ("r", ("id", "dataset", "prediction"), (1, "own", "joy"), None),
        ("r", ("id", "guess"), (1, "joy"), "own"),
        ("r", ("uid", "guess"), (1, "joy"), "own"),
    ],
)
def test_columns_of_another_kind_of_task_are_refused(user, bring, name, header, row, dataset):
    add_file(user, ["joy", "fear"])
    add_file(user, ["He lost."], "--free-text", name="why")
    flags = ("--dataset", dataset) if dataset else ()
    assert "--prediction" in bring([header, row], *flags, name=f"{name}.csv", status=2)
    assert not (user.home / "journal").exists()


@pytest.mark.parametrize("row", [("id", 1, "A pun."), ("video", "a.mp4", "joy")])
def test_a_file_that_shows_no_sign_of_laughter_is_not_taken_for_smile(bring, row):
    column, sample, answer = row
    assert "Give --dataset" in bring(
        [(column, "reference", "prediction"), (sample, answer, answer)], status=2
    )


def test_only_the_named_columns_count(user, lab, bring):
    add_file(user, ["joy", "fear", "joy"])
    header = ("id", "video", "status", "dataset", "reply", "predicted_value", "uid", "guess")
    rows = [
        (3, "dia1_utt1.mp4", "error", "MELD", "Hm.", "fear", *own)
        for own in ((1, "Joy"), (2, ""), (3, "fear"))
    ]
    bring([header, *rows], "--id", "UID", "--prediction", "guess", name="m_own.csv")
    expected = [("1", "joy", "ok", True), ("2", None, "empty", False), ("3", "fear", "ok", False)]
    assert (results(lab), lab.sql("SELECT count(reply) FROM predictions")) == (expected, [(0,)])
    bring([(3, "x", "joy")], "--dataset", "own", "--no-header", "--id", "1", "--prediction", "3")
    assert results(lab) == [("3", "joy", "ok", True)]
    for flags, near in ((("--id", "uid", "--prediction", "gues"), "guess"), (("--id", "uuid"), "uid")):
        assert f'Did you mean "{near}"' in bring(
            [("uid", "guess"), (1, "joy")], "--dataset", "own", *flags, status=2
        )
    assert "with --id" in bring(
        [("uid", "guess"), (1, "joy")], "--dataset", "own", "--prediction", "guess", status=2
    )


@pytest.mark.parametrize("sample", ["1", "1.0", "clip1.mp4", "/data/videos/{}/clip1.mp4"])
@pytest.mark.parametrize(
    ("dataset", "answer", "read"),
    [
        ("MOSI", "Positive", "positive"),
        ("smile", "A pun.", "A pun."),
        ("MC-EIU", "happy, wishing", "happy + wishing"),
    ],
)
def test_a_built_in_datasets_sample_is_named_by_its_id_or_its_clip(
    user, lab, bring, sample, dataset, answer, read
):
    user.add_dataset(dataset, size=3, labels=[read])
    flags = ("--dataset", dataset, "--id", "key", "--prediction", "reply")
    bring([("key", "reply"), (sample.format(dataset), answer)], *flags)
    assert lab.sql("SELECT sample_id, predicted, expected, dataset_size FROM predictions") == [
        ("1", read, read, 3)
    ]


def test_the_flags_for_files_reach_the_reader_and_the_command_that_was_meant(user, lab, bring):
    samples = [("id", "text", "label"), (1.0, "a", 0.0), (2.0, "b", 1.0)]
    (book := Path("both.xlsx")).write_bytes(as_workbook(samples=samples, guesses=[(1, 1), (2, 1)]))
    add_file(user, book, "--sheet", "samples", "--labels", "рад", "зол")
    flags = ("--dataset", "own", "--no-header", "--id", "1", "--prediction", "2")
    bring(book, "--sheet", "guesses", *flags)
    assert results(lab) == [("1", "зол", "ok", False), ("2", "зол", "ok", True)]
    Path("r.txt").write_text("1,рад\n", "koi8-r")
    command = ("import", "r.txt", "--model", "other", "--encoding", "koi8-r", *flags)
    assert f"emobench {' '.join(command)} --yes" in user.run(*command, status=2).err
    user.run(*command, "--yes")
    assert results(lab) == [("1", "рад", "ok", True)]


def test_a_questionnaires_file_has_no_such_columns(bring):
    (path := Path("m_PANAS_control.jsonl")).write_text('{"situation_id": "control", "responses": []}')
    for flags in ((), ("--questionnaire", "PANAS")):
        assert "not for a questionnaire" in bring(path, "--prediction", "responses", *flags, status=2)


def test_a_label_that_no_sample_has_goes_through_every_table_and_to_another_home(user, lab, monkeypatch):
    codes, flags = [0, 0, 1, 1], ("--labels", "sad", "joy", "love", "pride")
    add_file(user, codes, *flags)
    lab.server.answer = lambda text: "love" if "Line 1" in text else "sad" if "Line 2" in text else "joy"
    user.run("run", "--dataset", "own")
    user.run("export", "out.csv", "--dataset", "own")
    user.run("import", "out.csv", "--model", "copy")
    user.run("report")
    assert "copy: own" in (user.home / "report.html").read_text()
    visitor = Visitor(Home.open())
    evaluation = visitor.open(next(link for link in visitor.open("/").links("a") if "dataset=own" in link))
    assert "75.0" in evaluation.text and "love" in evaluation.text
    assert "pride" in visitor.open(evaluation.links(".samples th a")[0]).text
    user.run("pack", "pack.zip")
    user.home = user.folder / "other"
    monkeypatch.setenv("EMOBENCH_HOME", str(user.home))
    user.configure()
    add_file(user, codes, *flags)
    user.run("merge", "pack.zip")
    f1 = f1_score(["sad", "sad", "joy", "joy"], ["love", "sad", "joy", "joy"], average="weighted")
    for model in (MODEL, "copy"):
        query = "SELECT value, chance FROM metrics WHERE model = ? AND metric = ?"
        assert user.sql(query, model, "accuracy") == [(0.75, 0.25)]
        assert user.sql(query, model, "f1_score")[0][0] == pytest.approx(f1)
        assert user.sql("SELECT label, support FROM label_metrics WHERE model = ? ORDER BY 1", model) == [
            *(("joy", 2), ("love", 0), ("sad", 2))
        ]
        assert user.sql(
            "SELECT expected, predicted, n FROM confusion WHERE model = ? ORDER BY ALL", model
        ) == [*(("joy", "joy", 2), ("sad", "love", 1), ("sad", "sad", 1))]
