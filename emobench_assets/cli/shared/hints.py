"""Advice: hints, each shown once in a home, and the one next step with which a command ends.

What bears on a figure or on money is no hint, and is said every time.
"""

import logging
import shlex

from emobench_assets.store.home import Home

log = logging.getLogger(__name__)


def hint(home: Home, name: str, text: str) -> None:
    """Show the text unless this home has shown the hint of this name. A read-only home cannot remember that."""
    shown = home.root / "cache" / "hints" / name
    if shown.exists():
        return
    log.info("\nHint: %s", text)
    try:
        shown.parent.mkdir(parents=True, exist_ok=True)
        shown.touch()
    except OSError as error:
        log.debug("The hint will be shown again: %s", error)


def price_advice(home: Home) -> str:
    return (
        f"To see what a model costs, list it under `models` in {home.settings}, with"
        " `price: {input: ..., output: ...}` in dollars per million tokens."
    )


def print_next(purpose: str, *words: str) -> None:
    log.info("\nNext, to %s:\n  %s", purpose, shlex.join(["emobench", *words]))
