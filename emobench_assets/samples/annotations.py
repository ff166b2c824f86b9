"""A dataset's samples as the home keeps them, and the `annotations` table."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from emobench_assets.samples.schema import ANNOTATIONS
from emobench_assets.store.catalog import Catalog, Source
from emobench_assets.store.digests import digest, file_digest
from emobench_assets.store.home import Home
from emobench_assets.store.stored_form import from_stored, stored_as, to_stored
from emobench_assets.store.table import STARTER, STARTER_NOTE

BENCHMARK = "emobench-m"
"""The name under which the catalog keeps labelled samples."""


@dataclass(frozen=True)
class StoredSample:
    sample_id: str = stored_as("sample_id")
    prompt: str = stored_as("prompt")
    clip: str = stored_as("clip")
    expected: str = stored_as("expected")
    path: str = stored_as("path")
    """Relative to the home where the clip lies inside it, so that the home can move."""
    clip_hash: str | None = stored_as("clip_hash", None)
    """Kept when the clip goes missing: the replies that were bought with it still stand."""
    clip_stat: str | None = stored_as("clip_stat", None)

    def with_clip_hash(self, home: Home) -> Self:
        path = home.root / self.path
        try:
            found = path.stat()
            stat = f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}"
            if stat == self.clip_stat or not path.is_file():
                return self
            return replace(self, clip_hash=file_digest(path), clip_stat=stat)
        except OSError:
            return self


def samples_of(catalog: Catalog, edition: str, dataset: str) -> list[StoredSample]:
    source = catalog.find(BENCHMARK, edition, dataset)
    return [from_stored(StoredSample, fields) for fields in catalog.load(source)] if source else []


def notice_changed_clips(catalog: Catalog, edition: str, dataset: str) -> list[StoredSample]:
    """Hash again the clips that have appeared or changed since they were last seen."""
    source, before = catalog.find(BENCHMARK, edition, dataset), samples_of(catalog, edition, dataset)
    after = [sample.with_clip_hash(catalog.home) for sample in before]
    if source and after != before:
        catalog.revise(source, [to_stored(sample) for sample in after])
    return after


def list_annotations(catalog: Catalog, sources: Iterable[Source]) -> pl.DataFrame:
    return ANNOTATIONS.frame(
        {
            **{
                name: getattr(sample, name)
                for name in ("sample_id", "prompt", "clip", "expected", "clip_hash")
            },
            "dataset": source.subject,
            "edition": source.edition,
            "content_hash": digest(sample.prompt, sample.clip, sample.expected, sample.clip_hash),
            "note": STARTER_NOTE if source.edition == STARTER else None,
        }
        for source in sources
        for sample in samples_of(catalog, source.edition, source.subject)
    )
