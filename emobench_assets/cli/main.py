"""Parses the command line, and turns errors into a message and an exit status."""

import argparse
import gc
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from emobench_assets.cli.shared import terminal
from emobench_assets.cli.shared.consent import command_with
from emobench_assets.cli.shared.parser import Parser, Section
from emobench_assets.errors import ConsentError, EmobenchError, describe, is_interruption
from emobench_assets.store import damage

# A command's module has a docstring, EXAMPLES, `add_arguments(parser)` and `main(args)`, which returns the exit
# status. Only the module of the command that was typed is imported. The file that it writes is `args.output`.
GROUPS = {
    "Evaluate models": {
        "data": "add a benchmark's data or your own",
        "run": "ask models, and score their replies",
        "status": "show what is done, partial and failed",
        "demo": "try both benchmarks with a small local model; needs no key",
    },
    "See the results": {
        "compare": "test whether one model is better than another",
        "slices": "find where a model, or the gap between two, stands out",
        "view": "see the samples and replies behind each score, in a browser",
        "report": "write a report, and the tables and charts for a paper",
        "export": "write one table, or one model's answers, to a file",
        "sql": "query the results",
    },
    "Share and tidy results": {
        "import": "score answers that another program collected",
        "correct": "correct how replies were read, from a file",
        "pack": "write replies and settings to a zip that can be published",
        "merge": "add the results of such a zip, or of another home",
        "rename": "give a model another name",
        "remove": "delete a model's results",
        "rebuild": "make every table again from the stored replies",
    },
    "Set up and automate": {
        "doctor": "check the installation, keys and data",
        "ui": "start Dagster's web interface, which also runs schedules",
        "worker": "take a share of the model calls, on one of several machines",
        "completion": "set up Tab completion in bash, zsh or fish",
        "help": "show a command's examples and flags",
    },
    "In place of the benchmark authors' scripts": {
        "eval": "score EmoBench-M result files, as eval.py does",
        "judge": "grade files of laughter explanations with a judge model",
        "score": "score an EmotionBench result file, as emotionbench_eval.py does",
        "analyze": "compare control and target files, as emotionbench_analyze.py does",
    },
}
COMMANDS = {name: summary for group in GROUPS.values() for name, summary in group.items()}
_MODULES = {"import": "import_results", "eval": "evaluate_files"}

_DESCRIPTION = """Measure the emotional intelligence of language and multimodal models.

Data, replies and results are kept in one folder, the home: ./emobench_home, or the one that EMOBENCH_HOME names.
Your settings go in its emobench.yaml."""
_EXAMPLES = """
    # Start here: add a file of labelled texts, ask two models, and see which is better
    emobench data add dataset tweets.csv --name tweets --text sentence --label emotion
    emobench run --model gpt-5.4 gpt-5.4-mini --platform openai --dataset tweets
    emobench compare gpt-5.4 gpt-5.4-mini
"""
_EPILOG = """A command's examples and flags:  emobench help COMMAND
Tab completion:                  eval "$(emobench completion bash)\""""

log = logging.getLogger("emobench_assets")


class _TopParser(Parser):
    def sections(self) -> Iterator[Section]:
        return ((title, None, list(group.items())) for title, group in GROUPS.items())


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


def build_parser(loaded: Collection[str]) -> Parser:
    """Only the commands that are `loaded` have their flags."""
    parser = _TopParser(prog="emobench", description=_DESCRIPTION, examples=_EXAMPLES, epilog=_EPILOG)
    parser.add_argument("--version", action="version", version=f"emobench {version('emobench')}")
    parser.add_commands("command", "COMMAND")
    for name, summary in COMMANDS.items():
        if name not in map(str.lower, loaded):
            parser.add_command(name, summary)
            continue
        module = importlib.import_module(f"emobench_assets.cli.{_MODULES.get(name, name)}")
        command = parser.add_command(name, summary, module.__doc__, module.EXAMPLES)
        command.set_defaults(main=module.main)
        module.add_arguments(command)
    return parser


def parsers_by_group() -> dict[str, list[Parser]]:
    """Every command's whole parser, under its group's title."""
    commands = build_parser(COMMANDS).commands
    return {title: [commands[name] for name in group] for title, group in GROUPS.items()}


def parse(argv: Sequence[str]) -> argparse.Namespace:
    named = [word for word in argv if word.lower() in COMMANDS]
    return build_parser(named[:1]).parse_args(argv)


def console() -> NoReturn:
    """The installed command: `main`, with the settings that belong to a whole process."""
    if "_ARGCOMPLETE" in os.environ:
        importlib.import_module("emobench_assets.cli.completion").complete()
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
        args = parse(argv or ["help"])
        if getattr(args, "verbose", False):
            log.setLevel(logging.DEBUG)
        _check_output(getattr(args, "output", None))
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


def _check_output(path: Path | None) -> None:
    if path and path.is_file():
        from emobench_assets.store.catalog import refuse_to_overwrite_data
        from emobench_assets.store.home import Home

        refuse_to_overwrite_data(Home.locate(), path)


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
