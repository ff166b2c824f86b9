import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.emobench_m.result_files import Result, read_results, write_results
from emobench_assets.datasets.schema import PREDICTIONS
from emobench_assets.errors import InputError
from emobench_assets.llm.status import MODEL_FAILURES, OUR_FAILURES

TEXT = (st.text() | st.sampled_from(["=1+1", "'=A1", "a + b", '-"x",\r\n;\t', "null", " NaN "])).filter(
    str.strip
)


@st.composite
def evaluations(draw):
    dataset = DATASETS[draw(st.sampled_from(["MELD", "MUSTARD", "MC-EIU", "smile"]))]
    answers = TEXT if dataset.name == "smile" else st.sampled_from(dataset.task.labels)
    results = []
    for number in range(draw(st.integers(1, 4))):
        status = draw(st.just("ok") | st.sampled_from(MODEL_FAILURES + OUR_FAILURES))
        predicted = draw(answers) if status == "ok" else None
        reply = None if status in OUR_FAILURES else draw(TEXT if status == "ok" else st.text())
        results.append(Result("videos/a.mp4", draw(answers), predicted, f"00{number}", status, reply))
    return dataset, results


@given(evaluations(), st.sampled_from([".json", ".jsonl", ".csv"]))
def test_export_then_import_loses_nothing(tmp_path_factory, evaluation, suffix):
    dataset, results = evaluation
    path = tmp_path_factory.mktemp("export") / f"out{suffix}"
    write_results(path, dataset, PREDICTIONS.frame(map(vars, results)))
    read = read_results(path, None)
    assert (read.dataset, read.results) == (dataset, results)


def labelled(video="a.mp4", expected="neutral", predicted="neutral", **more):
    return {"video": video, "expected_value": expected, "predicted_value": predicted, **more}


def read(tmp_path, records, dataset=None, name="results.json"):
    (tmp_path / name).write_text(json.dumps(records))
    return read_results(tmp_path / name, DATASETS.get(dataset))


@pytest.mark.parametrize(
    ("name", "records", "dataset"),
    [
        ("r.json", [{"video": "a.mp4", "prediction": "A pun.", "expected": "A joke."}], "smile"),
        ("r.json", [labelled("videos/MOSEI/1.mp4")], "MOSEI"),
        ("r.json", [labelled("dia1_utt2.mp4")], "MELD"),
        ("r.json", [labelled("02-02-01-01-01-01-06.mp4")], "RAVDSS_song"),
        ("gpt_ch-simsv2s.json", [labelled()], "ch-simsv2s"),
        ("r.json", [labelled()], None),
        ("MOSI.json", [labelled("videos/MOSEI/1.mp4")], None),
        ("r.json", [labelled("videos/MOSI/1.mp4"), labelled("videos/SIMS/1.mp4")], None),
    ],
)
def test_the_dataset_is_inferred_only_where_it_is_beyond_doubt(tmp_path, name, records, dataset):
    assert read(tmp_path, records, name=name).dataset == DATASETS.get(dataset)


def test_the_reference_predictions(reference):
    read = read_results(reference / "data/predictions/ravdess_gpt4v.json", None)
    assert (read.dataset.name, len(read.results)) == ("RAVDSS_speech", 1440)


def test_labels_take_the_datasets_spelling(tmp_path):
    records = [labelled("a", True, " TRUE "), labelled("b", "No", 0), labelled("c", False, "Maybe")]
    results = read(tmp_path, records, "funny").results
    assert [(r.expected, r.predicted) for r in results] == [("true",) * 2, ("false",) * 2, ("false", "maybe")]


@pytest.mark.parametrize(("emotion", "intent"), [("happy", "not wishing"), ("happy or confused", "wishing")])
def test_no_label_is_picked_out_of_a_predicted_pair(tmp_path, emotion, intent):
    gold = {"modal_path": "a.mp4", "expected_emotion": "happy", "expected_intent": "wishing"}
    [result] = read(tmp_path, [gold | {"predicted_emotion": emotion, "predicted_intent": intent}]).results
    assert result.predicted == f"{emotion} + {intent}"


def test_a_status_is_kept_only_where_it_is_ours_and_agrees(tmp_path):
    records = [
        labelled("a", status="success"),
        labelled("b", status="error"),
        labelled("c", predicted=None, status="Error"),
    ]
    assert [result.status for result in read(tmp_path, records).results] == [None, None, "error"]


@pytest.mark.parametrize(
    ("records", "dataset", "cause"),
    [
        (
            [{"video": "a", "expected_value": "joy", "pred": "joy"}],
            None,
            'Rename "pred" to "predicted_value"',
        ),
        ([{"video": "a", "gold": "joy", "guess": "joy"}], None, 'found: "video", "gold", "guess"'),
        ([labelled(), labelled("b", "bliss")], "MELD", 'record 2: "bliss" is no gold label of MELD'),
        ([labelled(), labelled("b", None)], None, 'record 2: "expected_value" is empty'),
        ([labelled(), labelled()], None, 'record 2: the video "a.mp4" is also that of record 1'),
        ([labelled(id=1), labelled("b", id=1)], None, 'record 2: the id "1" is also'),
        ([labelled(None)], None, '"video" is empty'),
        ([labelled()], "smile", 'no "prediction", which results for smile have'),
        ([labelled(dataset="MOSI")], "MELD", "from MOSI, not MELD"),
        ([labelled(dataset="MOSI"), labelled("b", dataset="MELD")], None, "record 2: from MELD"),
        ([labelled(prediction="joy")], None, "more than one result format"),
        ([], None, "no records"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, records, dataset, cause):
    with pytest.raises(InputError, match=r"results\.json") as refusal:
        read(tmp_path, records, dataset)
    assert cause in str(refusal.value)
