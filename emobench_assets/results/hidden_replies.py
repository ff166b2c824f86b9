"""Paid replies that no table would show: their plan, data or journal is lost, or new data takes their place."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence

import duckdb
import polars as pl

from emobench_assets.datasets.datasets import OWN
from emobench_assets.datasets.emobench_m.judge import CRITERIA
from emobench_assets.datasets.emobench_m.judgments import JUDGED_FILES, compute_judgments
from emobench_assets.datasets.predictions import predictions_at
from emobench_assets.datasets.user.definitions import removed_datasets
from emobench_assets.errors import EmobenchError
from emobench_assets.questionnaires import materials
from emobench_assets.questionnaires.keys import KEYS
from emobench_assets.questionnaires.materials import SITUATIONS_SUBJECT, Materials
from emobench_assets.questionnaires.questionnaires import builtin_panas
from emobench_assets.questionnaires.response_table import compute_responses
from emobench_assets.questionnaires.situations import CONTROL, Situation, placebo_situations
from emobench_assets.questionnaires.study import situation_item, situation_question
from emobench_assets.store.catalog import REMOVED, Catalog, Source
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal, JournalFolder, keyed_place
from emobench_assets.store.journal_entries import JUDGE, MODEL, Entry, StoredPlan, StoredReply, of_kind, plans
from emobench_assets.store.snapshot import query
from emobench_assets.store.stored_form import from_stored
from emobench_assets.store.table import STARTER
from emobench_assets.study.variants import IMPORTED
from emobench_assets.workspace import known_datasets, taken_names


def read_for_tables(home: Home, place: JournalFolder, role: str) -> list[Entry]:
    """The place's entries, unless some of its replies would drop out of the tables."""
    entries = Journal(home).read(place, role)
    replies, planned = of_kind(entries, StoredReply), plans(entries)
    if unplanned := [reply for reply in replies if not _is_planned(reply, planned)]:
        raise _no_plan(home, place, unplanned)
    if role != MODEL or not replies or place.subject in removed_datasets(home):
        return entries
    # Read after the entries, so it has all that they were asked about.
    catalog = Catalog(home)
    for edition in dict.fromkeys(reply.edition for reply in replies):
        of_edition = [entry for entry in entries if entry.edition == edition]
        for benchmark, subject in _sources_needed(home, place, of_edition):
            if not catalog.find(benchmark, edition, subject):
                raise _no_data(home, place, benchmark, subject, edition)
    return entries


def require_known_subjects(home: Home, places: Iterable[JournalFolder]) -> None:
    """A subject of the user's own has no partition without its data, so nothing would read its replies."""
    known = {*taken_names(home), *KEYS, *(source.subject for source in Catalog(home).of(materials.BENCHMARK))}
    for place in places:
        if place.subject not in known:
            entries = Journal(home).read(place)
            is_dataset = any("modalities" in plan.setup for plan in of_kind(entries, StoredPlan))
            if entries:
                raise _no_data(
                    home, place, OWN if is_dataset else materials.BENCHMARK, place.subject, entries[0].edition
                )


def require_journal(home: Home) -> None:
    """Removing the last model leaves the folder, so results without one mean that it was lost."""
    folder = Journal(home).path
    if folder.is_dir() or not home.snapshot.exists():
        return
    try:
        models = query(home, "SELECT DISTINCT model FROM evaluations ORDER BY ALL")["model"]
    except (EmobenchError, duckdb.Error):
        # A damaged snapshot tells nothing, and must not stop the command that makes it again.
        return
    if len(models):
        raise EmobenchError(
            f"{folder} is missing, though the tables hold results of {', '.join(models)}. Restore it from your"
            " backup. To give those results up, make an empty folder of that name."
        )


def _is_planned(reply: StoredReply, planned: Mapping[tuple[str, str], Sequence[StoredPlan]]) -> bool:
    runs = planned.get((reply.variant, reply.edition), ())
    return any(run.repeats is None or reply.item in run.repeats for run in runs)


