"""Adding the results of a pack or another home. They are tried in a scratch home before this one is touched."""

import shlex
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from emobench_assets.datasets.emobench_m.judge import JudgePrompts
from emobench_assets.datasets.emobench_m.judgments import JUDGED_FILES, compute_judgments
from emobench_assets.datasets.predictions import predictions_of
from emobench_assets.errors import EmobenchError, InputError, is_interruption
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.questionnaires.materials import Materials
from emobench_assets.questionnaires.response_table import compute_responses
from emobench_assets.results.hidden_replies import read_for_tables, require_journal, require_known_subjects
from emobench_assets.results.usage import compute_usage
from emobench_assets.runs.notes import claim_names, keep_usual_platform, last_access
from emobench_assets.runs.same_model import note_merged_servers, renamed_to, require_no_rename
from emobench_assets.sharing.bundle import Bundle, collect, new_lines
from emobench_assets.sharing.conflicts import disagreements, objections
from emobench_assets.sharing.data_hashes import require_data
from emobench_assets.sharing.guards import refusing_damage, require_no_batch
from emobench_assets.sharing.hiding import restored
from emobench_assets.sharing.keys import keyed_names, rekeyed, replies_shown
from emobench_assets.sharing.packs import MANIFEST, read_pack
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal, JournalFolder
from emobench_assets.store.journal_entries import (
    JUDGE,
    MODEL,
    OF_RESULTS,
    PERSON,
    READER,
    TICK,
    Entry,
    Line,
    StoredPlan,
    of_kind,
)
from emobench_assets.store.table import STARTER
from emobench_assets.study.induction import mood_of
from emobench_assets.study.prompts import Prompt
from emobench_assets.study.selection import Selection
from emobench_assets.study.variants import as_given, reviewer_setup, variant_name
from emobench_assets.workspace import Workspace, add_starter_if_chosen, known_datasets

_MOST_LISTED = 5


@dataclass(frozen=True)
class Merged:
    added: Mapping[JournalFolder, Sequence[Line]]
    remarks: Sequence[str]


def merge(workspace: Workspace, origin: Path, confirm: Callable[[Sequence[str]], None]) -> Merged:
    """`confirm` is given what needs a yes, and raises without one.

    The home need not exist yet. A merge that was stopped has added whole runs, and the next adds the rest.
    """
    if not origin.exists():
        raise InputError(f"{origin} does not exist. Give a pack's zip, or another home's folder.")
    home, journal = workspace.home, workspace.journal
    is_pack = not origin.is_dir() or (origin / MANIFEST).exists()
    results = read_pack(origin) if is_pack else _read_home(origin)
    require_journal(home)
    require_no_rename(journal, *results.models)
    with _trial_home(home) as trial:
        _add_starter(trial.catalog, results)
        require_data(trial.catalog, results.data, str(origin))
        # This home, with the data that it will have after the merge.
        target = Workspace(home, workspace.settings, trial.catalog)
        if is_pack:
            results = restored(target, results, origin)
        trial.journal.add(results.lines)
        _require_readable(trial.catalog, results, str(origin))
        results.warn_of_batches()
        added, agreed = _to_add(target, results, origin)
        if not added:
            return Merged({}, [])
        confirm(agreed)
        remarks = list(_remarks(workspace, results))
        with home.lock("merge"), journal.lock(*results.lines):
            # A run may have added to these places meanwhile.
            added, to_agree = _to_add(target, results, origin)
            confirm([objection for objection in to_agree if objection not in agreed])
            require_no_batch(journal, list(added))
            journal.add(added, lambda: _prepare(journal, results))
    return Merged(added, remarks)


@contextmanager
def _trial_home(home: Home) -> Iterator[Workspace]:
    """A scratch home with this one's data and no results. Errors name the real home."""
    home.stored_format()
    with tempfile.TemporaryDirectory() as folder:
        try:
            (trial := Home(Path(folder))).prepare()
            Catalog(home).copy_to(trial)
            yield Workspace(trial)
        except EmobenchError as error:
            if folder not in str(error):
                raise
            raise type(error)(str(error).replace(folder, str(home.root))) from None


def _read_home(root: Path) -> Bundle:
    other = Workspace(Home(root))
    if not other.journal.path.is_dir():
        raise InputError(
            f"{root} is neither a pack nor a home with results: it has no {MANIFEST} and no journal."
        )
    other.home.stored_format()
    with refusing_damage():
        models = other.journal.models()
    return collect(other, models)


def _add_starter(catalog: Catalog, results: Bundle) -> None:
    """Add the starter data if the results rest on it. It comes with emobench, so the user need not."""
    if any(data.edition == STARTER for data in results.data):
        add_starter_if_chosen(catalog, Selection(edition=STARTER))


def _to_add(
    workspace: Workspace, results: Bundle, origin: Path
) -> tuple[dict[JournalFolder, list[Line]], list[str]]:
    """The lines that this home lacks, and what in them needs a yes. Raises InputError if the two disagree."""
    journal, catalog = workspace.journal, workspace.catalog
    held = {place: journal.lines(place) for place in results.lines}
    results = results.changed(
        lambda place, entries: rekeyed(
            catalog, place, entries, keyed_names(place, [line.entry for line in held[place]])
        )
    )
    if found := list(disagreements(journal, results)):
        more = [f"And {len(found) - _MOST_LISTED} more."] if len(found) > _MOST_LISTED else []
        opening = f"Nothing was merged, as {origin} (there) and this home (here) disagree."
        raise InputError("\n  ".join([opening, *found[:_MOST_LISTED], *more]))
    added = {
        place: [line._replace(is_merged=True) for line in new]
        for place, lines in results.lines.items()
        if (new := new_lines(lines, held[place]))
    }
    return added, list(objections(journal, results, added))


