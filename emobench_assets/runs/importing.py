"""Results made elsewhere, into the journal. Every file is read and checked before any is stored."""

from __future__ import annotations

import shlex
import time
import uuid
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

import psutil

from emobench_assets.datasets.datasets import find_dataset
from emobench_assets.datasets.emobench_m.importing import read_predictions
from emobench_assets.datasets.emobench_m.result_files import ResultColumns
from emobench_assets.errors import Confirm, ConsentError, InputError, Objection, as_flags, refuse_unless
from emobench_assets.files.text import FileOptions
from emobench_assets.files.writing import write_text
from emobench_assets.questionnaires.importing import read_responses
from emobench_assets.questionnaires.materials import Materials
from emobench_assets.questionnaires.result_files import is_result_file
from emobench_assets.runs.rounds import unused_round
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.home import Home, check_name
from emobench_assets.store.journal import Journal, JournalFolder, JournalWriter
from emobench_assets.store.journal_entries import StoredImport, of_kind
from emobench_assets.store.table import CUSTOM, Row
from emobench_assets.study.subjects import Addition, ImportedFile, MakeEntry
from emobench_assets.workspace import Workspace, known_datasets

# A record's identity already holds its situation, in one spelling.
_MAY_DIFFER = {"file": None, "situation": None}
_REFUSE = partial(refuse_unless, False, unchanged="Nothing was imported.")


@dataclass(frozen=True)
class ImportOptions:
    model: str | None = None
    dataset: str | None = None
    questionnaire: str | None = None
    round: str | None = None
    edition: str = CUSTOM
    columns: ResultColumns = field(default_factory=ResultColumns)
    file: FileOptions = field(default_factory=FileOptions)


def import_files(
    workspace: Workspace, paths: Sequence[Path], options: ImportOptions, confirm: Confirm = _REFUSE
) -> dict[JournalFolder, str]:
    """Returns a sentence on what each place was given."""
    catalog, journal = workspace.catalog, workspace.journal
    round_ = options.round and check_name(options.round, "round")
    batches: dict[JournalFolder, tuple[MakeEntry, dict[Hashable, tuple[Path, Row]]]] = {}
    for path in paths:
        file = _read(catalog, path, options)
        if (model := options.model or file.model) is None:
            raise InputError(f"{path}: it does not show which model's results it holds. Give --model.")
        place = JournalFolder(check_name(model), round_ or journal.latest_round(model), file.subject)
        _, records = batches.setdefault(place, (file.entry, {}))
        for identity, name, record in file.records:
            # The same thing in two files, as in a result file and its scored copy, counts once.
            first_path, first = records.setdefault(identity, (path, record))
            if first | _MAY_DIFFER != record | _MAY_DIFFER:
                raise InputError(
                    f'{first_path} and {path} give different results for "{name}". Import one of them, or'
                    " each under its own --model or --round."
                )
    additions: dict[JournalFolder, Addition] = {}
    with journal.lock(*batches):
        for place, (make_entry, records) in batches.items():
            earlier = [e for e in of_kind(journal.read(place), StoredImport) if e.edition == options.edition]
            rows = [record for _, record in records.values()]
            additions[place] = make_entry(place.subject, options.edition, rows, earlier)
        confirm(
            [
                _objection(journal, place, addition.replaced)
                for place, addition in additions.items()
                if addition.replaced
            ]
        )
        for place, entry in (
            (place, addition.entry) for place, addition in additions.items() if addition.entry
        ):
            # One entry for the whole import, so that it is in the journal whole or not at all.
            with JournalWriter(journal, uuid.uuid4().hex) as writer:
                writer.append(place, entry)
    return {
        place: f"{place.model}, {place.subject}: {_account(addition)}."
        for place, addition in additions.items()
    }


def names_in(workspace: Workspace, path: Path, options: ImportOptions) -> dict[str, object]:
    """The model and subject that a file is imported as, by their flags' names."""
    file = _read(workspace.catalog, path, options)
    kind = "dataset" if file.subject in known_datasets(workspace.home) else "questionnaire"
    return {"model": options.model or file.model, kind: file.subject}


