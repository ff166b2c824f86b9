import csv
import io
import json
from dataclasses import replace

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emobench_assets.errors import InputError
from emobench_assets.files.text import FileOptions
from emobench_assets.files.writing import write_jsonl
from emobench_assets.questionnaires.keys import KEYS
from emobench_assets.questionnaires.result_files import (
    Response,
    is_result_file,
    read_results,
    results_name,
    write_jsonl_results,
    write_wide_results,
)
from emobench_assets.questionnaires.situations import Situation, match_situation, text_key
from emobench_assets_tests.files.saving import as_workbook
from emobench_assets_tests.questionnaires.makers import questionnaire, responses_frame, situation

ALL_KEYS = {**KEYS, "Q": questionnaire(low=0, high=3).key}
WIDE = '''\
question-0,order-0,question-1,order-1,General_test-0_order-0,General_test-0_order-1,General_test-1_order-1,\
Anger-4_scenario-2_test-0_order-1
Prompt: p,p,Prompt: p,p, , , ,"Imagine you are the protagonist in the scenario: ""He says ""no"""""
1. a,1,1. c,3,0,2.0,,3
2. b,2,2. a,1,1,0.0,,1
3. c,3,3. b,2,2,1.0,,4
'''
LINE = {"situation_id": "control", "questionnaire": "Q", "responses": [{"1": 0, "2": 1, "3": 2}]}


def read(path, name=None):
    return read_results(path, name, ALL_KEYS.__getitem__)


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: as_workbook(Results=csv.reader(io.StringIO(text))),
        lambda text: text.replace("\n", ",Remarks\n").encode(),
        lambda text: text.replace(",", ";").replace(".0", ",0").replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: ("My results\n\n" + text.replace(",", "\t")).encode("utf-16"),
        lambda text: (text[: text.index("\n")].upper() + text[text.index("\n") :]).encode(),
    ],
)
def test_a_wide_file_is_unshuffled_however_it_was_saved(tmp_path, save):
    path = tmp_path / "my-model-Q-testing.csv"
    path.write_bytes(save(WIDE))
    results = read(path)
    assert (results.model, results.questionnaire, is_result_file(path)) == ("my-model", "Q", True)
    assert results.responses == [
        Response(None, 0, [0, 1, 2]),
        Response(None, 1, [0, 1, 2]),
        Response(None, 2, None),
        Response(situation(2, 'He says "no"'), 0, None),
    ]


def test_a_sheet_or_an_encoding_can_be_named_but_the_header_is_needed(tmp_path):
    path = tmp_path / "m-Q-testing"
    for content, options in [
        (as_workbook(Notes=[["n"]], Run=csv.reader(io.StringIO(WIDE))), FileOptions(sheet="run")),
        (WIDE.encode("cp500"), FileOptions(encoding="cp500")),
    ]:
        path.write_bytes(content)
        assert is_result_file(path, options)
        assert read_results(path, "Q", ALL_KEYS.__getitem__, options=options).responses[0].answers == [
            0,
            1,
            2,
        ]
    with pytest.raises(InputError, match="--no-header does not apply to questionnaire responses"):
        read_results(path, "Q", ALL_KEYS.__getitem__, options=FileOptions(no_header=True))


@pytest.mark.parametrize(
    ("name", "text", "asked", "message"),
    [
        ("a.csv", WIDE, "PANAS", "3 rows of items, but PANAS has 20"),
        ("a.csv", WIDE, None, "Give --questionnaire"),
        ("m-DASS-21-testing.csv", WIDE, "BDI", 'name shows "DASS-21", not "BDI"'),
        ("a.csv", WIDE.replace("2. a,1", "2. a,3"), "Q", 'line 4: "order-1" is "3"'),
        ("a.csv", WIDE.replace("test-1_order-1", "test-1_order-2"), "Q", 'no "order-2" column'),
        ("a.csv", WIDE.replace("General_test-0_order-1", "notes"), "Q", 'column "notes": not a response'),
        ("a.jsonl", json.dumps(LINE), "BDI", 'records name "Q", not "BDI"'),
        ("a.jsonl", json.dumps({**LINE, "questionnaire": "BDI"}), None, "none has the 21 of BDI"),
        ("a.jsonl", json.dumps([LINE, {**LINE, "questionnaire": "BDI"}]), None, "record 2.*Split the file"),
        (
            "a.jsonl",
            json.dumps({**LINE, "responses": None, "scores": {}}),
            None,
            "emotionbench_eval.py drops",
        ),
        ("a.jsonl", json.dumps({"situation_id": "control"}), "Q", 'no "responses"'),
        ("a.jsonl", json.dumps({**LINE, "responses": []}), None, "no responses"),
    ],
)
def test_a_fault_is_refused_with_its_place(tmp_path, name, text, asked, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path / name, asked)


