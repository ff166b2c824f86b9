"""Numbers and lists as the report writes them."""

import re
from collections.abc import Iterable

MISSING = "–"
ONE_BY_ONE = 4
"""Up to this many results get a sentence each; more are summed up."""

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def printable(text: str) -> str:
    """Without control characters, or marks that would reverse the text around it."""
    return _UNPRINTABLE.sub("\ufffd", text)


def number(value: float | None, form: str = ".1f", missing: str = MISSING) -> str:
    return missing if value is None else format(value, form)


def interval(value: float | None, low: float | None, high: float | None, form: str = ".1f") -> str:
    """Such as `52.4 (48.0 to 56.7)`."""
    if value is None or low is None or high is None:
        return number(value, form)
    return f"{value:{form}} ({low:{form}} to {high:{form}})"


def movement(diff: float, low: float | None, high: float | None, up: str, down: str) -> str:
    """Such as `falls by 12.0 (8.1 to 15.9)`, with the verbs `up` and `down`."""
    if diff > 0:
        return f"{up} by {interval(diff, low, high)}"
    return f"{down} by {interval(-diff, high and -high, low and -low)}"


def shortened(text: str, most: int) -> str:
    """Without its middle, since an answer stands at the start or at the end."""
    if len(text) <= most + 40:
        return text
    return f"{text[: most // 2]} [… {len(text) - most:,} characters …] {text[-(most // 2) :]}"


def points(share: float | None) -> float | None:
    return None if share is None else 100 * share


def p_value(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else number(p, ".3f")


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.2f}" if cost >= 1 else f"${cost:.4f}"


def count(amount: int, noun: str, plural: str | None = None) -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def sentences(*texts: str | None) -> list[str]:
    """Each sentence of these texts, once."""
    return list(dict.fromkeys(own for text in texts if text for own in re.split(r"(?<=\.) (?=[A-Z])", text)))


def listed(items: Iterable[str], most: int = 3) -> str:
    """Such as `a, b, c and 4 more`. Semicolons part items that hold commas."""
    names = list(dict.fromkeys(items))
    if len(names) > most + 1:
        names[most:] = [f"{len(names) - most} more"]
    if len(names) < 2:
        return "".join(names)
    if any(", " in name for name in names):
        return f"{'; '.join(names[:-1])}; and {names[-1]}"
    return f"{', '.join(names[:-1])} and {names[-1]}"
