"""What a response's headers say of the service's rate limits: how many more requests it takes, and until when."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

_REMAINING = re.compile(r"(?:rate|token)limit.*remaining")
_SECONDS = {"h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001, "": 1.0}
_PART = r"(\d+(?:\.\d+)?)(ms|h|m|s|$)"
_YEAR_2001 = 1e9


class Allowance(NamedTuple):
    name: str
    requests: int
    seconds: float
    """Until it is renewed."""


def allowances(headers: Mapping[str, str], input_tokens: int, output_tokens: int) -> Iterator[Allowance]:
    """One for each pair of headers such as x-ratelimit-remaining-tokens and x-ratelimit-reset-tokens.

    A limit on tokens counts in requests of the given size. A header that cannot be read is passed over.
    """
    for name in filter(_REMAINING.search, headers):
        tokens = input_tokens * ("output" not in name) + output_tokens * ("input" not in name)
        with suppress(KeyError, ValueError, OverflowError):
            if (left := int(float(headers[name]))) >= 0:
                each = max(tokens, 1) if "token" in name else 1
                yield Allowance(
                    name, left // each, _seconds_until(headers[name.replace("remaining", "reset")])
                )


def _seconds_until(reset: str) -> float:
    """From a span such as 6m0s, a number of seconds, a Unix time in seconds or milliseconds, or an ISO time."""
    if not re.fullmatch(f"(?:{_PART})+", reset):
        return datetime.fromisoformat(reset).timestamp() - time.time()
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, reset))
    if seconds < _YEAR_2001:
        return seconds
    return (seconds if seconds < 1000 * _YEAR_2001 else seconds / 1000) - time.time()