def _prepare(journal: Journal, results: Bundle) -> None:
    """Write the rounds and notes that the lines need. No address of a model comes with them."""
    _add_starter(Catalog(journal.home), results)
    if results.prompts:
        claim_names(journal, results.prompts)
    for model, facts in results.models.items():
        for name, began in _start_times(facts.rounds, journal.rounds(model)).items():
            journal.open_round(model, name, began)
        note_merged_servers(journal, model, facts.servers)
        keep_usual_platform(journal, model, facts.platform)


def _start_times(theirs: Mapping[str, datetime], ours: Mapping[str, datetime]) -> dict[str, datetime]:
    """A round that both have keeps its time here. The others keep theirs, as far as their order allows."""
    names, times = list(theirs), dict[str, datetime]()
    for number, name in enumerate(names):
        latest = [ours[later] - steps * TICK for steps, later in enumerate(names[number:]) if later in ours]
        earliest = [time + TICK for time in times.values()]
        times[name] = ours.get(name) or max([min([theirs[name], *latest]), *earliest])
    return times


def _remarks(workspace: Workspace, results: Bundle) -> Iterator[str]:
    journal, settings = workspace.journal, workspace.settings
    for role in (JUDGE, READER):
        spec = settings.reviewer(role)
        theirs = {plan.variant for plan in results.plans if plan.role == role}
        if theirs and not (spec and variant_name(reviewer_setup(role, spec)) in theirs):
            yield (
                f"The figures use only the {role} that emobench.yaml names. To use the merged verdicts, set"
                f" `{role}:` to {' or '.join(sorted(theirs))}."
            )
    for model in results.models:
        if other := renamed_to(journal, model):
            yield f"{other} was called {model} before. They are now two models, and each has its own costs."
        ids = [
            getattr(line.entry, "model_id", None) or getattr(line.entry, "called_model", None)
            for place, lines in results.lines.items()
            for line in lines
            if place.model == model and line.entry.role == MODEL
        ]
        id_ = next(filter(None, reversed(ids)), model)
        if id_ != model and not settings.entries(model) and not last_access(journal, model):
            yield f"To go on asking {model}, give --platform and --model-id {shlex.quote(id_)}."


def _require_readable(trial: Catalog, results: Bundle, origin: str) -> None:
    """Refuse results from which no tables can be made, by making the first tables in the trial home."""
    for place in results.lines:
        where = f"{origin}: {place.model}, round {place.round}, {place.subject}"
        try:
            _make_tables(trial, place)
            shown = replies_shown(trial, place, results.entries(place))
        except Exception as error:  # An entry of the wrong shape raises whatever the code that meets it does.
            if is_interruption(error) or isinstance(error, OSError | MemoryError):
                raise
            raise InputError(
                f"{where}: no table can be made of these entries ({type(error).__name__}). They are damaged, or a"
                " later release wrote them. Have the pack made anew, or upgrade emobench."
            ) from None
        if lost := max(results.shown[place] - shown, 0):
            raise InputError(
                f"{where}: {lost:,} of {results.shown[place]:,} replies answer other questions than this home's data"
                " gives, as when its clips are missing or are other files. Add the same data with its clips, with"
                " `emobench data add`, and merge again."
            )


def _make_tables(trial: Catalog, place: JournalFolder) -> None:
    home, datasets = trial.home, known_datasets(trial.home)
    require_known_subjects(home, [place])
    held: dict[str, list[Entry]] = {role: read_for_tables(home, place, role) for role in OF_RESULTS}
    for plan in (plan for entries in held.values() for plan in of_kind(entries, StoredPlan)):
        _check_setup(plan.setup)
        if plan.role != MODEL and plan.role not in plan.setup:
            raise ValueError("A reviewer's settings do not name it.")
    compute_usage([{place: entries} for entries in held.values()], {})
    if dataset := datasets.get(place.subject):
        predictions = predictions_of(trial, place, dataset, held[MODEL], held[PERSON])
        compute_judgments(predictions, {place: held[JUDGE]}, None, datasets)
    elif place.subject != JUDGED_FILES:
        if place.subject not in Materials.from_catalog(trial).names:
            raise ValueError("No such subject.")
        compute_responses({place: held[MODEL]}, Materials.from_catalog(trial))


def _check_setup(setup: dict[str, Any]) -> None:
    """Raises unless the settings are within the limits that emobench.yaml has."""
    variant_name(setup)
    ModelSpec(name="any", **{n: v for n, v in as_given(setup).items() if n in ModelSpec.model_fields})
    JudgePrompts(**setup.get("prompts", {}))
    if "prompt" in setup:
        Prompt(**{name: value for name, value in setup["prompt"].items() if name != "name"})
    if "induce" in setup and setup["induce"] != mood_of(
        *(setup["induce"][n] for n in ("name", "situations"))
    ):
        raise ValueError("The induced situations are not as a run stores them.")
