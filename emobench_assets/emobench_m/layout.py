"""Finds EmoBench-M's annotation files in a folder, checks every record, and locates the clips."""

import logging
import re
from pathlib import Path

from emobench_assets.emobench_m.datasets import DATASETS, clips_folder, datasets_named_in
from emobench_assets.errors import InputError, suggest
from emobench_assets.files.archives import resolve_inside
from emobench_assets.files.records import Record, read_records, require_distinct_ids
from emobench_assets.samples.annotations import StoredSample
from emobench_assets.samples.datasets import Dataset

ANNOTATIONS_FOLDER = "benchmark_json"
CLIPS_FOLDER = "dataset"
_CLIPS_FOLDERS = (CLIPS_FOLDER, "datasets")
VIDEO_MARKER = "<video>"
_KEYS = ("id", "video", "conversations")

# What older copies add to a dataset's name: MOSI_test_500, mer2023_test1_instruction, smile_test_data,
# and FGMSA_test_instructuin, so spelled.
_OLD_ENDING = re.compile(r"(?:[-_](?:test\d?|instruct[a-z]{0,5}|data|\d+))*", re.IGNORECASE)

log = logging.getLogger(__name__)


def read_benchmark(folder: Path | str) -> dict[str, list[StoredSample]]:
    """The samples of each dataset that is there, by name. Their paths are absolute.

    `folder` is the benchmark's folder, the one above it, its benchmark_json/, or one annotation file.
    """
    given = Path(folder)
    if not given.exists():
        raise InputError(f"{given}: no such file or folder. Check the path.")
    parent = given.parent if given.is_file() else _annotations_folder(given)
    files = _by_dataset([given] if given.is_file() else _json_files(parent))
    if not files:
        raise InputError(
            f"{given}: no EmoBench-M annotations. Give the folder that holds {ANNOTATIONS_FOLDER}/, "
            f"or a file named after one of: {', '.join(DATASETS)}."
        )
    named = parent.absolute() if parent.name.lower() == ANNOTATIONS_FOLDER else parent.resolve()
    root = named.parent if named.name.lower() == ANNOTATIONS_FOLDER else named
    return {name: _read_samples(files[name], DATASETS[name], root) for name in DATASETS if name in files}


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    except OSError as error:
        raise InputError(f"{folder}: cannot be read: {error.strerror}.") from None


def _json_files(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if path.suffix.lower() in (".json", ".jsonl")]


def _annotations_folder(folder: Path) -> Path:
    """The nearest benchmark_json/, else the nearest folder with an annotation file in it."""
    level = [folder]
    for _ in range(3):
        below = [path for parent in level for path in _entries(parent) if path.is_dir()]
        found = [path for path in below if path.name.lower() == ANNOTATIONS_FOLDER]
        found = found or [parent for parent in level if any(map(_dataset_of, _json_files(parent)))]
        if len(found) > 1:
            raise InputError(f"{folder}: holds annotations in both {found[0]} and {found[1]}. Give one.")
        if found:
            return found[0]
        level = [path for path in below if path.name not in _CLIPS_FOLDERS]
    return folder


def _dataset_of(path: Path) -> Dataset | None:
    stem = re.sub("(?i)^ur-|(?<=ravd)e(?=ss)", "", path.stem)
    named = datasets_named_in(stem)
    return named[0] if len(named) == 1 and _OLD_ENDING.fullmatch(stem, len(named[0].name)) else None


def _by_dataset(paths: list[Path]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in paths:
        dataset = _dataset_of(path)
        if dataset is None:
            log.warning("%s: left out, as its name is no dataset's. %s", path, suggest(path.stem, DATASETS))
        elif files.setdefault(dataset.name, path) != path:
            raise InputError(f"{files[dataset.name]} and {path.name} are both {dataset.name}. Keep one.")
    return files


def _read_samples(path: Path, dataset: Dataset, root: Path) -> list[StoredSample]:
    records = read_records(path, keys=_KEYS)
    if not records:
        raise InputError(f"{path}: no samples. Remove the file, or copy it again.")
    samples = []
    for record in records:
        sample_id, clip = record.text("id").strip(), record.text("video").strip()
        clip_path = _clip_path(record, clip, dataset, root)
        prompt, expected = _prompt(record), dataset.require_gold(record, _turn(record, "gpt"))
        fields = record.others(_KEYS) or None
        samples.append(StoredSample(sample_id, prompt, clip, expected, str(clip_path), fields=fields))
    require_distinct_ids(records, [sample.sample_id for sample in samples])
    return samples


def _turn(record: Record, speaker: str) -> str:
    turns = record.nested("conversations")
    if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
        raise record.error('"conversations" must be a list of turns: [{"from": "human", "value": ...}, ...].')
    spoken = [
        Record(f'{record.place}, "{speaker}" turn', {key.lower(): turn[key] for key in turn}, turn)
        for turn in turns
    ]
    theirs = [turn for turn in spoken if (turn.optional_text("from") or "").strip().lower() == speaker]
    if len(theirs) != 1:
        raise record.error(f'"conversations" has {len(theirs)} turns from "{speaker}". Give exactly one.')
    return theirs[0].text("value")


def _prompt(record: Record) -> str:
    prompt = _turn(record, "human").replace(VIDEO_MARKER, "").strip()
    if not prompt:
        raise record.error(f'the "human" turn has nothing but {VIDEO_MARKER}. Add the prompt.')
    return prompt


def _clip_path(record: Record, clip: str, dataset: Dataset, root: Path) -> Path:
    """The official place, unless the clip is at one of the others that copies use."""
    names = dict.fromkeys((clips_folder(dataset), dataset.name, "."))
    folders = [*(f"{top}/{name}" for top in _CLIPS_FOLDERS for name in names), ".", clips_folder(dataset)]
    try:
        # Checked alone first, since a folder before it would hide that it is absolute.
        resolve_inside(root, clip)
        paths = (resolve_inside(root, f"{folder}/{clip}") for folder in folders)
        found = next((path for path in paths if path.is_file()), None)
        return found or resolve_inside(root, f"{folders[0]}/{clip}")
    except InputError as error:
        raise record.error(f'"video": {error}') from None