def _objection(journal: Journal, place: JournalFolder, replaced: str) -> Objection:
    text = f"{place.model}, {place.subject}, round {place.round}: this replaces {replaced}."
    return Objection(text, "To keep both", {"round": unused_round(journal, place.model)})


def _account(addition: Addition) -> str:
    if addition.replaced:
        return f"{addition.account}; they replace {addition.replaced}"
    return addition.account + ("" if addition.entry else "; already imported")


def _read(catalog: Catalog, path: Path, options: ImportOptions) -> ImportedFile:
    if options.questionnaire or (not options.dataset and is_result_file(path, options.file)):
        if options.columns.named:
            raise InputError(
                f"{path}: --id and --prediction are for a dataset's results, and not for a questionnaire's. Leave"
                " them out, or give --dataset."
            )
        materials = Materials.from_catalog(catalog)
        return read_responses(path, options.questionnaire, options.edition, materials, options.file)
    datasets = known_datasets(catalog.home)
    dataset = find_dataset(options.dataset, datasets) if options.dataset else None
    return read_predictions(path, dataset, catalog, options.edition, datasets, options.columns, options.file)


QUIET_SECONDS = 10
DONE, REFUSED = "imported", "refused"
_UNFINISHED_ENDINGS = (".part", ".partial", ".tmp", ".crdownload", ".download", ".filepart", ".swp", "~")


def finished_files(home: Home) -> list[Path]:
    """Files that have lain unchanged for a while, and that no process on this machine has open for writing."""
    quiet = sorted(_quiet_files(home))
    if not quiet:
        return []
    being_written = {
        file.path
        for process in psutil.process_iter(["open_files"])
        for file in process.info["open_files"] or ()
        if getattr(file, "mode", "w") != "r"
    }
    return [path for _, path in quiet if str(path) not in being_written]


def import_dropped(workspace: Workspace, path: Path) -> list[str]:
    """Folders name the model: inbox/acme/omni/MELD.json holds results of acme/omni."""
    home = workspace.home
    model = "/".join(path.relative_to(home.inbox).parts[:-1]) or None
    try:
        lines = list(import_files(workspace, [path], ImportOptions(model=model)).values())
    except ConsentError as error:
        # Its new name may not show them.
        flags = as_flags(names_in(workspace, path, ImportOptions(model=model)))
        aside = _move(home, path, REFUSED)
        reason = error.worded(
            lambda more: shlex.join(["emobench", "import", str(aside), *flags, *as_flags(more)])
        )
        _explain(aside, reason)
        raise InputError(reason) from None
    except InputError as error:
        advice = "In the inbox, a file's path names its model and subject: inbox/MODEL/MELD.json."
        _explain(_move(home, path, REFUSED), f"{error}\n{advice}")
        raise
    _move(home, path, DONE)
    return lines


def _explain(aside: Path, reason: str) -> None:
    write_text(aside.with_name(f"{aside.name}.reason.txt"), f"{reason}\n")


def _quiet_files(home: Home) -> Iterator[tuple[float, Path]]:
    for path in home.inbox.rglob("*"):
        parts = path.relative_to(home.inbox).parts
        ignored = parts[0] in (DONE, REFUSED) or any(part.startswith((".", "~$")) for part in parts)
        if ignored or path.name.endswith(_UNFINISHED_ENDINGS) or not path.is_file():
            continue
        # A copy may keep its original's mtime; ctime shows when it was last written here.
        changed = path.stat().st_ctime
        if time.time() - changed >= QUIET_SECONDS:
            yield changed, path


def _move(home: Home, path: Path, folder: str) -> Path:
    target = home.inbox / folder / path.relative_to(home.inbox)
    target.parent.mkdir(parents=True, exist_ok=True)
    names = (target.with_stem(f"{target.stem}-{number}") if number > 1 else target for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))
