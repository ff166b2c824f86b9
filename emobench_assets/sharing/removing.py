"""Deleting a model, a round or a variant. A variant's replies stay if another variant shows them too."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from emobench_assets.errors import InputError, require_name
from emobench_assets.runs.notes import USUAL_PLATFORM, forget, keep_usual_platform
from emobench_assets.runs.same_model import require_no_rename
from emobench_assets.sharing.guards import (
    Unfinished,
    refusing_damage,
    require_idle,
    require_no_batch,
    require_no_copies,
)
from emobench_assets.sharing.keys import keyed_names, shown_keys
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.journal import Journal, JournalFolder
from emobench_assets.store.journal_entries import (
    BATCH,
    MODEL,
    OF_RESULTS,
    Call,
    Entry,
    StoredImport,
    StoredPlan,
    StoredReply,
    is_probe,
    of_kind,
    of_role,
    plans,
)
from emobench_assets.study.variants import IMPORTED, find_variant, keyed_settings, without_variation
from emobench_assets.workspace import Workspace

log = logging.getLogger(__name__)


class Target(NamedTuple):
    """What to remove: a model, or only one of its rounds or variants."""

    model: str
    round: str | None = None
    variant: str | None = None
    typed: str | None = None
    """The part of the variant's name that the user gave for it."""

    def __str__(self) -> str:
        where = self.model if self.round is None else f"round {self.round} of {self.model}"
        return where if self.variant is None else f'variant "{self.variant}" of {where}'

    def places(self, journal: Journal) -> list[JournalFolder]:
        return [place for place in journal.places(self.model) if self.round in (None, place.round)]

    def is_in(self, journal: Journal) -> bool:
        if self.variant is None:
            return self.model in journal.models() and self.round in (None, *journal.rounds(self.model))
        return self.variant in self.variants(journal)

    def variants(self, journal: Journal, role: str | None = None) -> list[str]:
        """All that the model has, in the round if one is named. Without a role, its reviewers' too."""
        lines = (line for place in self.places(journal) for line in journal.lines(place))
        entries = (line.entry for line in lines if role in (None, line.entry.role))
        return list(dict.fromkeys(filter(None, map(_variant, entries))))


def find_target(workspace: Workspace, typed: Target) -> Target:
    """With the whole name of a variant that the user gave by a part."""
    if typed.variant is None:
        return typed
    try:
        variant = _whole_variant(workspace.journal, typed, typed.variant)
    except InputError:
        if _unfinished(workspace, typed).noted() is None:
            raise
        return typed
    return typed._replace(variant=variant, typed=typed.variant)


def _whole_variant(journal: Journal, target: Target, word: str) -> str:
    _require_round(journal, target)
    if word in target.variants(journal):
        return word
    # A judge's or reader's replies go only by its whole name.
    complaint = f'{target._replace(variant=None)} has no variant "{word}".'
    return find_variant(word, target.variants(journal, MODEL), complaint)


def _unfinished(workspace: Workspace, target: Target) -> Unfinished:
    return Unfinished(workspace.home, ("remove", target.model, target.round, target.typed or target.variant))


def _require_round(journal: Journal, target: Target) -> None:
    model = target.model
    require_name(model, journal.models(), f'The home has no results of "{model}".')
    if target.round is not None:
        require_name(target.round, journal.rounds(model), f'{model} has no round "{target.round}".')


def remove(workspace: Workspace, target: Target, confirm: Callable[[Sequence[Entry]], None]) -> Unfinished:
    """Delete the target from the journal. `confirm` is shown what would go, and raises without a yes.

    After a kill, the same call removes the rest. The caller ends the returned note, which lists the subjects,
    once it has updated the tables.
    """
    journal = workspace.journal
    require_no_rename(journal, target.model)
    unfinished = _unfinished(workspace, target)
    if unfinished.noted() is None or target.is_in(journal):
        places, deleted = _preview(workspace, target)
        confirm(deleted)
        with journal.lock(*places):
            require_no_batch(journal, places)
            # The plans that go may be all that a lost note could be made from.
            keep_usual_platform(journal, target.model)
            unfinished.begin(*{*(unfinished.noted() or ()), *(place.subject for place in places)})
            if target.variant is None:
                journal.remove(target.model, target.round)
            else:
                _remove_variant(workspace.with_current_data(), places, target)
    journal.finish_removing()
    if not any(journal.was_asked(target.model, round_) for round_ in journal.rounds(target.model)):
        journal.delete_note(target.model, USUAL_PLATFORM)
    return unfinished


def _preview(workspace: Workspace, target: Target) -> tuple[list[JournalFolder], list[Entry]]:
    """The places that would change, and the entries that would be deleted."""
    journal = workspace.journal
    _require_round(journal, target)
    require_idle(journal, places := target.places(journal))
    if target.variant is None:
        return places, [line.entry for place in places for line in journal.lines(place)]
    removals = _plan_removal(workspace, places, target)
    if probes := sorted({name for removal in removals for name in removal.variants} - {target.variant}):
        log.info("The setups that --robustness added to it go with it: %s.", "; ".join(probes))
    if kept := sum(len(of_kind(removal.inherited, StoredReply)) for removal in removals):
        log.info("%d of its replies stay, with their cost, under another variant that has them too.", kept)
    return [removal.place for removal in removals], [e for removal in removals for e in removal.deleted]


