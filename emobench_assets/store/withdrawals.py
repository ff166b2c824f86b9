"""Tells runs under way that replies or batches have been removed, renamed or cancelled.

A run holds no lock between its steps, and would otherwise take the gap for work that it still has to buy.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterable
from pathlib import Path

from emobench_assets.errors import EmobenchError
from emobench_assets.files.writing import write_text
from emobench_assets.store.digests import digest
from emobench_assets.store.home import Home

_Place = tuple[str, str, str]


def withdraw(home: Home, places: Iterable[_Place], what: str) -> None:
    """Call it before the change. `what` completes the sentence "Since this run began, ..."."""
    for place in places:
        write_text(_withdrawal_path(home, place), f"{uuid.uuid4().hex} {what}")


def last_withdrawal(home: Home, place: _Place) -> str:
    path = _withdrawal_path(home, place)
    return path.read_text("utf-8", "replace") if path.exists() else ""


def require_no_withdrawal(home: Home, place: _Place, seen: str) -> None:
    """`seen` is what `last_withdrawal` gave when the run was planned."""
    if (found := last_withdrawal(home, place)) not in (seen, ""):
        raise EmobenchError(
            f"since this run began, {found.partition(' ')[2]} ({place[2]}, round {place[1]}), so it asks no more."
            " Start another to go on."
        )


def _withdrawal_path(home: Home, place: _Place) -> Path:
    return home.locks / f"{digest(*place)}.withdrawn"
