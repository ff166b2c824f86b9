"""Giving a model another name. No paid line is rewritten: its plans say which name the keys have."""

import shutil
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from emobench_assets.analysis.health import changes_seen
from emobench_assets.emobench_m.judgments import JUDGED_FILES
from emobench_assets.errors import InputError, require_name
from emobench_assets.files.text import read_text
from emobench_assets.files.writing import atomic_path, write_json
from emobench_assets.runs.last_settings import keep_id, last_access
from emobench_assets.runs.planning import LOCAL
from emobench_assets.runs.same_model import require_no_rename, same_folder
from emobench_assets.runs.stranded import read_for_tables
from emobench_assets.settings import Settings, load_settings
from emobench_assets.sharing.guards import refusing_damage, require_idle, require_no_batch, require_no_copies
from emobench_assets.sharing.lines import new_lines
from emobench_assets.sharing.settings_text import renamed_in
from emobench_assets.store.digests import digest
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal, Place
from emobench_assets.store.journal_entries import JUDGE, READER, ROLES, StoredPlan, of_kind
from emobench_assets.store.names import check_name


def stored_name(journal: Journal, name: str) -> str:
    """As the journal spells it, since a local model's folder has many spellings."""
    known = [*journal.models(), *(old for old, _ in journal.unfinished_renames())]
    name = name if name in known else same_folder(name, known) or name
    require_name(name, known, f'The home has no results of "{name}".')
    return name


def has_moved(journal: Journal, old: str, new: str) -> bool:
    """Whether the journal is as a whole rename leaves it."""
    is_left = any(place.subject != JUDGED_FILES for place in journal.places(old))
    return new in journal.models() and not is_left and (old, new) not in journal.unfinished_renames()


def rename_model(home: Home, old: str, new: str, begin: Callable[[], None] = lambda: None) -> list[str]:
    """Returns what the user should know. Runs of either name wait for a stopped one to be given again.

    `begin` is called before the first change.
    """
    journal, settings = Journal(home), load_settings(home)
    is_resumed = (old, new) in journal.unfinished_renames()
    if not is_resumed:
        _check(journal, settings, old, check_name(new))
    text = _settings_text(home, settings, old, new)
    places = [*journal.places(old), *journal.places(new)]
    require_idle(journal, places)
    with journal.lock(*places, *(place._replace(model=new) for place in places)):
        require_no_batch(journal, places)
        begin()
        if not is_resumed:
            _mark_keys(journal, old)
            keep_id(journal, old)
            _keep_alerts(journal, old, new)
        with journal.renaming(old, new):
            if text:
                with atomic_path(home.settings) as draft:
                    draft.touch()
                    shutil.copymode(home.settings, draft)
                    draft.write_bytes(text.encode())
            _leave_judged_files(journal, old, new)
    return list(_remarks(home, settings, old, new, bool(text)))


def _check(journal: Journal, settings: Settings, old: str, new: str) -> None:
    require_no_rename(journal, old, new)
    if new in journal.models():
        raise InputError(f'The home already has results of "{new}". Choose another name.')
    places = journal.places(old)
    if all(place.subject == JUDGED_FILES for place in places):
        raise InputError(f"{old} has only judged files, and a judge's verdicts are found by its name.")
    ids = {spec.id for spec in settings.entries(old)} or {last_access(journal, old).get("model_id") or old}
    if other := next((spec for spec in settings.entries(new) if spec.id not in ids), None):
        raise InputError(
            f'{journal.home.settings} lists "{new}" with the id "{other.id}", which may be another model. Choose'
            f" another name, or give that entry `model_id: {min(ids)}`."
        )
    require_no_copies(journal, old)
    with refusing_damage():
        # A reply whose plan is lost could not be found again under the new name.
        for place in places:
            for role in ROLES:
                read_for_tables(journal.home, place, role)


def _settings_text(home: Home, settings: Settings, old: str, new: str) -> str | None:
    """An entry that kept the old name would have the next run buy everything again."""
    olds = {
        s.name
        for s in settings.models
        if s.name == old or (s.platform == LOCAL and same_folder(s.name, [old]))
    }
    if not olds - {new}:
        return None
    if text := renamed_in(read_text(home.settings), olds, new):
        return text
    id_ = next(spec.id for spec in settings.models if spec.name in olds)
    raise InputError(
        f'{home.settings} shares the entry of "{old}" with others through an anchor, so it cannot be changed'
        f' safely. Write "{new}" there yourself, under `models` and `schedules`, give the entry `model_id: {id_}`,'
        " and repeat this command before any run."
    )


def _mark_keys(journal: Journal, model: str) -> None:
    """A copy of each role's last plan, which changes nothing while the model has this name."""
    marks, run = defaultdict(list), uuid.uuid4().hex
    for place in (place for place in journal.places(model) if place.subject != JUDGED_FILES):
        for role in ROLES:
            lines = [line for line in journal.lines(place, [role]) if isinstance(line.entry, StoredPlan)]
            runs = of_kind((line.entry for line in lines), StoredPlan)
            if runs and not any(plan.keyed_as for plan in runs):
                marks[place].append(lines[-1]._replace(entry=replace(runs[-1], keyed_as=model, run=run)))
    journal.add(marks)


def _keep_alerts(journal: Journal, old: str, new: str) -> None:
    """A change that has been posted or warned of is not news under the new name."""
    folder, seen = journal.home.root / "alerts", changes_seen(journal.home) or {}
    also_seen = {}
    for round_, began in journal.rounds(old).items():
        posted, due = (folder / f"{digest(('drift', name, round_, str(began)))}.json" for name in (old, new))
        if posted.exists():
            shutil.copyfile(posted, due)
        if digest(old, round_) in seen:
            also_seen[digest(new, round_)] = seen[digest(old, round_)]
    if also_seen:
        write_json(folder / "drift-checked.json", seen | also_seen)


def _leave_judged_files(journal: Journal, old: str, new: str) -> None:
    """`emobench judge` looks for its verdicts under the judge's name."""
    for place in (place for place in journal.places(new) if place.subject == JUDGED_FILES):
        back = Place(old, place.round, place.subject)
        journal.add({back: new_lines(journal.lines(place), journal.lines(back))})
        journal.remove(*place)


def _remarks(home: Home, settings: Settings, old: str, new: str, is_listed: bool) -> Iterator[str]:
    if is_listed:
        yield f"{home.settings} now has the new name too, with a model_id where it had none."
    for role in (JUDGE, READER):
        if (spec := settings.reviewer(role)) and spec.name == old:
            yield f"The {role} keeps the name {old}, by which its verdicts are found."
    yield f"From now on give --model {new}: a run of {old} would start a new model, and buy its replies."
