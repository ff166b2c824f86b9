"""Showing where a field lies that is not at the top of its record."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any

from emobench_assets.files.grid import field_name
from emobench_assets.files.text import quoted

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
