"""Giving a model another name. No reply is rewritten: its plans record the name that the keys were made with."""

import json
import re
import shutil
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import yaml

from emobench_assets.datasets.emobench_m.judgments import JUDGED_FILES
from emobench_assets.errors import InputError, require_name
from emobench_assets.files.text import read_text
from emobench_assets.files.writing import atomic_path, write_json
from emobench_assets.results.health import changes_seen
from emobench_assets.runs.notes import keep_id, last_access
from emobench_assets.runs.planning import LOCAL
from emobench_assets.runs.same_model import require_no_rename, same_folder
from emobench_assets.sharing.bundle import new_lines
from emobench_assets.sharing.guards import locked_and_idle, require_no_copies, require_sound
from emobench_assets.store.digests import digest
from emobench_assets.store.home import check_name
from emobench_assets.store.journal import Journal, JournalFolder
from emobench_assets.store.journal_entries import JUDGE, READER, ROLES, StoredPlan, of_kind
from emobench_assets.workspace import Workspace


def stored_name(journal: Journal, name: str) -> str:
    """The model's name as the journal has it. A local model's folder can be spelled in many ways."""
    known = [*journal.models(), *(old for old, _ in journal.unfinished_renames())]
    name = name if name in known else same_folder(name, known) or name
    require_name(name, known, f'The home has no results of "{name}".')
    return name


def has_moved(journal: Journal, old: str, new: str) -> bool:
    """Whether the journal is already as a finished rename leaves it."""
    is_left = any(place.subject != JUDGED_FILES for place in journal.places(old))
    return new in journal.models() and not is_left and (old, new) not in journal.unfinished_renames()


def rename_model(
    workspace: Workspace, old: str, new: str, begin: Callable[[], None] = lambda: None
) -> list[str]:
    """Returns remarks for the user. If it is stopped halfway, runs of either name are refused until it is repeated.

    `begin` is called before the first change.
    """
    home, journal = workspace.home, workspace.journal
    is_resumed = (old, new) in journal.unfinished_renames()
    if not is_resumed:
        _check(workspace, old, check_name(new))
    text = _settings_text(workspace, old, new)
    places = [*journal.places(old), *journal.places(new)]
    with locked_and_idle(journal, [*places, *(place._replace(model=new) for place in places)]):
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
    return list(_remarks(workspace, old, new, bool(text)))


def _check(workspace: Workspace, old: str, new: str) -> None:
    journal, settings = workspace.journal, workspace.settings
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
    # A reply whose plan is lost could not be found again under the new name.
    require_sound(workspace.home, places)


def _settings_text(workspace: Workspace, old: str, new: str) -> str | None:
    """emobench.yaml with the new name, or None if it lists no such model. The old name would be bought again."""
    home, settings = workspace.home, workspace.settings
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
    """Append a copy of each role's last plan with `keyed_as`, so that the keys are still found under the new name."""
    marks, run = defaultdict(list), uuid.uuid4().hex
    for place in (place for place in journal.places(model) if place.subject != JUDGED_FILES):
        for role in ROLES:
            lines = [line for line in journal.lines(place, [role]) if isinstance(line.entry, StoredPlan)]
            runs = of_kind((line.entry for line in lines), StoredPlan)
            if runs and not any(plan.keyed_as for plan in runs):
                marks[place].append(lines[-1]._replace(entry=replace(runs[-1], keyed_as=model, run=run)))
    journal.add(marks)


def _keep_alerts(journal: Journal, old: str, new: str) -> None:
    """Carry over which drifts have been reported, so that they are not reported again under the new name."""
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
    """Move the verdicts of `emobench judge` back, since it looks for them under the judge's name."""
    for place in (place for place in journal.places(new) if place.subject == JUDGED_FILES):
        back = JournalFolder(old, place.round, place.subject)
        journal.add({back: new_lines(journal.lines(place), journal.lines(back))})
        journal.remove(*place)


def _remarks(workspace: Workspace, old: str, new: str, is_listed: bool) -> Iterator[str]:
    if is_listed:
        yield f"{workspace.home.settings} now has the new name too, with a model_id where it had none."
    for role in (JUDGE, READER):
        if (spec := workspace.settings.reviewer(role)) and spec.name == old:
            yield f"The {role} keeps the name {old}, by which its verdicts are found."
    yield f"From now on give --model {new}: a run of {old} would start a new model, and buy its replies."


_Edit = tuple[int, int, str]
"""From where to where, and the new text."""


def renamed_in(text: str, olds: Collection[str], new: str) -> str | None:
    """The YAML text with the names changed in place, and its comments kept. None if an anchor prevents that."""
    changed = text
    for start, end, words in sorted(set(_edits(text, olds, new)), reverse=True):
        changed = changed[:start] + words + changed[end:]
    # Through JSON, so that what an anchor shares becomes a copy in each place.
    wanted = json.loads(json.dumps(yaml.safe_load(text), default=str))
    for entry in wanted.get("models") or ():
        if entry["name"] in olds:
            entry |= {"name": new, "model_id": entry.get("model_id") or entry["name"]}
    for schedule in wanted.get("schedules") or ():
        if "models" in schedule:
            schedule["models"] = [new if name in olds else name for name in schedule["models"]]
    with suppress(yaml.YAMLError):
        if json.loads(json.dumps(yaml.safe_load(changed), default=str)) == wanted:
            return changed
    return None


def _edits(text: str, olds: Collection[str], new: str) -> Iterator[_Edit]:
    root, loaded = yaml.compose(text, yaml.SafeLoader), yaml.safe_load(text)
    for entry, values in zip(_items(root, "models"), loaded.get("models") or (), strict=False):
        key, name = _pair(entry, "name")
        if name is None or name.value not in olds:
            continue
        start, end = name.start_mark.index, name.end_mark.index
        yield start, end, _scalar(new)
        if values.get("model_id"):
            continue
        id_ = f"model_id: {_scalar(name.value)}"
        if (blank := _pair(entry, "model_id"))[0]:
            yield blank[0].start_mark.index, blank[1].end_mark.index, id_
        elif entry.flow_style:
            yield end, end, f", {id_}"
        else:
            line_end = end + len(re.split(r"[\r\n]", text[end:], maxsplit=1)[0])
            yield line_end, line_end, ("\r\n" if "\r\n" in text else "\n") + " " * key.start_mark.column + id_
    for name in (name for schedule in _items(root, "schedules") for name in _items(schedule, "models")):
        if name.value in olds:
            yield name.start_mark.index, name.end_mark.index, _scalar(new)


def _pair(mapping: Any, name: str) -> tuple[Any, Any]:
    return next(((key, value) for key, value in mapping.value if key.value == name), (None, None))


def _items(mapping: Any, name: str) -> list[Any]:
    listed = _pair(mapping, name)[1]
    return listed.value if isinstance(listed, yaml.SequenceNode) else []


def _scalar(name: str) -> str:
    is_plain = re.fullmatch(r"[\w./][\w./@+-]*", name) and isinstance(_loaded(name), str)
    return name if is_plain else json.dumps(name, ensure_ascii=False)


def _loaded(word: str) -> object:
    """A name such as 2024-13-01 is taken for a date, and is none."""
    with suppress(ValueError):
        return yaml.safe_load(word)
    return None