def _sources_needed(home: Home, place: JournalFolder, entries: Sequence[Entry]) -> list[tuple[str, str]]:
    if dataset := known_datasets(home).get(place.subject):
        return [(dataset.benchmark, place.subject)]
    runs = [run for of_variant in plans(entries).values() for run in of_variant]
    from_files = (from_stored(Situation, fields) for run in runs for fields in run.situations or ())
    elsewhere = {situation_item(situation) for situation in (None, *placebo_situations(), *from_files)}
    replies = of_kind(entries, StoredReply)
    is_built_in = place.subject == materials.PANAS and all(
        _answers_the_built_in(keyed_place(place, runs), reply, runs)
        for reply in replies
        if reply.item == CONTROL
    )
    needed = [] if is_built_in else [place.subject]
    if any(reply.item not in elsewhere for reply in replies):
        needed.append(materials.SITUATIONS_SUBJECT)
    return [(materials.BENCHMARK, subject) for subject in needed]


def _answers_the_built_in(place: JournalFolder, control: StoredReply, runs: Sequence[StoredPlan]) -> bool:
    return any(
        situation_question(run.setup, builtin_panas(), None, control.repeat or 0).key(place, run.setup)
        == control.key
        for run in runs
        if run.variant == control.variant
    )


def _no_plan(home: Home, place: JournalFolder, replies: Sequence[StoredReply]) -> EmobenchError:
    first = replies[0]
    again = (
        "`emobench judge`"
        if place.subject == JUDGED_FILES
        else f"the run ({_flags(place)} --edition {first.edition}, {place.subject} as {first.variant})"
    )
    return EmobenchError(
        f"{Journal(home).path_of(place, first.run)}: its first line, the run's plan, is damaged or missing, and"
        f" {len(replies)} replies cannot be shown without it. Restore the file from your backup, or repeat {again},"
        " which writes the plan again and buys none of them twice."
    )


def _no_data(home: Home, place: JournalFolder, benchmark: str, subject: str, edition: str) -> EmobenchError:
    again = (
        f"emobench run {_flags(place)} --edition {STARTER}"
        if edition == STARTER
        else f"emobench data add dataset FILE --name {shlex.quote(subject)} ..."
        if benchmark == OWN
        else f"emobench data add {benchmark} PATH --edition {edition}"
    )
    state = "lacks" if home.catalog.exists() else "is missing, and with it"
    return EmobenchError(
        f"{home.catalog} {state} the {edition} edition's {subject}, so the replies of {place.model} to"
        f" {place.subject} cannot be shown. Restore {home.catalog.parent} from your backup, or add the same data"
        f" again with `{again}`; no reply is bought twice."
    )


def _flags(place: JournalFolder) -> str:
    return shlex.join(["--model", place.model, "--round", place.round])


_Reply = tuple[object, ...]


def replacements(before: Catalog, after: Catalog) -> Iterator[tuple[Source | None, Source, int]]:
    """Each source that is new or has changed: the one in its place before, and the replies hidden."""
    taken, places = taken_names(before.home), Journal(before.home).places()
    counted: set[_Reply] = set()
    for new in after.sources:
        old = before.find(*new.identity)
        if new.benchmark == REMOVED or (
            old and (old.content, old.definition) == (new.content, new.definition)
        ):
            continue
        hidden: set[_Reply] = set()
        for place in (place for place in places if place.subject not in removed_datasets(before.home)):
            is_of_situations = place.subject not in taken
            if place.subject == new.subject or (new.subject == SITUATIONS_SUBJECT and is_of_situations):
                hidden |= _shown(before, place) - _shown(after, place)
        yield old, new, len(hidden - counted)
        counted |= hidden


def _shown(catalog: Catalog, place: JournalFolder) -> set[_Reply]:
    """What tells apart the place's bought replies that the tables would hold."""
    journal, datasets = Journal(catalog.home), known_datasets(catalog.home)
    if place.subject not in datasets:
        responses = compute_responses({place: journal.read(place)}, Materials.from_catalog(catalog))
        return _replies(place, responses, "reply", "factor_id", "situation", "repeat", "latency")
    predictions = predictions_at(catalog, place, datasets[place.subject])
    found = _replies(place, predictions, "reply", "sample_id", "latency")
    verdicts = compute_judgments(predictions, {place: journal.read(place, JUDGE)}, None, datasets)
    return found.union(*(_replies(place, verdicts, f"{c}_reply", "sample_id", "judge") for c in CRITERIA))


def _replies(place: JournalFolder, rows: pl.DataFrame, reply: str, *columns: str) -> set[_Reply]:
    bought = rows.filter(pl.col(reply).is_not_null(), pl.col("variant") != IMPORTED)
    return {(place, reply, *row) for row in bought.select("variant", "edition", *columns).rows()}
