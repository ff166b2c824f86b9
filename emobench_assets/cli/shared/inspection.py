"""Finds damage for `doctor`, by reading everything in the home with the readers that the commands use."""

from collections.abc import Callable, Iterator
from functools import partial

from emobench_assets.analysis.health import changes_seen
from emobench_assets.defs.instance_files import damage_message, damaged_databases, require_usable_path
from emobench_assets.errors import EmobenchError, describe
from emobench_assets.runs.last_settings import check_notes
from emobench_assets.runs.prompt_names import noted_texts
from emobench_assets.runs.stranded import read_for_tables, require_journal, require_known_subjects
from emobench_assets.runs.usual_platform import usual_platform
from emobench_assets.samples.bertscore_cache import stored_score
from emobench_assets.store.catalog import REMOVED
from emobench_assets.store.damage import collecting_damage, report_damage
from emobench_assets.store.home import Home
from emobench_assets.store.journal_entries import OF_RESULTS
from emobench_assets.store.snapshot import connect
from emobench_assets.workspace import Workspace

_Reading = Callable[[], object]


def find_damage(home: Home) -> list[str]:
    """A message for each damaged file, with its remedy."""
    workspace = Workspace(home)
    with collecting_damage() as found:

        def attempt(reading: _Reading) -> None:
            try:
                reading()
            except (EmobenchError, OSError) as error:
                found.append(describe(error))

        def attempt_each(readings: Callable[[Workspace], Iterator[_Reading]]) -> None:
            for reading in readings(workspace):
                attempt(reading)

        for readings in (_data, _journal, _derived):
            attempt(partial(attempt_each, readings))
    return list(dict.fromkeys(found))


def _data(workspace: Workspace) -> Iterator[_Reading]:
    catalog = workspace.catalog
    return (partial(catalog.load, source) for source in catalog.sources if source.benchmark != REMOVED)


def _journal(workspace: Workspace) -> Iterator[_Reading]:
    home, journal = workspace.home, workspace.journal
    yield partial(require_journal, home)
    yield journal.report_copies
    yield partial(noted_texts, journal)
    for model in journal.models():
        yield partial(usual_platform, journal, model)
        yield partial(check_notes, journal, model)
        for place in journal.places(model):
            yield from (partial(read_for_tables, home, place, role) for role in OF_RESULTS)
    yield partial(require_known_subjects, home, journal.places())


def _derived(workspace: Workspace) -> Iterator[_Reading]:
    home = workspace.home
    yield partial(changes_seen, home)
    yield from (partial(stored_score, path) for path in home.root.glob("cache/bertscore/*/[!.]*.json"))
    yield partial(_snapshot, home)
    yield partial(_dagster, workspace)


def _snapshot(home: Home) -> None:
    if home.snapshot.exists():
        with connect(home) as db:
            db.execute("SHOW TABLES")


def _dagster(workspace: Workspace) -> None:
    home = workspace.home
    if not workspace.settings.cluster:
        require_usable_path(home.root / "dagster")
        for path in damaged_databases(home.root / "dagster", every_page=True):
            report_damage(
                f"{damage_message(path)} Delete {path.parent}, and the next command that needs it does so."
            )
