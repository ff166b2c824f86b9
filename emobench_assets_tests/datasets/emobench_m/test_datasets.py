import pytest

from emobench_assets.datasets.datasets import find_dataset
from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.emobench_m.leaderboard import SCENARIO_CODES
from emobench_assets.errors import InputError


def test_the_datasets_are_in_the_order_of_the_leaderboard():
    assert " ".join(SCENARIO_CODES) == "soer sper osa eia sea fgdea pea fcdea ceia mpder hu sd lr"
    assert sum(dataset.size for dataset in DATASETS.values()) == 5646
    assert len(DATASETS["MC-EIU"].task.labels) == 56


def test_a_dataset_is_found_by_name_or_code_in_any_case():
    assert find_dataset("meld", DATASETS) is find_dataset("Mpder", DATASETS) is DATASETS["MELD"]
    with pytest.raises(InputError, match='Did you mean "MUSTARD"'):
        find_dataset("mustart", DATASETS)


@pytest.mark.parametrize(
    ("dataset", "clip", "group"),
    [
        ("MELD", "videos/MELD/dia222_utt1.mp4", "dia222"),
        ("MC-EIU", "videos/MC-EIU/dia_12_utt_3.mp4", "dia_12"),
        ("RAVDSS_speech", "02-01-03-02-01-01-06.mp4", "06"),
        ("ch-simsv2s", "videos/ch-simsv2s/aqgy4_0004/00023.mp4", "aqgy4_0004"),
        ("SIMS", "videos\\SIMS\\video_0001\\0002.mp4", "video_0001"),
        ("MOSI", "videos/MOSI/a-B_c3dE4fG/24.mp4", "a-B_c3dE4fG"),
        ("MOSEI", "videos/MOSEI/a-B_c3dE4fG_7.mp4", "a-B_c3dE4fG"),
        ("MOSI", "videos/MOSI/sample_1.mp4", "videos/MOSI/sample_1.mp4"),
        ("MUSTARD", "videos/MUSTARD/2_255.mp4", "videos/MUSTARD/2_255.mp4"),
    ],
)
def test_clip_group(dataset, clip, group):
    assert DATASETS[dataset].clip_group(clip) == group
