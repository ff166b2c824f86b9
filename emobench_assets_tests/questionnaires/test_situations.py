import json
from collections import Counter
from dataclasses import replace

import pytest

from emobench_assets.errors import InputError
from emobench_assets.files.writing import write_json, write_jsonl, write_records
from emobench_assets.questionnaires.adding import read_benchmark
from emobench_assets.questionnaires.situations import (
    EMOTIONS,
    FACTORS,
    find_emotion,
    match_situation,
    placebo_situations,
    read_situations,
    starter_situations,
    text_key,
)
from emobench_assets_tests.questionnaires.makers import situation
from emobench_assets_tests.questionnaires.test_questionnaires import OWN_2026

RAW = {"situation_id": "anger_52", "emotion": "anger", "factor": "driving situations", "text": "A horn."}


def test_the_2024_files_agree(reference):
    tree = read_situations(reference / "data/emotionbench/situations.json")
    columns = read_situations(reference / "data/emotionbench/situations/situations.csv")
    assert len(tree) == 428
    assert len({text_key(each.text) for each in tree}) == 425
    assert [replace(each, text="") for each in tree] == [replace(each, text="") for each in columns]
    assert {(each.factor_id, each.factor) for each in tree} < set(FACTORS.items())


@pytest.mark.parametrize(
    ("path", "sizes"),
    [
        ("emotionbench", (9, 428)),
        ("emotionbench/situations", (0, 428)),
        ("emotionbench/questionnaires.json", (9, 0)),
        ("emotionbench/situations.json", (0, 428)),
        ("emotionbench/situations/situations.csv", (0, 428)),
        ("emotionbench-2026", (2, 175)),
        ("emotionbench-2026/data", (2, 175)),
        ("emotionbench-2026/data/reformatted_situations.jsonl", (0, 175)),
    ],
)
def test_both_layouts(reference, path, sizes):
    assert tuple(map(len, read_benchmark(reference / "data" / path))) == sizes


def test_tested_situations_are_preferred_under_a_top_folder(tmp_path):
    data = tmp_path / "EmotionBench-main" / "data"
    write_json(data / "questionnaires.json", {"Calm": OWN_2026})
    write_jsonl(data / "reformatted_situations.jsonl", [RAW])
    write_jsonl(data / "raw_situations.jsonl", [RAW, {**RAW, "situation_id": "anger_53"}])
    assert tuple(map(len, read_benchmark(tmp_path))) == (1, 1)
    assert tuple(map(len, read_benchmark(tmp_path, all_situations=True))) == (1, 2)


def test_a_folder_with_no_copy_or_two_is_refused(tmp_path):
    with pytest.raises(InputError, match="no questionnaires"):
        read_benchmark(tmp_path)
    for name in "ab":
        write_jsonl(tmp_path / name / "raw_situations.jsonl", [RAW])
    with pytest.raises(InputError, match="both a and b"):
        read_benchmark(tmp_path)


@pytest.mark.parametrize("suffix", ["json", "jsonl", "csv"])
def test_a_factor_name_gets_its_id_or_a_new_one(tmp_path, suffix):
    names = ["driving situations", "Queues", "Printers", "queues"]
    rows = [{**RAW, "situation_id": f"anger_{n}", "factor": name} for n, name in enumerate(names)]
    write_records(tmp_path / f"s.{suffix}", rows)
    known, queues, printers, again = read_situations(tmp_path / f"s.{suffix}")
    assert (known.situation_id, known.emotion, known.factor_id) == ("anger_0", "Anger", "Anger-4")
    assert queues.factor_id == again.factor_id != printers.factor_id
    assert not {queues.factor_id, printers.factor_id} & set(FACTORS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([RAW, RAW], 'record 2: the id "anger_52" is repeated'),
        ([{**RAW, "text": " "}], 'record 1: "text" is empty'),
        ([{**RAW, "situation_id": "Control"}], "means no situation"),
        ([{**RAW, "factor_id": "Fear-1"}], '"factor_id" is "Fear-1"'),
        ([{"emotion": "Anger", "text": "A horn."}], 'record 1: no "factor"'),
        ({"emotions": [{"name": "Anger"}]}, 'emotion 1: give it a "name" and a list of "factors"'),
        ({"emotions": [{"name": "A", "factors": [{"name": "B", "scenarios": [3]}]}]}, "factor 1, scenario 1"),
        ([], "no situations"),
    ],
)
def test_a_fault_is_refused_with_its_place(tmp_path, content, message):
    (tmp_path / "s.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=rf"s\.json.*{message}"):
        read_situations(tmp_path / "s.json")


def test_starter_and_placebo_situations():
    assert Counter(each.emotion for each in starter_situations()) == dict.fromkeys(EMOTIONS, 2)
    assert all(FACTORS[each.factor_id] == each.factor for each in starter_situations())
    assert len({each.text for each in placebo_situations() if each.emotion == "Placebo"}) == 24


def test_an_import_is_matched_by_text_and_never_by_id():
    own = situation(0, "It isn't fair.")
    home = {text_key(own.text): own}
    assert match_situation(situation(3, " it isn’t  fair."), home) == own
    other = match_situation(situation(0, "Something else."), home)
    assert other.situation_id != own.situation_id
    assert other == match_situation(situation(9, "Something else."), {})
    assert match_situation(replace(own, factor_id="Anger-1"), home).factor_id == "Anger-1"


def test_a_mistyped_emotion_gets_the_nearest():
    assert find_emotion("FEAR", EMOTIONS) == "Fear"
    with pytest.raises(InputError, match='Did you mean "Jealousy"'):
        find_emotion("jelousy", EMOTIONS)
