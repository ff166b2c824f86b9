"""The viewer's addresses, for the pages that lead there: its own, the report's and Dagster's."""

from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlencode

from emobench_assets.errors import EmobenchError
from emobench_assets.files.writing import write_text
from emobench_assets.store.damage import read_marker
from emobench_assets.store.home import Home
from emobench_assets.store.table import Row

HOST, DEFAULT_PORT = "127.0.0.1", 3001
_LAST_PORT = "cache/viewer-port"


def viewer_origin(home: Home) -> str:
    """Where the home's viewer was last started."""
    port = read_marker(home.root / _LAST_PORT)
    return f"http://{HOST}:{port if port.isdigit() else DEFAULT_PORT}"


def remember_port(home: Home, port: int) -> None:
    # A read-only home can be viewed too.
    with suppress(EmobenchError):
        write_text(home.root / _LAST_PORT, str(port))


def side_name(row: Row) -> str:
    """One evaluation of a subject, as `emobench compare` also names it."""
    return f"{row['model']}@{row['round']}|{row['variant']}"


def samples_link(subject: str, sides: Iterable[str], to: str = "/samples", /, **filters: str | None) -> str:
    """Without the origin. A side is a model's name, or a `side_name`."""
    given = [(name, value) for name, value in filters.items() if value is not None]
    return f"{to}?{urlencode([('dataset', subject), *(('model', side) for side in sides), *given], safe='@')}"


def evaluation_link(row: Row, **filters: str | None) -> str:
    """For a row of any table that has the result's keys and a `subject`."""
    return samples_link(row["subject"], [side_name(row)], edition=row["edition"], **filters)
