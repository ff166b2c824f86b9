"""Bringing EmoBench-M's files into the home. Everything is read and checked before anything changes."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from emobench_assets.emobench_m.layout import read_benchmark
from emobench_assets.errors import InputError
from emobench_assets.files.archives import is_zip, unpacked
from emobench_assets.files.text import quoted
from emobench_assets.samples.annotations import BENCHMARK, StoredSample, samples_of
from emobench_assets.store.catalog import STARTER_ORIGIN, Catalog, Origin, Source
from emobench_assets.store.home import Home
from emobench_assets.store.stored_form import to_stored
from emobench_assets.store.table import STARTER


def add_emobench_m(
    catalog: Catalog, path: Path, edition: str, origin: Origin, append: bool = False
) -> list[Source]:
    """A folder's clips stay where they are; a zip's are unpacked into the home."""
    if not is_zip(path):
        return _add(catalog, path, edition, origin, append=append)
    with _own_folder(catalog) as folder, unpacked(path, folder):
        return _add(catalog, folder, edition, origin, folder, append)


def add_starter_samples(catalog: Catalog) -> None:
    if not any(source.edition == STARTER for source in catalog.of(BENCHMARK)):
        from emobench_assets.emobench_m.starter import write_starter

        with _own_folder(catalog) as folder:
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
        source = None if edition == STARTER else catalog.predecessor(BENCHMARK, edition, dataset)
        earlier = samples_of(catalog, source.edition, dataset) if source else []
        given = (
            StoredSample(s.sample_id, s.prompt, s.clip, s.expected, _from_home(home, s.path)) for s in found
        )
        samples = _with_known_clips([sample.with_clip_hash(home) for sample in given], earlier)
        if append and catalog.to_append_to(BENCHMARK, edition, dataset):
            samples = _appended(earlier, samples, f"{origin.origin}: {dataset}")
        contents[dataset] = list(map(to_stored, samples)), len(samples)
        folders.update(
            p for s in earlier for p in (home.root / s.path).parents if p.parent == catalog.clips_folder
        )
    folders.update(home.root / source.clips for source in catalog.sources if source.clips)
    added = catalog.add(
        BENCHMARK, edition, contents, origin, _from_home(home, clips) if clips else None, append
    )
    for folder in folders - {home.root / source.clips for source in catalog.sources if source.clips}:
        _drop_unless_used(catalog, folder)
    return added


def _with_known_clips(samples: list[StoredSample], earlier: list[StoredSample]) -> list[StoredSample]:
    """An annotation file that comes alone keeps the clips that the home knows by the same names."""
    known = {sample.clip: sample for sample in earlier if sample.clip_hash}
    return [
        replace(new, path=old.path, clip_hash=old.clip_hash, clip_stat=old.clip_stat)
        if new.clip_hash is None and (old := known.get(new.clip))
        else new
        for new in samples
    ]


def _appended(earlier: list[StoredSample], samples: list[StoredSample], place: str) -> list[StoredSample]:
    by_id = {sample.sample_id: sample for sample in earlier}
    for new in samples:
        old = by_id.get(new.sample_id, new)
        if (old.prompt, old.clip, old.expected) != (new.prompt, new.clip, new.expected):
            raise InputError(
                f"{place} already has another sample with the id {quoted(new.sample_id)}. Give the new samples"
                " ids of their own, or leave --append out to replace the dataset."
            )
        by_id[new.sample_id] = new
    return list(by_id.values())


@contextmanager
def _own_folder(catalog: Catalog) -> Iterator[Path]:
    """A new folder for clips, which stays only if a source comes to name it."""
    folder = catalog.clips_folder / uuid.uuid4().hex[:12]
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        _drop_unless_used(catalog, folder)


def _drop_unless_used(catalog: Catalog, folder: Path) -> None:
    name = _from_home(catalog.home, folder)
    # A user may have added the unpacked folder again by its path, so the samples decide, not the sources.
    samples = (
        s for source in catalog.of(BENCHMARK) for s in samples_of(catalog, source.edition, source.subject)
    )
    if not any(Path(sample.path).is_relative_to(name) for sample in samples):
        shutil.rmtree(folder, ignore_errors=True)


def _from_home(home: Home, path: Path) -> str:
    return str(path.relative_to(home.root) if path.is_relative_to(home.root) else path)
