"""Parses the command line, and turns errors into a message and an exit status."""

import argparse
import gc
import importlib
import io
import logging
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any, NoReturn

from emobench_assets.cli.shared import terminal
from emobench_assets.cli.shared.consent import NEGATIVE, command_with
from emobench_assets.errors import ConsentError, EmobenchError, InputError, describe, is_interruption, suggest
from emobench_assets.store import damage

# A command's module has a docstring, `add_arguments(parser)` and `main(args)`, which returns the exit status.
COMMANDS = {
    "demo": ("demo", "run both benchmarks on starter data with a small local model"),
    "data": ("data", "add a benchmark's data or your own to the home"),
    "run": ("run", "evaluate models"),
    "ui": ("ui", "start the Dagster UI, schedules and sensors"),
    "view": ("view", "see the samples behind each score, in a browser"),
    "sql": ("sql", "query the results"),
    "status": ("status", "show what is done, partial and failed"),
    "compare": ("compare", "test the difference between two models, rounds or variants"),
    "report": ("report", "write the HTML report"),
    "import": ("import_results", "bring results made elsewhere into the tables"),
    "export": ("export", "write results or any table to a file"),
    "eval": ("evaluate_files", "score EmoBench-M result files, as eval.py does"),
    "judge": ("judge", "judge files of laughter explanations"),
    "score": ("score", "score an EmotionBench result file, as emotionbench_eval.py does"),
    "analyze": ("analyze", "compare control and target files, as emotionbench_analyze.py does"),
    "rebuild": ("rebuild", "make every table again from the journal, with no model call"),
    "rename": ("rename", "give a model another name"),
    "remove": ("remove", "delete a model, or one of its rounds or variants"),
    "pack": ("pack", "write replies and settings to a zip that can be published"),
    "merge": ("merge", "add the results of a pack or of another home"),
    "doctor": ("doctor", "check the home, keys and clips, or what reaches a model"),
    "worker": ("worker", "take model calls from a queue, on one of several machines"),
}

log = logging.getLogger("emobench_assets")


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # Before Python 3.14, argparse takes any word that starts with "-" for a flag, unless all of it is a number.
        self._negative_number_matcher = NEGATIVE

    def error(self, message: str) -> NoReturn:
        if wrong := re.search(r"invalid choice: '(.*?)' \(choose from (.*)\)", message):
            choices = [choice.strip("' ") for choice in wrong[2].split(",")]
            message = f'{message[: wrong.start()]}"{wrong[1]}" is unknown. {suggest(wrong[1], choices)}'
        raise InputError(f"{message}\nSee: {self.prog} --help")

    def flags(self) -> Iterator[str]:
        for action in self._actions:
            yield from action.option_strings
            if isinstance(action.choices, dict):
                for parser in action.choices.values():
                    yield from parser.flags()


class _Stderr(logging.Handler):
    """Looks sys.stderr up at each message, so that messages print above a progress bar."""

    def __init__(self) -> None:
        super().__init__()
        self._damage: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        # A command reads a file many times.
        if record.name == damage.log.name:
            if record.getMessage() in self._damage:
                return
            self._damage.add(record.getMessage())
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        terminal.write(sys.stderr, f"{prefix}{record.getMessage()}\n")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="emobench", description="Measure the emotional intelligence of models.")
    parser.add_argument("--version", action="version", version=f"emobench {version('emobench')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, (module_name, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, allow_abbrev=False)
        if name in argv[:1]:
            module = importlib.import_module(f"emobench_assets.cli.{module_name}")
            command.description = module.__doc__
            command.set_defaults(main=module.main)
            module.add_arguments(command)
    args, unknown = parser.parse_known_args(argv)
    if unknown:
        word = unknown[0].partition("=")[0]
        hint = suggest(word, parser.flags()) if word.startswith("-") else "See --help."
        raise InputError(f'Unknown argument "{word}". {hint}')
    if "main" not in args:
        parser.print_help()
        parser.exit()
    return args


def console() -> NoReturn:
    """The installed command: `main`, with the settings that belong to a whole process."""
    # A scheduler's or a container's stop is handled as Ctrl-C is, also where a script has set that to be ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    # Importing Dagster and an SDK makes a million lasting objects, which the collector would scan over and over.
    gc.set_threshold(200_000, 10, 50)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log.handlers = [_Stderr()]
    log.setLevel(logging.INFO)
    log.propagate = False
    argv = sys.argv[1:] if argv is None else argv
    try:
        args = _parse(argv)
        if getattr(args, "verbose", False):
            log.setLevel(logging.DEBUG)
        status: int = args.main(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes stdout again at exit, which would print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except BaseException as error:
        message, status = _ending(error, argv)
        terminal.write(sys.stderr, f"{message}\n")
    return status


def _ending(error: BaseException, argv: Sequence[str]) -> tuple[str, int]:
    """The last words and the exit status. An error that is not the user's to mend is raised again."""
    if is_interruption(error):
        return "\nStopped. Nothing that was finished is lost; the same command resumes.", 1
    if isinstance(error, ConsentError):
        return f"error: {error.worded(partial(command_with, argv))}", error.exit_status
    if isinstance(error, EmobenchError):
        return f"error: {error}", error.exit_status
    if isinstance(error, OSError):
        return f"error: {describe(error)}", 1
    if isinstance(error, MemoryError):
        return "error: out of memory. Give the command more, or smaller files. No stored reply is lost.", 1
    raise error
