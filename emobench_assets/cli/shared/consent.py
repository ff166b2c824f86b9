"""Saying what a command is about to cost or hide and, at a terminal, asking first."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence

from emobench_assets.errors import EmobenchError

log = logging.getLogger(__name__)


def add_yes(parser: argparse.ArgumentParser, before: str) -> None:
    parser.add_argument("--yes", action="store_true", help=f"at a terminal, do not ask before {before}")


def confirm(warnings: Sequence[str], is_agreed: bool, if_not: str) -> None:
    """A script is warned and goes on."""
    for warning in warnings:
        log.warning("%s", warning)
    if warnings and not is_agreed and can_be_answered() and not says_yes("Go on?"):
        raise EmobenchError(f"{if_not} Answer y, or give --yes.")


def says_yes(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def can_be_answered() -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    try:
        # A job in the background would be suspended as it read.
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except (OSError, AttributeError):
        return True
