"""Which dataset a file of results says, or suggests, that it is from."""

import re
from collections.abc import Iterable
from pathlib import Path

from emobench_assets.emobench_m.datasets import DATASETS, datasets_named_in
from emobench_assets.errors import InputError
from emobench_assets.files.records import Record
from emobench_assets.samples.datasets import Dataset, Datasets

# The second field of a RAVDESS name is 01 for speech and 02 for song.
_CLIP_NAMES = {
    "RAVDSS_speech": re.compile(r"\d\d-01(?:-\d\d){5}"),
    "RAVDSS_song": re.compile(r"\d\d-02(?:-\d\d){5}"),
    "MELD": re.compile(r"dia\d+_utt\d+"),
}


def stated_dataset(records: list[Record], datasets: Datasets) -> Dataset | None:
    by_name = {name.lower(): dataset for name, dataset in datasets.items()}
    stated = None
    for record in records:
        named = by_name.get(str(record.fields.get("dataset") or "").strip().lower())
        if named and stated and named != stated:
            raise record.error(
                f"from {named.name}, after records from {stated.name}. Give each its own file."
            )
        stated = stated or named
    return stated


def datasets_pointed_to(path: Path, clips: Iterable[str], datasets: Datasets) -> list[Dataset]:
    """By the file's name and its clips. A user's dataset may be called "test", so it must end the name."""
    ending = [
        dataset
        for name, dataset in datasets.items()
        if name not in DATASETS and re.search(rf"(?:^|_){re.escape(name)}$", path.stem, re.IGNORECASE)
    ]
    found = {
        *datasets_named_in(path.stem),
        *(named for clip in set(clips) for named in _datasets_of_clip(clip)),
    }
    # The user's "meld-text" is not MELD.
    is_users_name = found <= {named for dataset in ending for named in datasets_named_in(dataset.name)}
    return sorted(ending if is_users_name else found, key=lambda dataset: dataset.name)


def only_dataset(path: Path, clips: Iterable[str], datasets: Datasets) -> Dataset:
    if len(named := datasets_pointed_to(path, clips, datasets)) != 1:
        raise no_dataset(path)
    return named[0]


def no_dataset(path: Path) -> InputError:
    return InputError(
        f"{path}: it does not show which dataset it is from. Give --dataset, and --prediction if the column has"
        " another name than that dataset's results do."
    )


def may_explain_laughter(clips: Iterable[str], answers: Iterable[str], datasets: Datasets) -> bool:
    """People also call a label "prediction", and its gold answer "reference"."""
    given = set(filter(None, answers))
    labelled = (dataset for dataset in datasets.values() if dataset.has_one_label_set and given)
    return all(clips) and not any(all(dataset.task.gold(answer) for answer in given) for dataset in labelled)


def _datasets_of_clip(clip: str) -> list[Dataset]:
    folder, _, name = clip.replace("\\", "/").rpartition("/")
    by_name = [DATASETS[key] for key, pattern in _CLIP_NAMES.items() if pattern.match(name)]
    return by_name + datasets_named_in(folder)
