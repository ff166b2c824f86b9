"""The records in one JSON value, in the layouts that people and pandas write."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any

from emobench_assets.errors import InputError
from emobench_assets.files.grid import field_name, require_distinct
from emobench_assets.files.text import quoted


def table_in(value: Any, known: Collection[str], place: str) -> tuple[str, list[Any]] | None:
    """The path to the records, and the records. None where the value is itself one record.

    `known`, the fields that the caller reads, tell a column's name from a record's id.
    """
    if not isinstance(value, dict) or not value:
        return ("", value) if isinstance(value, list) else None
    outer = _count(value, known)
    lists = {name: item for name, item in value.items() if isinstance(item, list)}
    if {"columns", "data"} <= lists.keys() and value.keys() <= {"columns", "index", "data"}:
        return "", _from_split(lists, place)
    if value.keys() == {"schema", "data"} and "data" in lists and isinstance(value["schema"], dict):
        return "data[].", _without_index(lists["data"], value["schema"])
    if all(isinstance(item, dict) for item in value.values()):
        inner = {key for item in value.values() for key in item}
        fit = _count(inner, known)
        if outer < fit or not (outer or all(map(str.isdigit, inner))):
            return "*.", [_with_id(item, key) for key, item in value.items()]
        return "", _from_columns(value)
    of_records = [name for name, items in lists.items() if all(isinstance(item, dict) for item in items)]
    if len(value) == len(lists) > max(len(of_records), 1) and (outer or not of_records):
        return "", _from_lists(lists, place)
    if not outer and len(of_records) == 1:
        return f"{of_records[0]}[].", lists[of_records[0]]
    return None


def _count(names: Iterable[str], known: Collection[str]) -> int:
    return sum(field_name(name) in known for name in names)


def _with_id(record: dict[str, Any], key: Any) -> dict[str, Any]:
    return record if "id" in map(field_name, record) else {"id": key, **record}


def _with_index(records: list[dict[str, Any]], index: Collection[Any]) -> list[dict[str, Any]]:
    """pandas' index as the ids, unless it only numbers the rows."""
    if len(index) != len(records) or set(map(str, index)) == set(map(str, range(len(records)))):
        return records
    return list(map(_with_id, records, index))


def _without_index(records: list[Any], schema: dict[str, Any]) -> list[Any]:
    """orient="table" makes a column of an index that has no name."""
    if schema.get("primaryKey") != ["index"] or not all(isinstance(record, dict) for record in records):
        return records
    return _with_index(records, [record.pop("index", None) for record in records])


def _from_columns(columns: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    records: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, column in columns.items():
        for key, item in column.items():
            records[key][name] = item
    return _with_index(list(records.values()), records)


def _from_lists(columns: dict[str, list[Any]], place: str) -> list[dict[str, Any]]:
    first, *others = columns
    for name in others:
        if len(columns[name]) != len(columns[first]):
            raise InputError(
                f"{place}: {quoted(first)} has {len(columns[first]):,} values, but {quoted(name)} has "
                f"{len(columns[name]):,}. Give each column a value for every record."
            )
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _from_split(table: dict[str, list[Any]], place: str) -> list[dict[str, Any]]:
    names = list(map(str, table["columns"]))
    require_distinct(names, place)
    for number, row in enumerate(table["data"], 1):
        if not isinstance(row, list) or len(row) != len(names):
            raise InputError(
                f'{place}, record {number}: give a list of {len(names)} values, as "columns" has.'
            )
    return _with_index([dict(zip(names, row, strict=True)) for row in table["data"]], table.get("index", ()))


_ITEMS_SEARCHED = 100
_PATHS_SHOWN = 4


def nested_paths(
    records: Iterable[dict[str, Any]], fields: Collection[str], prefix: str = ""
) -> dict[str, str]:
    """Paths such as utterances[].text, each with the one of `fields` in which it ends."""

    def search(value: Any, path: str) -> Iterator[tuple[str, str]]:
        if isinstance(value, list):
            for item in value[:_ITEMS_SEARCHED]:
                yield from search(item, f"{path}[]")
        elif isinstance(value, dict):
            for key, item in islice(value.items(), _ITEMS_SEARCHED):
                if field_name(key) in fields:
                    yield f"{path}.{key}", field_name(key)
                yield from search(item, f"{path}.{key}")

    return {
        path: field
        for record in islice(records, _ITEMS_SEARCHED)
        for name, value in record.items()
        for path, field in search(value, prefix + name)
    }


def nesting_message(paths: Iterable[str]) -> str:
    return (
        f"the values are nested, as {', '.join(map(quoted, islice(paths, _PATHS_SHOWN)))}. Flatten the file to one "
        "record for each sample. For a dataset, you can do that in Python and give the frame to add_dataset."
    )
