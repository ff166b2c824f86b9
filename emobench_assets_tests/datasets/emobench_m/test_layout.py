import json
from pathlib import Path

import pytest

from emobench_assets.datasets.annotations import StoredSample
from emobench_assets.datasets.emobench_m import adding as annotations
from emobench_assets.datasets.emobench_m.adding import read_benchmark, write_starter
from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.errors import InputError
from emobench_assets.media.clips import read_frames


def record(id=0, video="videos/a.mp4", gold="neutral", prompt="<video>\nHow do they feel?"):
    turns = [{"from": "human", "value": prompt}, {"from": "gpt", "value": gold}]
    return {"id": id, "video": video, "conversations": turns}


def write(path, content=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def test_the_reference_annotations(reference):
    found = read_benchmark(reference / "data" / "emobench-m")
    assert {name: len(samples) for name, samples in found.items()} == {"MELD": 500, "MUSTARD": 500}
    assert [sample.expected for sample in found["MELD"][:2]] == ["neutral", "surprise"]


@pytest.mark.parametrize("given", [".", "Top", "Top/benchmark_json", "Top/benchmark_json/SIMS.json"])
def test_the_layout_is_found_from_any_level(tmp_path, monkeypatch, given):
    write(tmp_path / "Top/benchmark_json/SIMS.json", [record()])
    write(tmp_path / "__MACOSX/benchmark_json/._SIMS.json")
    clip = tmp_path / "Top/dataset/SIMS_test/videos/a.mp4"
    expected = {"SIMS": [StoredSample("0", "How do they feel?", "videos/a.mp4", "neutral", str(clip))]}
    assert read_benchmark(tmp_path / given) == expected
    monkeypatch.chdir(tmp_path / "Top/benchmark_json")
    assert read_benchmark(Path()) == read_benchmark("SIMS.json") == expected


@pytest.mark.parametrize(
    "folder", ["dataset/SIMS_test", "dataset/SIMS", "dataset", ".", "datasets/SIMS_test", "datasets"]
)
def test_clips_are_found_in_their_own_folder_or_under_one_root(tmp_path, folder):
    write(tmp_path / "benchmark_json/SIMS.json", [record()])
    clip = write(tmp_path / folder / "videos/a.mp4")
    assert read_benchmark(tmp_path)["SIMS"][0].path == str(clip)


@pytest.mark.parametrize(
    ("stem", "dataset", "gold"),
    [
        ("MOSI_test_500", "MOSI", "neutral"),
        ("MC-EIU-test_500", "MC-EIU", "Predict emotion: sad. Predict intent: wishing"),
        ("MELD_test_instruction", "MELD", "joy"),
        ("mer2023_test1_instruction", "mer2023", "worried"),
        ("FGMSA_test_instructuin", "FGMSA", "weak positive"),
        ("smile_test_data", "smile", "A pun."),
        ("ch-simsv2s_test_500", "ch-simsv2s", "neutral"),
        ("RAVDESS_song_500", "RAVDSS_song", "calm"),
        ("mustard", "MUSTARD", True),
    ],
)
def test_older_file_names(tmp_path, stem, dataset, gold):
    write(tmp_path / f"{stem}.json", [record(gold=gold)])
    assert list(read_benchmark(tmp_path)) == [dataset]


@pytest.mark.parametrize("stem", ["MELT", "MELD_train", "my_MELD"])
def test_a_file_of_no_dataset_is_named_in_a_warning(tmp_path, monkeypatch, stem):
    warned = []
    monkeypatch.setattr(annotations.log, "warning", lambda message, *args: warned.append(message % args))
    write(tmp_path / "benchmark_json/MOSI.json", [record()])
    write(tmp_path / f"benchmark_json/{stem}.json", [record()])
    assert list(read_benchmark(tmp_path)) == ["MOSI"]
    assert f"{stem}.json: left out" in warned[0]


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (record(1, gold="happy"), '"happy" is no gold label of MELD. Use one of: neutral, surprise'),
        (record("0"), 'the id "0" is also that of record 1'),
        (record(None), '"id" is empty'),
        (record(1, video="../../secret.mp4"), "leads outside"),
        (record(1, video="/elsewhere/a.mp4"), "leads outside"),
        (record(1, video="C:\\clips\\a.mp4"), "leads outside"),
        (record(1, prompt="<video>\n"), "Add the prompt"),
        (record(1, gold=["joy"]), "is a list"),
        (record(1) | {"conversations": []}, '0 turns from "human"'),
        (record(1) | {"conversations": ["hello"]}, "must be a list of turns"),
        ({"id": 1, "video": "a.mp4"}, "must be a list of turns"),
        ("text", "this is text"),
    ],
)
def test_a_bad_record_is_refused_with_its_place(tmp_path, second, cause):
    write(tmp_path / "benchmark_json/MELD.json", [record(), second])
    with pytest.raises(InputError, match=r"MELD\.json, record 2") as refusal:
        read_benchmark(tmp_path)
    assert cause in str(refusal.value)


def test_a_clip_cannot_leave_the_folder_through_a_link(tmp_path):
    write(tmp_path / "top/benchmark_json/MELD.json", [record()])
    write(tmp_path / "outside/a.mp4")
    (tmp_path / "top/dataset/MELD").mkdir(parents=True)
    (tmp_path / "top/dataset/MELD/videos").symlink_to(tmp_path / "outside")
    with pytest.raises(InputError, match=r"record 1.*symbolic link"):
        read_benchmark(tmp_path / "top")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"MELD.json": [record()], "MELD_test.json": [record()]}, "are both MELD"),
        ({"a/benchmark_json/MELD.json": [], "b/benchmark_json/MELD.json": []}, "holds annotations in both"),
        ({"MELD.json": []}, "no samples"),
        ({}, "no EmoBench-M annotations"),
    ],
)
def test_an_unclear_folder_is_refused(tmp_path, files, cause):
    for name, content in files.items():
        write(tmp_path / name, content)
    with pytest.raises(InputError, match=cause):
        read_benchmark(tmp_path)


@pytest.mark.parametrize(
    ("dataset", "gold", "label"),
    [
        ("FGMSA", " Weak_Negative ", "weak negative"),
        ("MELD", "{'emotion': 'joy'}", "joy"),
        ("funny", "Yes", "true"),
        ("funny", "0", "false"),
        ("MOSI", "1", None),
        ("MC-EIU", "Predict emotion: neutral\nPredict intent: neutral", "neutral + neutral"),
        ("MC-EIU", "Predicted intention is consoling; Predict emotion: Sad", "sad + consoling"),
        ("MC-EIU", "happy, agreeing", "happy + agreeing"),
        ("MC-EIU", "Predict emotion: neutral", None),
        ("MC-EIU", "Predict emotion: happy, intent: sad", None),
        ("MC-EIU", "Predict emotion: happy, intent: agreeing or wishing", None),
    ],
)
def test_gold_labels(dataset, gold, label):
    assert DATASETS[dataset].task.gold(gold) == label


def test_the_starter_data_has_three_playable_samples_of_each_dataset(tmp_path):
    write_starter(tmp_path)
    found = read_benchmark(tmp_path)
    assert {name: len(samples) for name, samples in found.items()} == dict.fromkeys(DATASETS, 3)
    assert len({Path(sample.path).read_bytes() for samples in found.values() for sample in samples}) == 39
    assert len(read_frames(Path(found["SIMS"][0].path), 2, 32).images) == 2
    assert "model-written" in (tmp_path / "README.txt").read_text()
