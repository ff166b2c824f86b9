"""Adding EmoBench-M to a home: finding and checking its annotation files and clips, and writing the starter data.

Everything is read and checked before anything changes.
"""

import json
import logging
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

from emobench_assets.datasets.annotations import (
    StoredSample,
    appended,
    located,
    sample_sources,
    samples_of,
    with_transcripts,
)
from emobench_assets.datasets.datasets import EMOBENCH_M, Dataset
from emobench_assets.datasets.emobench_m.datasets import DATASETS, clips_folder, datasets_named_in
from emobench_assets.errors import InputError, suggest
from emobench_assets.files.archives import is_zip, resolve_inside, unpacked
from emobench_assets.files.records import Record, read_records, require_distinct_ids
from emobench_assets.files.writing import write_json, write_text
from emobench_assets.store.catalog import STARTER_ORIGIN, Catalog, Origin, Source
from emobench_assets.store.stored_form import to_stored
from emobench_assets.store.table import STARTER, STARTER_NOTE

log = logging.getLogger(__name__)


def add_emobench_m(
    catalog: Catalog, path: Path, edition: str, origin: Origin, append: bool = False
) -> list[Source]:
    """Add the datasets in a folder or zip. A folder's clips stay where they are; a zip's are unpacked into the home."""
    if not is_zip(path):
        return _add(catalog, path, edition, origin, append=append)
    with _clips_folder(catalog) as folder, unpacked(path, folder):
        return _add(catalog, folder, edition, origin, folder, append)


def add_starter_samples(catalog: Catalog) -> None:
    if not any(source.edition == STARTER for source in catalog.of(EMOBENCH_M)):
        with _clips_folder(catalog) as folder:
            write_starter(folder)
            _add(catalog, folder, STARTER, Origin(STARTER_ORIGIN), clips=folder)


def _add(
    catalog: Catalog,
    path: Path,
    edition: str,
    origin: Origin,
    clips: Path | None = None,
    append: bool = False,
) -> list[Source]:
    home, contents, folders = catalog.home, {}, set[Path]()
    for dataset, found in read_benchmark(path).items():
        source = None if edition == STARTER else catalog.predecessor(EMOBENCH_M, edition, dataset)
        earlier = samples_of(catalog, source.edition, dataset) if source else []
        samples = located(found, earlier, home)
        if append and catalog.to_append_to(EMOBENCH_M, edition, dataset):
            samples = appended(earlier, with_transcripts(samples, earlier), f"{origin.origin}: {dataset}")
        else:
            prompts = {sample.prompt for sample in samples}
            samples = with_transcripts(
                samples, [sample for sample in earlier if sample.text and sample.prompt in prompts]
            )
        contents[dataset] = list(map(to_stored, samples)), len(samples)
        folders.update(
            p for s in earlier for p in (home.root / s.path).parents if p.parent == catalog.clips_folder
        )
    folders.update(home.root / source.clips for source in catalog.sources if source.clips)
    added = catalog.add(
        EMOBENCH_M, edition, contents, origin, home.relative(clips) if clips else None, append
    )
    for folder in folders - {home.root / source.clips for source in catalog.sources if source.clips}:
        _drop_unless_used(catalog, folder)
    return added


@contextmanager
def _clips_folder(catalog: Catalog) -> Iterator[Path]:
    """Make a folder for clips in the home, and delete it afterwards unless a sample's clip lies in it."""
    folder = catalog.clips_folder / uuid.uuid4().hex[:12]
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        _drop_unless_used(catalog, folder)


def _drop_unless_used(catalog: Catalog, folder: Path) -> None:
    name = catalog.home.relative(folder)
    # A user may have added the unpacked folder again by its path, so the samples decide, not the sources.
    samples = (
        s for source in sample_sources(catalog) for s in samples_of(catalog, source.edition, source.subject)
    )
    if not any(Path(sample.path).is_relative_to(name) for sample in samples):
        shutil.rmtree(folder, ignore_errors=True)


ANNOTATIONS_FOLDER = "benchmark_json"
CLIPS_FOLDER = "dataset"
_CLIPS_FOLDERS = (CLIPS_FOLDER, "datasets")
VIDEO_MARKER = "<video>"
_KEYS = ("id", "video", "conversations")

# What older copies add to a dataset's name: MOSI_test_500, mer2023_test1_instruction, smile_test_data,
# and FGMSA_test_instructuin, so spelled.
_OLD_ENDING = re.compile(r"(?:[-_](?:test\d?|instruct[a-z]{0,5}|data|\d+))*", re.IGNORECASE)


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
    """Find a clip in the folders that copies of the benchmark use. A missing one gets its official path."""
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


def write_starter(folder: Path) -> None:
    """Three model-written samples for each dataset, in EmoBench-M's layout, each with a generated clip of its own."""
    from emobench_assets.media.synthetic import write_clip

    starter = json.loads(files(__package__).joinpath("starter.json").read_text(encoding="utf-8"))
    clips = 0
    for name, entry in starter["datasets"].items():
        dataset, records = DATASETS[name], []
        for number, sample in enumerate(entry["samples"]):
            clip = f"videos/{name}/starter-{number}.mp4"
            color = (clips * 67 % 256, clips * 131 % 256, clips * 197 % 256)
            write_clip(
                folder / CLIPS_FOLDER / clips_folder(dataset) / clip, color=color, tone=220.0 + 20 * clips
            )
            clips += 1
            turns = {"human": _starter_prompt(dataset, entry["question"], sample), "gpt": sample["gold"]}
            conversations = [{"from": speaker, "value": value} for speaker, value in turns.items()]
            records.append({"id": str(number), "video": clip, "conversations": conversations})
        write_json(folder / ANNOTATIONS_FOLDER / f"{name}.json", records)
    write_text(folder / "README.txt", STARTER_NOTE + "\n")


def _starter_prompt(dataset: Dataset, question: str, sample: dict[str, Any]) -> str:
    transcript = f'The speaker says: "{sample["says"]}"\n' if "says" in sample else ""
    how = dataset.task.instructions or 'Answer in one sentence that begins "The audience laughed because".'
    return f"{VIDEO_MARKER}\n{transcript}{question} {how}"
