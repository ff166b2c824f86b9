"""`add_dataset`: bring samples into the home, as `emobench data add dataset` does."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from emobench_assets.api.arguments import as_list, explained, require_types
from emobench_assets.api.frames import is_column, table_of
from emobench_assets.errors import ConsentError, InputError, refuse_unless
from emobench_assets.files.options import FileOptions
from emobench_assets.files.values import plain
from emobench_assets.own_data.labels import GivenLabels
from emobench_assets.own_data.reading import Columns, read_table
from emobench_assets.results.refresh import refresh
from emobench_assets.runs.data_changes import NOTHING_ADDED, add_own_dataset
from emobench_assets.runs.stranded import require_journal
from emobench_assets.samples.annotations import list_annotations
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.home import Home
from emobench_assets.workspace import Workspace


def add_dataset(
    data: Any,
    *,
    name: str,
    label: str,
    text: str | None = None,
    clip: str | None = None,
    id: str | None = None,
    choices: str | None = None,
    group: str | None = None,
    slice: str | Sequence[str] = (),
    question: str | None = None,
    free_text: bool = False,
    labels: Iterable[str | float] | Mapping[Any, str] | None = None,
    append: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
    no_header: bool = False,
    yes: bool = False,
    home: Path | str | None = None,
) -> pl.DataFrame:
    """Add a dataset of your own, and return its rows of `annotations`. Each keyword is a flag of `data add dataset`.

    `data` is a file's path, a list of dicts, a dict of columns, or a polars, pandas, Arrow or Hugging Face table.
    `labels` lists all the labels, or maps codes to their names.

    Raises InputError, and changes nothing, if the data is wrong or the change needs `yes=True`.
    """
    named = {"text": text, "clip": clip, "id": id, "choices": choices, "group": group}
    words = {**named, "question": question, "encoding": encoding, "sheet": sheet}
    switches = {"free_text": free_text, "append": append, "no_header": no_header, "yes": yes}
    require_types(str, "text", name=name, label=label)
    require_types(str | None, "text", **words)
    require_types(bool, "True or False", **switches)
    require_types(str | PathLike | None, "a path", home=home)
    columns, options = Columns(label, **named, slice=as_list(slice)), FileOptions(encoding, sheet, no_header)
    listed = None if labels is None else _as_text(labels)
    with explained():
        if isinstance(data, str | PathLike):
            table = read_table(Path(data).expanduser(), columns, options)
        elif options == FileOptions():
            table = table_of(data, label)
        else:
            raise InputError(
                "encoding, sheet and no_header say how to read a file. Leave them out, or give a path."
            )
        require_journal(opened := Home.open(create=True, given=home))
        try:
            source = add_own_dataset(
                opened,
                name,
                table,
                columns,
                question=question,
                free_text=free_text,
                labels=listed,
                append=append,
                confirm=partial(refuse_unless, yes, unchanged=NOTHING_ADDED),
            )
        except ConsentError as error:
            given = {"name": name, "label": label, **words, "slice": slice, "labels": listed, **switches}
            raise InputError(error.worded(partial(_call, given | {"home": home and str(home)}))) from None
        refresh(Workspace(opened))
        return list_annotations(Catalog(opened), [source])


def _as_text(labels: Any) -> GivenLabels:
    def text(value: object) -> str:
        if not isinstance(word := plain(value, "labels"), str | int | float):
            raise InputError(f"labels must hold text or numbers, and has {value!r}.")
        return str(word).lower() if isinstance(word, bool) else str(word)

    if isinstance(labels, Mapping):
        return {text(code): text(name) for code, name in labels.items()}
    if not is_column(labels):
        raise InputError(
            f"labels must be a list, or a dict from codes to names, not {type(labels).__name__}."
        )
    return list(map(text, labels))


def _call(given: Mapping[str, object], instead: Mapping[str, object]) -> str:
    """The whole call, with other keywords. The data is not spelled out."""
    keywords = (f"{key}={value!r}" for key, value in {**given, **instead}.items() if value)
    return f"add_dataset(..., {', '.join(keywords)})"
