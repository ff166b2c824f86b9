"""Results on their way from one home to another."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from emobench_assets.errors import InputError
from emobench_assets.own_data.definitions import removed_datasets
from emobench_assets.runs.prompt_names import first_texts
from emobench_assets.runs.same_model import require_no_rename
from emobench_assets.runs.same_server import (
    UNKNOWN_SERVER,
    Servers,
    evaluation_of,
    merged_servers,
    server_hash,
)
from emobench_assets.runs.stranded import read_for_tables
from emobench_assets.runs.usage import prices_in, repriced
from emobench_assets.runs.usual_platform import usual_platform
from emobench_assets.settings import Settings, load_settings
from emobench_assets.sharing.data_hashes import DataHash, data_behind
from emobench_assets.sharing.guards import refusing_damage
from emobench_assets.sharing.keys import Call, keyed_names, replies_shown
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.journal import Journal, Place
from emobench_assets.store.journal_entries import (
    MODEL,
    ROLES,
    Entry,
    Line,
    StoredCorrection,
    StoredImport,
    StoredPlan,
    StoredReply,
    of_kind,
)
from emobench_assets.store.open_batches import all_open_batches

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelFacts:
    platform: str | None
    """The one on which it was first asked."""
    rounds: dict[str, datetime]
    open_batches: int
    servers: Servers


@dataclass(frozen=True)
class Results:
    models: Mapping[str, ModelFacts]
    prompts: dict[str, str]
    """The hash of the first text under each prompt's name."""
    data: Sequence[DataHash]
    lines: Mapping[Place, Sequence[Line]]
    shown: Mapping[Place, int]
    """How many of the model's replies the tables of their own home show."""

    def entries(self, place: Place) -> list[Entry]:
        return [line.entry for line in self.lines[place]]

    def changed(self, change: Callable[[Place, list[Entry]], Sequence[Entry]]) -> Self:
        """`change` gives one entry for each that it gets."""
        lines = {
            place: [
                line._replace(entry=e)
                for line, e in zip(own, change(place, self.entries(place)), strict=True)
            ]
            for place, own in self.lines.items()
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


def collect(catalog: Catalog, models: Sequence[str]) -> Results:
    """All that the home holds of these models, but for addresses and the entries about batches."""
    home, journal, settings = catalog.home, Journal(catalog.home), load_settings(catalog.home)
    require_no_rename(journal, *models)
    places = [place for model in models for place in journal.places(model)]
    for subject in sorted({place.subject for place in places} & set(removed_datasets(home))):
        log.warning("The replies to %s are left out, as that dataset has been removed.", subject)
    places = [place for place in places if place.subject not in removed_datasets(home)]
    with refusing_damage():
        for place in places:
            for role in ROLES:
                read_for_tables(home, place, role)
        lines = {place: own for place in places if (own := journal.lines(place))}
    if not lines:
        raise InputError(f"{home.root} holds no results yet.")
    held = {(place.model, place.round) for place in lines}
    entries = {place: [line.entry for line in own] for place, own in lines.items()}
    facts = {
        model: ModelFacts(
            usual_platform(journal, model),
            rounds,
            len(all_open_batches(journal, model)),
            servers_of(
                {place: own for place, own in lines.items() if place.model == model},
                merged_servers(journal, model),
            ),
        )
        for model in models
        if (rounds := {name: began for name, began in journal.rounds(model).items() if (model, name) in held})
    }
    setups = [plan.setup for own in entries.values() for plan in of_kind(own, StoredPlan)]
    used = {setup["prompt"]["name"] for setup in setups if "prompt" in setup}
    return Results(
        facts,
        {name: first for name, first in first_texts(journal).items() if name in used},
        data_behind(catalog, entries),
        lines,
        {place: replies_shown(catalog, place, own) for place, own in entries.items()},
    ).changed(lambda place, own: list(_as_sent(settings, place, own)))


def servers_of(lines: Mapping[Place, Sequence[Line]], merged: Servers) -> Servers:
    """Of one model. A merged reply has no address, and `merged` has what is known of it."""
    found = defaultdict[str, set[str]](set)
    for place, own in lines.items():
        for line in own:
            if isinstance(reply := line.entry, StoredReply) and reply.role == MODEL:
                name = evaluation_of(place, reply)
                servers = (
                    merged.get(name, [UNKNOWN_SERVER]) if line.is_merged else [server_hash(reply.address)]
                )
                found[name].update(servers)
    return {name: sorted(servers) for name, servers in found.items()}


def count_replies(lines: Mapping[Place, Sequence[Line]]) -> str:
    entries = [line.entry for own in lines.values() for line in own]
    replies, imports, corrections = (
        len(of_kind(entries, kind)) for kind in (StoredReply, StoredImport, StoredCorrection)
    )
    if corrections:
        return f"{replies:,} replies, {imports:,} imports and {corrections:,} changes of a reading"
    return f"{replies:,} replies and {imports:,} imports"


def _as_sent(settings: Settings, place: Place, entries: Sequence[Entry]) -> Iterator[Entry]:
    """With the cost that `usage` shows, which a price in emobench.yaml may have corrected."""
    names = keyed_names(place, entries)
    for entry in repriced(place, entries, prices_in(settings.all_entries)):
        # On every plan, since a merge that is stopped may have added only the first.
        if isinstance(entry, StoredPlan) and names[entry.role] != place.model:
            entry = replace(entry, keyed_as=names[entry.role])
        yield replace(entry, address=None) if isinstance(entry, Call) else entry
