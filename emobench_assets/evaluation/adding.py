"""Bringing a benchmark's data into the home. Everything is read and checked before anything changes."""

from __future__ import annotations

import shutil
import uuid
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from emobench_assets.emobench_m.annotations import read_benchmark
from emobench_assets.emobench_m.datasets import DATASETS
from emobench_assets.emotionbench.formats import layout
from emobench_assets.emotionbench.questionnaires import Questionnaire
from emobench_assets.emotionbench.situations import Situation, starter_situations
from emobench_assets.errors import InputError
from emobench_assets.evaluation.data import EMOBENCH_M, EMOTIONBENCH, SITUATIONS, STARTER, Data, StoredSample
from emobench_assets.files.archives import unpack
from emobench_assets.settings import check_name
from emobench_assets.store.catalog import Catalog, Source
from emobench_assets.store.digests import file_digest
from emobench_assets.store.home import Home
from emobench_assets.store.journal import now

STARTER_ORIGIN = "emobench's model-written starter data"


@dataclass(frozen=True)
class Origin:
    origin: str
    revision: str | None = None
    sha256: str | None = None


def add_emobench_m(home: Home, path: Path, edition: str, origin: Origin) -> list[Source]:
    """A folder's clips stay where they are; a zip's are unpacked into the home."""
    if not _is_zip(path):
        return _add_datasets(home, path, edition, origin)
    with _unpacked(home, path) as folder:
        return _add_datasets(home, folder, edition, origin, clips=folder)


def add_emotionbench(
    home: Home, path: Path, edition: str, origin: Origin, all_situations: bool = False
) -> list[Source]:
    if _is_zip(path):
        with _unpacked(home, path) as folder:
            questionnaires, situations = layout.read_benchmark(folder, all_situations)
    else:
        questionnaires, situations = layout.read_benchmark(path, all_situations)
    return _add_questionnaires(home, questionnaires, situations, edition, origin)


def add_starter(home: Home) -> None:
    """Add the starter edition of each benchmark that lacks one."""
    from emobench_assets.emobench_m.starter import write_starter

    with home.lock("starter"):
        data = Data(home)
        if not data.datasets(STARTER):
            with _own_folder(home) as folder:
                write_starter(folder)
                _add_datasets(home, folder, STARTER, Origin(STARTER_ORIGIN), clips=folder)
        if not data.situations(STARTER):
            _add_questionnaires(home, [], starter_situations(), STARTER, Origin(STARTER_ORIGIN))


def notice_changed_clips(home: Home, edition: str, datasets: Iterable[str]) -> None:
    """Hash again the clips that have appeared or changed since they were last seen."""
    data = Data(home)
    for dataset in datasets:
        source = data.catalog.find(EMOBENCH_M, edition, dataset)
        before = data.samples(edition, dataset)
        after = [_with_clip_hash(home, sample) for sample in before]
        if source and after != before:
            data.catalog.revise(source, [asdict(sample) for sample in after])


def _is_zip(path: Path) -> bool:
    if not path.exists():
        raise InputError(f"{path} does not exist. Give the benchmark's folder or zip.")
    return path.is_file() and (path.suffix.lower() == ".zip" or zipfile.is_zipfile(path))


def _add_datasets(
    home: Home, path: Path, edition: str, origin: Origin, clips: Path | None = None
) -> list[Source]:
    found = read_benchmark(path)
    contents = {}
    for dataset in (name for name in DATASETS if name in found):
        stored = [
            StoredSample(s.sample_id, s.prompt, s.clip, s.expected, _from_home(home, s.path))
            for s in found[dataset]
        ]
        contents[dataset] = ([asdict(_with_clip_hash(home, sample)) for sample in stored], len(stored))
    return _add(home, EMOBENCH_M, edition, contents, origin, _from_home(home, clips) if clips else None)


def _add_questionnaires(
    home: Home,
    questionnaires: Sequence[Questionnaire],
    situations: Sequence[Situation],
    edition: str,
    origin: Origin,
) -> list[Source]:
    known = {name.lower(): name for name in Data(home).questionnaire_names()}
    taken = {name.lower() for name in (*DATASETS, SITUATIONS, "judge")}
    contents: dict[str, tuple[Any, int]] = {}
    for questionnaire in questionnaires:
        name = check_name(questionnaire.name, "questionnaire")
        if name.lower() in taken:
            raise InputError(f'{origin.origin}: the name "{name}" is taken. Rename that questionnaire.')
        contents[known.get(name.lower(), name)] = (questionnaire.to_json(), len(questionnaire.items))
    if situations:
        contents[SITUATIONS] = ([asdict(situation) for situation in situations], len(situations))
    return _add(home, EMOTIONBENCH, edition, contents, origin)


def _add(
    home: Home,
    benchmark: str,
    edition: str,
    contents: dict[str, tuple[Any, int]],
    origin: Origin,
    clips: str | None = None,
) -> list[Source]:
    catalog = Catalog(home)
    sources = [
        Source(
            benchmark,
            edition,
            subject,
            catalog.store(content),
            size,
            added_at=now(),
            clips=clips,
            **asdict(origin),
        )
        for subject, (content, size) in contents.items()
    ]
    for replaced in catalog.add(sources):
        if replaced.clips:
            _drop_unless_used(home, home.root / replaced.clips)
    return sources


@contextmanager
def _own_folder(home: Home) -> Iterator[Path]:
    """A new folder in the home, which stays only if a source comes to name it."""
    folder = Catalog(home).folder / "clips" / uuid.uuid4().hex[:12]
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        _drop_unless_used(home, folder)


@contextmanager
def _unpacked(home: Home, archive: Path) -> Iterator[Path]:
    with _own_folder(home) as folder:
        unpack(archive, folder)
        try:
            yield folder
        except InputError as error:
            raise InputError(str(error).replace(str(folder), str(archive))) from None


def _drop_unless_used(home: Home, folder: Path) -> None:
    data, name = Data(home), _from_home(home, folder)
    # A user may have added the unpacked folder again by its path, so the samples decide, not the sources.
    paths = (
        s.path for source in data.sources(EMOBENCH_M) for s in data.samples(source.edition, source.subject)
    )
    if not any(Path(path).is_relative_to(name) for path in paths):
        shutil.rmtree(folder, ignore_errors=True)


def _from_home(home: Home, path: Path) -> str:
    return str(path.relative_to(home.root) if path.is_relative_to(home.root) else path)


def _with_clip_hash(home: Home, sample: StoredSample) -> StoredSample:
    path = home.root / sample.path
    try:
        found = path.stat()
        stat = f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}"
        if stat == sample.clip_stat or not path.is_file():
            return sample
        return replace(sample, clip_hash=file_digest(path), clip_stat=stat)
    except OSError:
        return sample
