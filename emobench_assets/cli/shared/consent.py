"""Asking for a yes: at the terminal, or by --yes. Silence is not consent."""

import argparse
import logging
import os
import shlex
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

from emobench_assets.errors import ConsentError, Objection, as_flags, flag_of, looks_like_flag

log = logging.getLogger(__name__)


def add_yes(parser: argparse.ArgumentParser, to: str) -> None:
    parser.add_argument("--yes", action="store_true", help=f"agree, without being asked, to {to}")


def confirm(objections: Sequence[Objection | str], is_agreed: bool, if_not: str) -> None:
    """Raises ConsentError unless there is nothing to agree to, or the user agrees."""
    found = [Objection(objection) if isinstance(objection, str) else objection for objection in objections]
    if found and not is_agreed and not can_be_answered():
        raise ConsentError(found, if_not)
    for objection in found:
        log.warning("%s", objection.text)
    if found and not is_agreed and not says_yes("Go on?"):
        declined = ConsentError(found, if_not)
        declined.exit_status = 1
        raise declined


def command_with(argv: Sequence[str], settings: Mapping[str, object]) -> str:
    """The whole command, with these settings in place of its own."""
    replaced = {flag_of(name): isinstance(value, list) for name, value in settings.items() if name != "yes"}
    kept, to_skip = ["emobench"], 0
    for word in argv:
        if looks_like_flag(word):
            flag, has_value, _ = word.partition("=")
            to_skip = 0 if flag not in replaced else len(argv) if replaced[flag] else 1 if has_value else 2
        if to_skip:
            to_skip -= 1
        else:
            kept.append(word)
    return shlex.join([*kept, *as_flags(settings)])


def says_yes(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    # polars has set the system to resume a read that Ctrl-C interrupts.
    with suppress(AttributeError):
        signal.siginterrupt(signal.SIGINT, True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def can_be_answered() -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    try:
        # A job in the background would be suspended as it read.
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except (OSError, AttributeError):
        return True
