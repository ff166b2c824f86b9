"""Bringing EmoBench-M's files into the home. Everything is read and checked before anything changes."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from emobench_assets.emobench_m.layout import read_benchmark
from emobench_assets.files.archives import is_zip, unpacked
from emobench_assets.samples.annotations import BENCHMARK, StoredSample, samples_of
from emobench_assets.store.catalog import STARTER_ORIGIN, Catalog, Origin, Source
from emobench_assets.store.home import Home
from emobench_assets.store.stored_form import to_stored
from emobench_assets.store.table import STARTER


def add_emobench_m(catalog: Catalog, path: Path, edition: str, origin: Origin) -> list[Source]:
    """A folder's clips stay where they are; a zip's are unpacked into the home."""
    if not is_zip(path):
        return _add(catalog, path, edition, origin)
    with _own_folder(catalog) as folder, unpacked(path, folder):
        return _add(catalog, folder, edition, origin, clips=folder)


def add_starter_samples(catalog: Catalog) -> None:
    if not any(source.edition == STARTER for source in catalog.of(BENCHMARK)):
        from emobench_assets.emobench_m.starter import write_starter

        with _own_folder(catalog) as folder:
            write_starter(folder)
            _add(catalog, folder, STARTER, Origin(STARTER_ORIGIN), clips=folder)


def _add(
    catalog: Catalog, path: Path, edition: str, origin: Origin, clips: Path | None = None
) -> list[Source]:
    home, contents = catalog.home, {}
    for dataset, found in read_benchmark(path).items():
        samples = [
            StoredSample(s.sample_id, s.prompt, s.clip, s.expected, _from_home(home, s.path)) for s in found
        ]
        contents[dataset] = [to_stored(sample.with_clip_hash(home)) for sample in samples], len(samples)
    earlier = {source.clips for source in catalog.sources if source.clips}
    added = catalog.add(BENCHMARK, edition, contents, origin, _from_home(home, clips) if clips else None)
    for folder in earlier - {source.clips for source in catalog.sources}:
        _drop_unless_used(catalog, home.root / folder)
    return added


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
