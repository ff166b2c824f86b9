"""How much one file may hold. Whatever is within all of these is read in 4 GB of memory."""

from emobench_assets.errors import InputError

MAX_BYTES = 256 << 20
MAX_RECORDS = 1_000_000
MAX_COLUMNS = 1_000_000
MAX_CELLS = 20_000_000
MAX_CELL_LENGTH = 16_000_000
MAX_JSON_VALUES = 10_000_000
MAX_XML_ELEMENTS = 10_000_000
MAX_DEPTH = 64


class LimitError(InputError):
    """A file holds more than can be read."""


def require_within(count: int, limit: int, what: str, place: str) -> None:
    if count > limit:
        raise LimitError(f"{place}: more than the limit of {limit:,} {what}. Split the file.")
