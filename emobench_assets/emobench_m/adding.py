"""Bringing EmoBench-M's files into the home. Everything is read and checked before anything changes."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from emobench_assets.emobench_m.layout import read_benchmark
from emobench_assets.files.archives import is_zip, unpacked
from emobench_assets.samples.annotations import (
    appended,
    located,
    sample_sources,
    samples_of,
    with_transcripts,
)
from emobench_assets.samples.datasets import EMOBENCH_M
from emobench_assets.store.catalog import STARTER_ORIGIN, Catalog, Origin, Source
from emobench_assets.store.stored_form import to_stored
from emobench_assets.store.table import STARTER


def add_emobench_m(
    catalog: Catalog, path: Path, edition: str, origin: Origin, append: bool = False
) -> list[Source]:
    """A folder's clips stay where they are; a zip's are unpacked into the home."""
    if not is_zip(path):
        return _add(catalog, path, edition, origin, append=append)
    with _clips_folder(catalog) as folder, unpacked(path, folder):
        return _add(catalog, folder, edition, origin, folder, append)


def add_starter_samples(catalog: Catalog) -> None:
    if not any(source.edition == STARTER for source in catalog.of(EMOBENCH_M)):
        from emobench_assets.emobench_m.starter import write_starter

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
    """A new folder for clips, which stays only if a source comes to name it."""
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
