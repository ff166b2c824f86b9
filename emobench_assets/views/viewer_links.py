"""The viewer's addresses, for the pages that lead there: its own, the report's and Dagster's."""

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from emobench_assets.errors import EmobenchError
from emobench_assets.files.writing import write_text
from emobench_assets.store.damage import read_marker
from emobench_assets.store.home import Home

if TYPE_CHECKING:
    from emobench_assets.results.records import EvaluationId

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


def samples_link(subject: str, sides: Iterable[str], to: str = "/samples", /, **filters: str | None) -> str:
    """Without the origin. A side is a model's name, or an `EvaluationId.name`."""
    given = [(name, value) for name, value in filters.items() if value is not None]
    return f"{to}?{urlencode([('dataset', subject), *(('model', side) for side in sides), *given], safe='@')}"


def evaluation_link(id_: "EvaluationId", **filters: str | None) -> str:
    return samples_link(id_.subject, [id_.name], edition=id_.edition, **filters)