@dataclass(frozen=True)
class _Removal:
    """What removing a variant does to one place's entries."""

    place: JournalFolder
    entries: Sequence[Entry]
    variants: set[str]
    """The variant, and the setups that only --robustness has added to it."""
    heirs: dict[str, StoredPlan]
    """For each key that stays, the plan of a remaining variant that shows it."""
    unneeded: set[str]
    """The keys of judge's and reader's questions that were only about these variants' replies."""

    def change(self, entry: Entry) -> Entry | None:
        if isinstance(entry, Call):
            if entry.variant not in self.variants:
                return None if entry.role != MODEL and entry.key in self.unneeded else entry
            heir = self.heirs.get(entry.key)
            return heir and replace(entry, variant=heir.variant, edition=heir.edition)
        return None if _variant(entry) in self.variants else entry

    @property
    def deleted(self) -> list[Entry]:
        return list(self.entries) if self.takes_all else [e for e in self.entries if not self.change(e)]

    @property
    def inherited(self) -> list[Call]:
        calls = (e for e in self.entries if isinstance(e, Call) and e.variant in self.variants)
        return [call for call in calls if call.key in self.heirs]

    @property
    def takes_all(self) -> bool:
        """Whether the whole place goes. A judge's or reader's entries go with the last of the model's."""
        return not any(map(self.change, of_role(self.entries, MODEL) or self.entries))


def _plan_removal(workspace: Workspace, places: Sequence[JournalFolder], target: Target) -> list[_Removal]:
    journal, catalog, variant = workspace.journal, workspace.catalog, target.variant
    assert variant is not None
    require_no_copies(journal, target.model)
    with refusing_damage():
        held = {
            place: [line.entry for line in journal.lines(place, (*OF_RESULTS, BATCH))] for place in places
        }
    held = {place: [e for e in entries if e.role != BATCH] for place, entries in held.items()}
    names = {place: dict.fromkeys(filter(None, map(_variant, entries))) for place, entries in held.items()}
    known = [name for of_place in names.values() for name in of_place]
    require_name(variant, known, f'{target._replace(variant=None)} has no variant "{variant}".')
    return [_removal(catalog, place, held[place], variant) for place in places if variant in names[place]]


def _remove_variant(workspace: Workspace, places: Sequence[JournalFolder], target: Target) -> None:
    """Each place changes in one step. Needs the places' locks."""
    journal, removals = workspace.journal, _plan_removal(workspace, places, target)
    _forget_settings(journal, target.model, removals)
    for removal in removals:
        if removal.takes_all:
            journal.remove(*removal.place)
        else:
            _rewrite(journal, removal)


def _variant(entry: Entry) -> str | None:
    if isinstance(entry, StoredImport):
        return IMPORTED
    return entry.variant if isinstance(entry, StoredPlan | Call) else None


def _removal(catalog: Catalog, place: JournalFolder, entries: Sequence[Entry], variant: str) -> _Removal:
    every = of_kind(entries, StoredPlan)
    setups = [plan.setup for plan in every if plan.variant == variant]
    variants = {variant} | {
        name
        for name, _ in plans(entries)
        if is_probe(runs := [plan for plan in every if plan.variant == name])
        and without_variation(runs[-1].setup) in setups
    }
    names = keyed_names(place, entries)
    # Every call stays in for now, since the other variants may show it.
    rest = [
        replace(entry, keyed_as=names[entry.role]) if isinstance(entry, StoredPlan) else entry
        for entry in entries
        if isinstance(entry, Call) or _variant(entry) not in variants
    ]
    before, after = shown_keys(catalog, place, entries), shown_keys(catalog, place, rest)
    # Without the data of a reply there is no telling who would show it, so it stays if another variant could.
    alike = {
        (run.variant, run.edition): other
        for run in every
        for other in of_kind(of_role(rest, run.role), StoredPlan)
        if (keyed_settings(other.setup), other.edition) == (keyed_settings(run.setup), run.edition)
    }
    unknown = (e for e in entries if isinstance(e, Call) and e.key not in before)
    heirs = {c.key: heir for c in unknown if (heir := alike.get((c.variant, c.edition)))} | after
    return _Removal(place, entries, variants, heirs, before.keys() - after.keys())


def _rewrite(journal: Journal, removal: _Removal) -> None:
    names, inherited = keyed_names(removal.place, removal.entries), removal.inherited

    def change(entry: Entry) -> Entry | None:
        new = removal.change(entry)
        if not isinstance(new, StoredPlan):
            return new
        # The plans that go may be the only ones with the model's earlier name, or with a reply's situation.
        if names[new.role] != removal.place.model:
            new = replace(new, keyed_as=names[new.role])
        if new.repeats is not None:
            items = (call.item for call in inherited if removal.heirs[call.key].variant == new.variant)
            new = replace(new, repeats=dict.fromkeys(items, 0) | new.repeats)
        return new

    journal.rewrite(removal.place, change)


def _forget_settings(journal: Journal, model: str, removals: Sequence[_Removal]) -> None:
    doomed = {removal.place: removal.variants for removal in removals}
    runs = [
        (place.subject, line.entry, line.entry.variant in doomed.get(place, ()))
        for place, line in sorted(
            ((place, line) for place in journal.places(model) for line in journal.lines(place, [MODEL])),
            key=lambda found: found[1].at,
        )
        if isinstance(line.entry, StoredPlan) and not line.entry.robustness and not line.is_merged
    ]
    goes_last = {subject: goes for subject, _, goes in runs}
    instead = next((plan for _, plan, goes in reversed(runs) if not goes), None)
    forget(journal, model, [subject for subject, goes in goes_last.items() if goes], instead)
