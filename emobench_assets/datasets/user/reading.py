"""A table of the user's own as samples. Every record is checked; the prompts are made later."""

import ast
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from emobench_assets.datasets.annotations import StoredSample
from emobench_assets.datasets.gold import require_columns
from emobench_assets.datasets.options import label_key
from emobench_assets.datasets.tasks.base import UserTask
from emobench_assets.errors import InputError
from emobench_assets.files.archives import resolve_inside
from emobench_assets.files.grid import field_name
from emobench_assets.files.parquet import label_names
from emobench_assets.files.records import Record, read_records, require_distinct_ids
from emobench_assets.files.text import FileOptions, parse_json, quoted, well_formed

_USUAL = ("text", "clip", "id")
_LONGEST_PYTHON_LIST = 100_000


@dataclass(frozen=True)
class Columns:
    """Each is named after its flag."""

    label: str
    text: str | None = None
    clip: str | None = None
    id: str | None = None
    choices: str | None = None
    group: str | None = None
    slice: Sequence[str] = ()
    human_votes: Sequence[str] = ()
    """Each as LABEL=COLUMN."""

    @property
    def votes(self) -> list[tuple[str, str]]:
        """Each label with the column of its votes."""
        pairs = [
            (label.strip(), column) for label, _, column in (w.rpartition("=") for w in self.human_votes)
        ]
        for word, pair in zip(self.human_votes, pairs, strict=True):
            if not all(pair):
                raise InputError(
                    f"--human-votes has {quoted(word)}. Write each as LABEL=COLUMN, as in anger=A."
                )
        return pairs

    @property
    def named(self) -> list[tuple[str, str]]:
        single = [(flag, name) for flag, name in vars(self).items() if isinstance(name, str)]
        return [
            *single,
            *(("slice", name) for name in self.slice),
            *(("human-votes", c) for _, c in self.votes),
        ]


@dataclass(frozen=True)
class Table:
    place: str
    origin: str
    root: Path
    """Clips are found from here, and must lie within it."""
    records: list[Record]
    label_names: list[str] | None = None
    """Its own names for the codes in the label column."""


def read_table(path: Path, columns: Columns, options: FileOptions = FileOptions()) -> Table:
    records = read_records(path, keys=[name for _, name in columns.named], options=options)
    names = label_names(path, columns.label)
    return Table(str(path), str(path.resolve()), path.absolute().parent, records, names)


def read_samples(table: Table, columns: Columns, task: UserTask) -> list[StoredSample]:
    """Each record as a sample, with an absolute path and its label as written.

    Its id is empty if the table has none.
    """
    if not (records := table.records):
        raise InputError(f"{table.place}: no samples. Check that it was written in full.")
    columns = _found(table.place, records, columns)
    used = list(filter(None, (columns.label, columns.text, columns.clip, columns.id, columns.choices)))
    used += [column for _, column in columns.votes]
    kept = set(map(field_name, columns.slice))
    used = [name for name in used if field_name(name) not in kept]
    samples = [_sample(record, columns, table.root, record.others(used), task) for record in records]
    if columns.id:
        require_distinct_ids(records, [sample.sample_id for sample in samples])
    return samples


def read_choices(record: Record, column: str) -> list[str]:
    """A list, which a cell holds as JSON, as Python prints it, or parted by bars."""
    value = record.fields.get(field_name(column))
    if isinstance(value, str):
        value = _parsed_list(value.strip(), f"{record.place}, in {quoted(column)}")
    items = value if isinstance(value, list) else []
    choices = [Record(record.place, {field_name(column): item}, ()).optional_text(column) for item in items]
    if len(choices) < 2 or not all(choices):
        raise record.error(
            f'{quoted(column)} must list two or more choices, none of them blank, as ["a", "b"] or as a|b.'
        )
    return [well_formed(choice).strip() for choice in choices if choice]


def _parsed_list(text: str, place: str) -> Any:
    if not (text.startswith("[") and text.endswith("]")):
        return text.split("|")
    try:
        return parse_json(text, place)
    except InputError:
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            if len(text) <= _LONGEST_PYTHON_LIST:
                return json.loads(json.dumps(ast.literal_eval(text)))
        raise


def _found(place: str, records: Sequence[Record], columns: Columns) -> Columns:
    """Check that the named columns exist, and take "text", "clip" and "id" by default where the table has them."""
    written = require_columns(place, records, columns.named)
    free = written.keys() - {
        field_name(name) for flag, name in columns.named if flag not in ("group", "slice")
    }
    usual: dict[str, Any] = {
        flag: flag for flag in (("id",) if columns.text or columns.clip else _USUAL) if flag in free
    }
    columns = replace(columns, **{flag: name for flag, name in usual.items() if not getattr(columns, flag)})
    if not (columns.text or columns.clip):
        raise InputError(
            f"{place}: say what the model is shown, with --text or --clip. It has: {', '.join(written.values())}."
        )
    if columns.text and field_name(columns.text) == field_name(columns.label):
        raise InputError("--text and --label name the same column, so the model would be shown the answer.")
    return columns


def _sample(
    record: Record, columns: Columns, root: Path, fields: dict[str, Any], task: UserTask
) -> StoredSample:
    text, clip, group = (
        (record.optional_text(name) or "").strip() if name else ""
        for name in (columns.text, columns.clip, columns.group)
    )
    if not (text or clip):
        shown = " and ".join(map(quoted, filter(None, (columns.text, columns.clip))))
        raise record.error(f"nothing in {shown}. Fill it in, or remove the record.")
    for name in columns.slice:
        record.optional_text(name)
    choices = read_choices(record, columns.choices) if columns.choices else None
    return StoredSample(
        sample_id=record.text(columns.id).strip() if columns.id else "",
        prompt="",
        clip=clip,
        expected=(task.with_lists([choices]) if choices else task).gold_cell(record, columns.label),
        path=_clip_path(record, clip, root) if clip else "",
        text=text or None,
        choices=[choices] if choices else None,
        group=label_key(group) or None,
        fields=fields or None,
    )


def _clip_path(record: Record, clip: str, root: Path) -> str:
    inside = str(Path(clip).relative_to(root)) if Path(clip).is_relative_to(root) else clip
    try:
        return str(resolve_inside(root, inside))
    except InputError as error:
        raise record.error(str(error)) from None