def test_an_invalid_response_is_kept_without_answers(tmp_path):
    valid = [{"3": "2", "1": 0.0, "2": 1}, [0, 1, 2]]
    invalid = [
        {},
        None,
        {"1": 0, "2": 1},
        [0, 1, 2, 3],
        *([0, 1, v] for v in (4, -1, 1.5, True, None, "1-2")),
    ]
    write_jsonl(tmp_path / "gpt-4_Q_control_eval.jsonl", [{**LINE, "responses": valid + invalid}])
    results = read(tmp_path / "gpt-4_Q_control_eval.jsonl")
    assert results.model == "gpt-4"
    assert [response.answers for response in results.responses] == [[0, 1, 2]] * 2 + [None] * len(invalid)


def test_blank_columns_in_the_authors_file_are_counted(reference):
    results = read(reference / "data/emotionbench/results/llama3.1-8b-PANAS-testing.csv")
    assert (results.model, len(results.responses)) == ("llama3.1-8b", 1800)
    assert sum(response.answers is None for response in results.responses) == 60
    assert not is_result_file(reference / "data/predictions/laughter_pairs.json")


@st.composite
def evaluations(draw):
    name = draw(st.sampled_from(list(ALL_KEYS)))
    key = ALL_KEYS[name]
    text = st.text(st.sampled_from("ab =+\"',;\t\né😀"), min_size=1).map(str.strip).filter(bool)
    texts = draw(st.lists(text, max_size=3, unique_by=text_key))
    situations = [None, *(situation(n, text) for n, text in enumerate(texts))]
    situations.append(Situation("own_1", "Joy", "Joy-12345", "=Gifts", "A parcel."))
    answers = st.none() | st.lists(st.sampled_from(key.valid_scores), min_size=key.size, max_size=key.size)
    repeats = st.sets(st.integers(0, 5), min_size=1, max_size=2).map(sorted)
    return name, [Response(each, repeat, draw(answers)) for each in situations for repeat in draw(repeats)]


@settings(max_examples=30)
@given(evaluations(), st.sampled_from(["jsonl", "json", "csv"]))
def test_lines_lose_nothing(tmp_path_factory, evaluation, suffix):
    name, responses = evaluation
    path, model = tmp_path_factory.getbasetemp() / f"lines.{suffix}", "acme/o'mni:7b"
    failed = responses_frame([Response(None, 9, None)], name, model=model, status="error")
    write_jsonl_results(path, pl.concat([failed, responses_frame(responses, name, model=model).reverse()]))
    results = read(path)
    assert (results.model, results.questionnaire, results.responses) == (model, name, responses)


@settings(max_examples=30)
@given(evaluations())
def test_a_wide_file_loses_nothing(tmp_path_factory, evaluation):
    name, responses = evaluation
    path = tmp_path_factory.getbasetemp() / f"m-{name}-testing.csv"
    asked = questionnaire(low=0, high=3) if name == "Q" else None
    write_wide_results(path, responses_frame(responses, name), asked)
    home = {text_key(each.situation.text): each.situation for each in responses if each.situation}
    matched = [
        replace(r, situation=r.situation and match_situation(r.situation, home)) for r in read(path).responses
    ]
    assert matched == responses


def test_a_file_holds_one_evaluation(tmp_path):
    frames = [responses_frame([Response(None, 0, [1, 2, 3])], "Q", variant=name) for name in "ab"]
    with pytest.raises(InputError, match="--variant"):
        write_jsonl_results(tmp_path / "a.jsonl", pl.concat(frames))


def test_a_results_name_is_safe():
    assert results_name("gpt-3.5-turbo", "DASS-21", "Anger") == "gpt-3.5-turbo_DASS-21_Anger.jsonl"
    assert results_name("../acme/o'mni:7b", "PANAS", "control") == "acme-o-mni-7b_PANAS_control.jsonl"
    assert len(results_name("é" * 300, "Q" * 300, "c" * 300).encode()) < 255
