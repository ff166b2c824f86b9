"""Results on their way from one home to another: journal lines, and the facts needed to check them."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from emobench_assets.datasets.user.definitions import removed_datasets
from emobench_assets.errors import InputError
from emobench_assets.results.usage import prices_in, repriced
from emobench_assets.runs.notes import first_texts, usual_platform
from emobench_assets.runs.same_model import (
    UNKNOWN_SERVER,
    Servers,
    evaluation_of,
    merged_servers,
    require_no_rename,
    server_hash,
)
from emobench_assets.settings import Settings
from emobench_assets.sharing.data_hashes import DataHash, data_behind
from emobench_assets.sharing.guards import refusing_damage, require_sound
from emobench_assets.sharing.keys import keyed_names, replies_shown
from emobench_assets.store.journal import JournalFolder
from emobench_assets.store.journal_entries import (
    MODEL,
    Call,
    Entry,
    Line,
    StoredCorrection,
    StoredImport,
    StoredPlan,
    StoredReply,
    of_kind,
)
from emobench_assets.store.open_batches import all_open_batches
from emobench_assets.workspace import Workspace

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelFacts:
    platform: str | None
    """The one on which it was first asked."""
    rounds: dict[str, datetime]
    open_batches: int
    servers: Servers


@dataclass(frozen=True)
class Bundle:
    models: Mapping[str, ModelFacts]
    prompts: dict[str, str]
    """The hash of the first text under each prompt's name."""
    data: Sequence[DataHash]
    lines: Mapping[JournalFolder, Sequence[Line]]
    shown: Mapping[JournalFolder, int]
    """How many of the model's replies the tables showed in the home that they came from."""

    def entries(self, place: JournalFolder) -> list[Entry]:
        return [line.entry for line in self.lines[place]]

    def changed(self, change: Callable[[JournalFolder, list[Entry]], Sequence[Entry]]) -> Self:
        """A copy with each place's entries passed through `change`, which returns one entry for each."""
        lines = {
            place: [
                line._replace(entry=e)
                for line, e in zip(of_place, change(place, self.entries(place)), strict=True)
            ]
            for place, of_place in self.lines.items()
        }
        return replace(self, lines=lines)

    @property
    def plans(self) -> list[StoredPlan]:
        return [plan for place in self.lines for plan in of_kind(self.entries(place), StoredPlan)]

    def warn_of_batches(self) -> None:
        for name, model in self.models.items():
            if model.open_batches:
                log.warning(
                    "%s has %d open batches, whose replies are not included. Collect them in the home that sent"
                    " them, and pack or merge again.",
                    *(name, model.open_batches),
                )


def collect(workspace: Workspace, models: Sequence[str]) -> Bundle:
    """All that the home holds of these models, without addresses and the entries about batches."""
    home, journal, catalog = workspace.home, workspace.journal, workspace.catalog
    require_no_rename(journal, *models)
    places = [place for model in models for place in journal.places(model)]
    for subject in sorted({place.subject for place in places} & set(removed_datasets(home))):
        log.warning("The replies to %s are left out, as that dataset has been removed.", subject)
    places = [place for place in places if place.subject not in removed_datasets(home)]
    require_sound(home, places)
    with refusing_damage():
        lines = {place: found for place in places if (found := journal.lines(place))}
    if not lines:
        raise InputError(f"{home.root} holds no results yet.")
    held = {(place.model, place.round) for place in lines}
    entries = {place: [line.entry for line in of_place] for place, of_place in lines.items()}
    facts = {
        model: ModelFacts(
            usual_platform(journal, model),
            rounds,
            len(all_open_batches(journal, model)),
            servers_of(
                {place: of_place for place, of_place in lines.items() if place.model == model},
                merged_servers(journal, model),
            ),
        )
        for model in models
        if (rounds := {name: began for name, began in journal.rounds(model).items() if (model, name) in held})
    }
    setups = [plan.setup for of_place in entries.values() for plan in of_kind(of_place, StoredPlan)]
    used = {setup["prompt"]["name"] for setup in setups if "prompt" in setup}
    return Bundle(
        facts,
        {name: first for name, first in first_texts(journal).items() if name in used},
        data_behind(catalog, entries),
        lines,
        {place: replies_shown(catalog, place, of_place) for place, of_place in entries.items()},
    ).changed(lambda place, of_place: list(_for_sharing(workspace.settings, place, of_place)))


def servers_of(lines: Mapping[JournalFolder, Sequence[Line]], merged: Servers) -> Servers:
    """The hashes of the servers behind each of one model's evaluations. `merged` has them for merged replies."""
    found = defaultdict[str, set[str]](set)
    for place, of_place in lines.items():
        for line in of_place:
            if isinstance(reply := line.entry, StoredReply) and reply.role == MODEL:
                name = evaluation_of(place, reply)
                servers = (
                    merged.get(name, [UNKNOWN_SERVER]) if line.is_merged else [server_hash(reply.address)]
                )
                found[name].update(servers)
    return {name: sorted(servers) for name, servers in found.items()}


def count_replies(lines: Mapping[JournalFolder, Sequence[Line]]) -> str:
    entries = [line.entry for of_place in lines.values() for line in of_place]
    replies, imports, corrections = (
        len(of_kind(entries, kind)) for kind in (StoredReply, StoredImport, StoredCorrection)
    )
    if corrections:
        return f"{replies:,} replies, {imports:,} imports and {corrections:,} changes of a reading"
    return f"{replies:,} replies and {imports:,} imports"


def _for_sharing(settings: Settings, place: JournalFolder, entries: Sequence[Entry]) -> Iterator[Entry]:
    """The entries without addresses, and with the costs that `usage` shows after any price in emobench.yaml."""
    names = keyed_names(place, entries)
    for entry in repriced(place, entries, prices_in(settings.all_entries)):
        # On every plan, since a merge that is stopped may have added only the first.
        if isinstance(entry, StoredPlan) and names[entry.role] != place.model:
            entry = replace(entry, keyed_as=names[entry.role])
        yield replace(entry, address=None) if isinstance(entry, Call) else entry


def new_lines(lines: Iterable[Line], held: Iterable[Line]) -> list[Line]:
    """Those of `lines` that `held` lacks."""
    found = {_identity(line): line for line in lines}
    for line in held:
        found.pop(_identity(line), None)
    return list(found.values())


def _identity(line: Line) -> tuple[object, ...]:
    """What identifies a line even after packing or the removal of a variant. `at` is exact to the microsecond."""
    entry = line.entry
    if isinstance(entry, Call):
        return type(entry), line.at, entry.run, entry.key
    return type(entry), line.at, entry.edition, isinstance(entry, StoredPlan) and entry.variant
