"""Taking one variant out of a model's journal, and leaving every other variant's figures as they are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from emobench_assets.errors import require_name
from emobench_assets.runs.last_settings import forget
from emobench_assets.runs.usual_platform import USUAL_PLATFORM
from emobench_assets.sharing.guards import refusing_damage, require_no_batch, require_no_copies
from emobench_assets.sharing.keys import Call, keyed_names, of_role, shown_keys
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.journal import Journal, Place
from emobench_assets.store.journal_entries import (
    BATCH,
    MODEL,
    OF_RESULTS,
    Entry,
    StoredImport,
    StoredPlan,
    is_probe,
    of_kind,
    plans,
)
from emobench_assets.study.variants import IMPORTED, OF_ROBUSTNESS, keyed_settings


@dataclass(frozen=True)
class Removal:
    """What becomes of one place's entries."""

    place: Place
    entries: Sequence[Entry]
    variants: set[str]
    """The variant, and the setups that only --robustness has added to it."""
    heirs: dict[str, StoredPlan]
    """For each key that stays, a variant that has it."""
    unneeded: set[str]
    """The keys of what a judge or second reader was asked about nothing but these variants' replies."""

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
        own = (e for e in self.entries if isinstance(e, Call) and e.variant in self.variants)
        return [call for call in own if call.key in self.heirs]

    @property
    def takes_all(self) -> bool:
        """Reviewers' entries do not outlast the last of the model's."""
        return not any(map(self.change, of_role(self.entries, MODEL) or self.entries))


def plan_removal(catalog: Catalog, places: Sequence[Place], variant: str, where: str) -> list[Removal]:
    journal = Journal(catalog.home)
    for model in {place.model for place in places}:
        require_no_copies(journal, model)
    with refusing_damage():
        held = {
            place: [line.entry for line in journal.lines(place, (*OF_RESULTS, BATCH))] for place in places
        }
    held = {place: [e for e in entries if e.role != BATCH] for place, entries in held.items()}
    names = {place: dict.fromkeys(filter(None, map(_variant, entries))) for place, entries in held.items()}
    known = [name for own in names.values() for name in own]
    require_name(variant, known, f'{where} has no variant "{variant}".')
    return [_removal(catalog, place, held[place], variant) for place in places if variant in names[place]]


def remove_variant(catalog: Catalog, places: Sequence[Place], variant: str, where: str) -> None:
    """Each place changes whole, so after a kill the same command removes the rest."""
    journal, model = Journal(catalog.home), places[0].model
    with journal.lock(*places):
        require_no_batch(journal, places)
        removals = plan_removal(catalog, places, variant, where)
        _forget_settings(journal, model, removals)
        for removal in removals:
            if removal.takes_all:
                journal.remove(*removal.place)
            else:
                _rewrite(journal, removal)


def finish_removal(journal: Journal, model: str) -> None:
    """After any removal, also one that was killed."""
    journal.finish_removing()
    if not any(journal.was_asked(model, round_) for round_ in journal.rounds(model)):
        journal.delete_note(model, USUAL_PLATFORM)


def holds(journal: Journal, model: str, round_: str | None, variant: str | None) -> bool:
    """Whether there is something of these names to remove."""
    if variant is None:
        return model in journal.models() and round_ in (None, *journal.rounds(model))
    places = (place for place in journal.places(model) if round_ in (None, place.round))
    return any(_variant(line.entry) == variant for place in places for line in journal.lines(place))


def _variant(entry: Entry) -> str | None:
    if isinstance(entry, StoredImport):
        return IMPORTED
    return entry.variant if isinstance(entry, StoredPlan | Call) else None


def _removal(catalog: Catalog, place: Place, entries: Sequence[Entry], variant: str) -> Removal:
    every = of_kind(entries, StoredPlan)
    setups = [plan.setup for plan in every if plan.variant == variant]
    variants = {variant} | {
        name
        for name, _ in plans(entries)
        if is_probe(runs := [plan for plan in every if plan.variant == name])
        and {key: value for key, value in runs[-1].setup.items() if key not in OF_ROBUSTNESS} in setups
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
        (own.variant, own.edition): other
        for own in every
        for other in of_kind(of_role(rest, own.role), StoredPlan)
        if (keyed_settings(other.setup), other.edition) == (keyed_settings(own.setup), own.edition)
    }
    unknown = (e for e in entries if isinstance(e, Call) and e.key not in before)
    heirs = {c.key: heir for c in unknown if (heir := alike.get((c.variant, c.edition)))} | after
    return Removal(place, entries, variants, heirs, before.keys() - after.keys())


def _rewrite(journal: Journal, removal: Removal) -> None:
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


def _forget_settings(journal: Journal, model: str, removals: Sequence[Removal]) -> None:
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
