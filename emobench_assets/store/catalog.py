"""The data that was added to the home.

Contents are files named by their hash, and one list names the current ones. Replacing that list is the
only step that changes anything, so an addition happens whole or not at all.
"""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from emobench_assets.errors import EmobenchError, InputError
from emobench_assets.files.writing import write_json
from emobench_assets.store.digests import digest, file_digest
from emobench_assets.store.home import Home
from emobench_assets.store.journal import now
from emobench_assets.store.stored_form import from_stored, stored_as, stored_if_set, to_stored
from emobench_assets.store.table import CUSTOM, EDITION, STARTER, Column, Table, integer, text

REMOVED = "removed"
"""The benchmark of a removed dataset's entry. The entry stays, since stored replies still have its name."""
STARTER_ORIGIN = "emobench's model-written starter data"


@dataclass(frozen=True)
class Origin:
    origin: str = stored_as("origin")
    revision: str | None = stored_as("revision", None)
    sha256: str | None = stored_as("sha256", None)


@dataclass(frozen=True, kw_only=True)
class Source(Origin):
    """One dataset, questionnaire or set of situations in one edition."""

    benchmark: str = stored_as("benchmark")
    edition: str = stored_as("edition")
    subject: str = stored_as("subject")
    content: str = stored_as("content")
    """The hash that names the content's file."""
    size: int = stored_as("size")
    added_at: str = stored_as("added_at")
    clips: str | None = stored_as("clips", None)
    """The folder inside the home to which its clips were unpacked."""
    definition: dict[str, Any] | None = stored_if_set("definition")
    """What a dataset of the user's own asks."""

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.benchmark, self.edition, self.subject


class NoDataError(InputError):
    def __init__(self, catalog: "Catalog", what: str, benchmark: str, edition: str) -> None:
        if edition == CUSTOM and not catalog.of(benchmark):
            message = (
                f"The home has no {what}. Download the benchmark with `emobench data add {benchmark}`, or add the"
                " path of your copy to that command."
            )
        else:
            message = (
                f"The home's {edition} edition has no {what}. Add the data with `emobench data add {benchmark} PATH`,"
                " or name another --edition."
            )
        super().__init__(message)


BeforeChange = Callable[["Catalog", "Catalog"], None]
"""Called with the catalog as it is and as it would be, before anything is written. It may raise."""


