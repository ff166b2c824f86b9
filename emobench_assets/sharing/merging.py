"""Adding a pack's results, or another home's. All is tried in a scratch home before this one is touched."""

import shlex
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from emobench_assets.errors import EmobenchError, InputError
from emobench_assets.runs.last_settings import last_access
from emobench_assets.runs.prompt_names import claim_names
from emobench_assets.runs.same_model import renamed_to, require_no_rename
from emobench_assets.runs.same_server import note_merged_servers
from emobench_assets.runs.stranded import require_journal
from emobench_assets.runs.studies import add_starter_if_chosen
from emobench_assets.runs.usual_platform import keep_usual_platform
from emobench_assets.settings import Settings, load_settings
from emobench_assets.sharing.agreement import disagreements
from emobench_assets.sharing.data_hashes import require_data
from emobench_assets.sharing.guards import refusing_damage, require_no_batch
from emobench_assets.sharing.hidden_texts import restored
from emobench_assets.sharing.keys import keyed_names, rekeyed
from emobench_assets.sharing.lines import new_lines
from emobench_assets.sharing.objections import objections
from emobench_assets.sharing.pack_file import MANIFEST, read_pack
from emobench_assets.sharing.results import Results, collect
from emobench_assets.sharing.soundness import require_readable
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal, Place
from emobench_assets.store.journal_entries import JUDGE, MODEL, READER, TICK, Line
from emobench_assets.store.table import STARTER
from emobench_assets.study.selection import Selection
from emobench_assets.study.variants import reviewer_setup, variant_name

_MOST_LISTED = 5


@dataclass(frozen=True)
class Merged:
    added: Mapping[Place, Sequence[Line]]
    remarks: Sequence[str]


def merge(home: Home, origin: Path, confirm: Callable[[Sequence[str]], None]) -> Merged:
    """`confirm` is given what needs a yes, and raises without one.

    The home need not exist yet. A merge that was stopped has added whole runs, and the next adds the rest.
    """
    if not origin.exists():
        raise InputError(f"{origin} does not exist. Give a pack's zip, or another home's folder.")
    is_pack = not origin.is_dir() or (origin / MANIFEST).exists()
    results, journal = read_pack(origin) if is_pack else _read_home(origin), Journal(home)
    require_journal(home)
    require_no_rename(journal, *results.models)
    settings = load_settings(home)
    with _trial_home(home) as trial:
        catalog = Catalog(trial)
        _add_starter(catalog, results)
        require_data(catalog, results.data, str(origin))
        if is_pack:
            results = restored(results, catalog, settings, journal, origin)
        Journal(trial).add(results.lines)
        require_readable(catalog, results, str(origin))
        results.warn_of_batches()
        added, agreed = _to_add(journal, catalog, results, origin)
        if not added:
            return Merged({}, [])
        confirm(agreed)
        remarks = list(_remarks(journal, settings, results))
        home.prepare()
        with home.lock("merge"), journal.lock(*results.lines):
            # A run may have added to these places meanwhile.
            added, to_agree = _to_add(journal, catalog, results, origin)
            confirm([own for own in to_agree if own not in agreed])
            require_no_batch(journal, list(added))
            journal.add(added, lambda: _prepare(journal, results))
    return Merged(added, remarks)


@contextmanager
def _trial_home(home: Home) -> Iterator[Home]:
    """A scratch home with this one's data and no results. Errors name the real home."""
    home.stored_format()
    with tempfile.TemporaryDirectory() as folder:
        try:
            (trial := Home(Path(folder))).prepare()
            Catalog(home).copy_to(trial)
            yield trial
        except EmobenchError as error:
            if folder not in str(error):
                raise
            raise type(error)(str(error).replace(folder, str(home.root))) from None


def _read_home(root: Path) -> Results:
    home = Home(root)
    if not Journal(home).path.is_dir():
        raise InputError(
            f"{root} is neither a pack nor a home with results: it has no {MANIFEST} and no journal."
        )
    home.stored_format()
    with refusing_damage():
        models = Journal(home).models()
    return collect(Catalog(home), models)


def _add_starter(catalog: Catalog, results: Results) -> None:
    """It comes with emobench, and no command but a run would add it."""
    if any(own.edition == STARTER for own in results.data):
        add_starter_if_chosen(catalog, Selection(edition=STARTER))


def _to_add(
    journal: Journal, catalog: Catalog, results: Results, origin: Path
) -> tuple[dict[Place, list[Line]], list[str]]:
    """And what in that needs a yes."""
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


def _prepare(journal: Journal, results: Results) -> None:
    """All that the lines rest on. No note of where a model was reached comes with them."""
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
        latest = [ours[own] - steps * TICK for steps, own in enumerate(names[number:]) if own in ours]
        earliest = [time + TICK for time in times.values()]
        times[name] = ours.get(name) or max([min([theirs[name], *latest]), *earliest])
    return times


def _remarks(journal: Journal, settings: Settings, results: Results) -> Iterator[str]:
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
