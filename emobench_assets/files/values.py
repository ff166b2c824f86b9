"""The values of Python, NumPy, pandas and Arrow as the few that JSON has."""

import math
from collections.abc import Mapping, Set
from datetime import datetime, time
from typing import Any

from emobench_assets.files.grid import require_distinct
from emobench_assets.files.limits import MAX_DEPTH
from emobench_assets.files.text import too_deep, well_formed

# By name, so that pandas need not be imported.
_MISSING = ("NAType", "NaTType")


def plain(value: Any, place: str, depth: int = 1) -> Any:
    """Bytes, such as a clip within a file, are missing, as is NaN. Dates and decimals become text."""
    if type(value) is str:
        return well_formed(value)
    if value is None or type(value) in (int, bool):
        return value
    if type(value).__module__ == "numpy":
        # NumPy gives a time in nanoseconds as a number, and 0.1 in single precision as 0.10000000149.
        if value.dtype.kind in "Mm":
            value = value.astype(f"{value.dtype.kind}8[us]")
        value = (value.astype(str).astype(float) if value.dtype.kind == "f" else value).tolist()
    match value:
        case Mapping() | list() | tuple() | Set() if depth > MAX_DEPTH:
            raise too_deep(place)
        case Mapping():
            items = {well_formed(str(key)): plain(item, place, depth + 1) for key, item in value.items()}
            if len(items) < len(value):
                require_distinct(map(str, value), place)
            return items
        case list() | tuple():
            return [plain(item, place, depth + 1) for item in value]
        case Set():
            return sorted(plain(list(value), place, depth), key=str)
        case _ if value is None or isinstance(value, bytes | bytearray) or type(value).__name__ in _MISSING:
            return None
        case float():
            return float(value) if math.isfinite(value) else None
        case bool():
            return value
        case int():
            return int(value)
        case str():
            return well_formed(str.__str__(value))
        case datetime() if value.timetz() == time():
            return str(value.date())
    return well_formed(str(value))
