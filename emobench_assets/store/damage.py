"""Warnings about damaged files that a command can work around. Other damage raises EmobenchError."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)


def report_damage(message: str) -> None:
    """The message names the file, what follows from the damage, and the remedy."""
    log.warning("%s", message)


@contextmanager
def collecting_damage() -> Iterator[list[str]]:
    """What is reported within the block goes to the list, and is not shown."""
    found: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        found.append(record.getMessage())
        return False

    log.addFilter(keep)
    try:
        yield found
    finally:
        log.removeFilter(keep)


def read_replaceable(path: Path, is_sound: Callable[[Any], object], consequence: str) -> Any:
    """The value in a JSON file that can be done without; None if the file is absent or damaged."""
    try:
        if is_sound(value := json.loads(path.read_bytes())):
            return value
    except FileNotFoundError:
        return None
    except ValueError:
        pass
    report_damage(f"{path} is damaged. {consequence}")
    return None


def read_marker(path: Path) -> str:
    """The text of a file that is only ever compared; empty if it is absent or damaged."""
    try:
        return path.read_text(encoding="ascii")
    except (FileNotFoundError, ValueError):
        return ""