class Catalog:
    """One state of the data: what another process adds later does not show."""

    def __init__(self, home: Home, before_adding: BeforeChange | None = None) -> None:
        self.home, self._before_adding = home, before_adding
        self.clips_folder = home.root / "data" / "clips"
        self.sources = self._current()
        """In the order that they were added."""
        self._contents: dict[str, Any] = {}

    def of(self, benchmark: str) -> list[Source]:
        return [source for source in self.sources if source.benchmark == benchmark]

    def default_edition(self, benchmark: str) -> str:
        """The edition added last. Starter data is used only when it is asked for."""
        editions = [source.edition for source in self.of(benchmark) if source.edition != STARTER]
        return editions[-1] if editions else CUSTOM

    def find(self, benchmark: str, edition: str, subject: str) -> Source | None:
        return next((s for s in self.sources if s.identity == (benchmark, edition, subject)), None)

    def predecessor(self, benchmark: str, edition: str, subject: str) -> Source | None:
        """The edition's source or, where it has none, the one that a run would use now."""
        source = self.find(benchmark, edition, subject)
        return source or self.find(benchmark, self.default_edition(benchmark), subject)

    def _to_inherit(self, benchmark: str, edition: str) -> list[Source]:
        """The sources of the default edition that `edition` lacks. Only the custom edition inherits."""
        if edition != CUSTOM:
            return []
        used = self.default_edition(benchmark)
        return [
            source
            for source in self.of(benchmark)
            if source.edition == used and not self.find(benchmark, edition, source.subject)
        ]

    def to_append_to(self, benchmark: str, edition: str, subject: str) -> Source | None:
        return (self.predecessor if edition == CUSTOM else self.find)(benchmark, edition, subject)

    def load(self, source: Source) -> Any:
        if source.content not in self._contents:
            path = self._content_path(source.content)
            with self._explained(path):
                content = json.loads(path.read_bytes())
                if digest(content) != source.content:
                    raise ValueError("The content is not the one that its name is the hash of.")
            self._contents[source.content] = content
        return self._contents[source.content]

    def add(
        self,
        benchmark: str,
        edition: str,
        contents: Mapping[str, tuple[object, int]],
        origin: Origin,
        clips: str | None = None,
        inherits: bool = False,
        definition: dict[str, Any] | None = None,
    ) -> list[Source]:
        """Make these subjects' contents current, each with its size, in place of the edition's earlier ones.

        The edition becomes the one that a run uses. If it `inherits`, it lacks nothing that a run had before.
        """
        shared = {
            **vars(origin),
            "benchmark": benchmark,
            "edition": edition,
            "added_at": now(),
            "clips": clips,
            "definition": definition,
        }
        added = [
            Source(subject=subject, content=self._hold(content), size=size, **shared)
            for subject, (content, size) in contents.items()
        ]
        inherited = self._to_inherit(benchmark, edition) if inherits else []
        new = [*(replace(s, edition=edition) for s in inherited if s.subject not in contents), *added]
        identities = {(name, edition, source.subject) for source in new for name in (benchmark, REMOVED)}

        def with_added(before: list[Source]) -> list[Source]:
            return [*(s for s in before if s.identity not in identities), *new]

        self._change_to(with_added, added, self._before_adding)
        return added

    def revise(self, source: Source, content: object, check: BeforeChange | None = None) -> None:
        """Change a source's content and keep its place, unless it was replaced meanwhile."""
        revised = replace(source, content=self._hold(content))
        self._change_to(lambda before: [revised if s == source else s for s in before], [revised], check)

    def remove(self, source: Source) -> None:
        left = Source(
            origin="",
            benchmark=REMOVED,
            edition=source.edition,
            subject=source.subject,
            content="",
            size=0,
            added_at=now(),
        )
        with self.changing():
            self._change(lambda before: [left if s.identity == source.identity else s for s in before])
            if all(other.content != source.content for other in self.sources):
                self._content_path(source.content).unlink(missing_ok=True)

    def copy_to(self, other: Home) -> None:
        """Give a new home the same data, without the clips."""
        copied = Catalog(other)
        copied._content_path("").parent.mkdir(parents=True)
        for name in {source.content for source in self.sources}:
            # A missing content is reported where it is needed.
            with suppress(FileNotFoundError):
                shutil.copyfile(self._content_path(name), copied._content_path(name))
        copied._change(lambda _: self.sources)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Within it, this catalog is up to date and nobody else changes the data."""
        with self.home.lock("catalog"):
            self.sources = self._current()
            yield

    def _hold(self, content: object) -> str:
        name = digest(content)
        self._contents[name] = content
        return name

    def _change_to(
        self, change: Callable[[list[Source]], list[Source]], new: list[Source], check: BeforeChange | None
    ) -> None:
        if check:
            after = copy(self)
            after.sources = change(self.sources)
            check(self, after)
        for name in {source.content for source in new}:
            self._store(name)
        self._change(change)

    def _store(self, name: str) -> None:
        """Write a content to its file. It takes effect once a Source names it."""
        write_json(self._content_path(name), self._contents.pop(name))

    def _change(self, change: Callable[[list[Source]], list[Source]]) -> None:
        with self.changing():
            self.sources = change(self.sources)
            write_json(self.home.catalog, [to_stored(source) for source in self.sources])

    def _current(self) -> list[Source]:
        if not self.home.catalog.exists():
            return []
        with self._explained(self.home.catalog):
            listed = json.loads(self.home.catalog.read_bytes())
            if not isinstance(listed, list):
                raise TypeError("The catalog is no list.")
            return [from_stored(Source, fields) for fields in listed]

    @contextmanager
    def _explained(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, FileNotFoundError):
            raise EmobenchError(
                f"{path} is missing or damaged. Restore it from your backup. Or move {self.home.catalog.parent} aside"
                " and add the same data again with `emobench data add`; no reply is bought twice."
            ) from None

    def _content_path(self, name: str) -> Path:
        return self.home.root / "data" / "contents" / f"{name}.json"


class DraftCatalog(Catalog):
    """For dry runs: keeps its changes in memory and its clips in a scratch folder."""

    def __init__(self, home: Home, scratch: Path) -> None:
        super().__init__(home)
        self.clips_folder = scratch

    @contextmanager
    def changing(self) -> Iterator[None]:
        yield

    def _store(self, name: str) -> None:
        pass

    def _change(self, change: Callable[[list[Source]], list[Source]]) -> None:
        self.sources = change(self.sources)


def refuse_to_overwrite_data(home: Home, output: Path) -> None:
    """The home keeps the samples, but not the file as the user wrote it, which may be their only copy."""
    if not output.is_file():
        return
    sources = Catalog(home).sources
    content = file_digest(output) if any(source.sha256 for source in sources) else ""
    for source in sources:
        is_same = source.sha256 == content
        with suppress(OSError):  # The origin may be gone, or no path.
            is_same |= Path(source.origin).is_absolute() and output.samefile(source.origin)
        if is_same:
            raise InputError(
                f"{output} is the file that {source.subject} was added from, so it was not overwritten. Choose"
                " another name."
            )


SOURCES = Table(
    "sources",
    "Where each dataset, questionnaire and set of situations came from.",
    (
        text("benchmark", "emobench-m, emotionbench, emobench-acl, eq-bench, emotion-wheels, or own."),
        EDITION,
        text("subject", "A dataset, a questionnaire, 'situations' or 'emotion-wheels'."),
        integer("size", "Its samples, items, situations or words."),
        text("origin", "The folder, zip or address that it was added from."),
        text("revision", "The revision that was downloaded."),
        text("sha256", "The hash of the downloaded file."),
        Column("added_at", "TIMESTAMP", "When it was added, in UTC."),
    ),
)


def list_sources(catalog: Catalog) -> pl.DataFrame:
    return SOURCES.frame(
        {name: getattr(source, name) for name in SOURCES.names}
        | {"added_at": datetime.fromisoformat(source.added_at).replace(tzinfo=None)}
        for source in catalog.sources
        if source.benchmark != REMOVED
    )
