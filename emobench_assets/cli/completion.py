"""Print the code with which a shell completes commands, flags, files, and the names of models and datasets.

Put your shell's example in its start-up file: ~/.bashrc, ~/.zshrc (after compinit) or ~/.config/fish/config.fish.
"""

import argparse
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from emobench_assets.cli.main import COMMANDS, build_parser
from emobench_assets.cli.shared.parser import Parser
from emobench_assets.errors import EmobenchError

if TYPE_CHECKING:
    from emobench_assets.workspace import Workspace

EXAMPLES = """
    # bash
    eval "$(emobench completion bash)"
    # zsh
    eval "$(emobench completion zsh)"
    # fish
    emobench completion fish | source
"""


def add_arguments(parser: Parser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), metavar="SHELL", help="bash, zsh or fish")


def main(args: argparse.Namespace) -> int:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["emobench"], use_defaults=False, shell=args.shell))
    return 0


def complete() -> None:
    """Answer the shell, which has started this process for a Tab, and exit. What a value is, its metavar says."""
    from argcomplete.completers import ChoicesCompleter, FilesCompleter
    from argcomplete.finders import CompletionFinder

    parser = build_parser(os.environ.get("COMP_LINE", "").split()[1:2])
    for action in (action for each in parser.with_subcommands() for action in each.arguments()):
        if action.type is Path or action.metavar == "FILE":
            vars(action)["completer"] = FilesCompleter()
        elif (value := action.metavar or action.dest.upper()) in _NAMES and not action.choices:
            vars(action)["completer"] = partial(_names, _NAMES[value])
    CompletionFinder()(parser, always_complete_options=False, default_completer=ChoicesCompleter([]))


def _names(find: Callable[["Workspace"], Iterable[str]], **_: object) -> list[str]:
    from emobench_assets.store.home import Home
    from emobench_assets.workspace import Workspace

    try:
        # Not Workspace.open, which would prepare the home.
        return list(find(Workspace(Home.locate())))
    except (EmobenchError, OSError):
        return []


def _models(workspace: "Workspace") -> list[str]:
    return [*workspace.journal.models(), *workspace.settings.model_names]


def _subjects(kind: int, workspace: "Workspace") -> list[str]:
    from emobench_assets.workspace import studies

    return studies(workspace.catalog)[kind].in_home()


def _rounds(workspace: "Workspace") -> list[str]:
    return [name for model in workspace.journal.models() for name in workspace.journal.rounds(model)]


def _platforms(workspace: "Workspace") -> list[str]:
    from emobench_assets.llm.registry import platform_names

    return platform_names(workspace.settings.platforms)


def _queried(sql: str, workspace: "Workspace") -> list[str]:
    from emobench_assets.store.snapshot import connect

    with connect(workspace.home) as db:
        return [name for (name,) in db.execute(sql).fetchall()]


_NAMES: dict[object, Callable[["Workspace"], Iterable[str]]] = {
    **dict.fromkeys(("MODEL", "A", "B", "C", "OLD"), _models),
    "DATASET": partial(_subjects, 0),
    "QUESTIONNAIRE": partial(_subjects, 1),
    "ROUND": _rounds,
    "TABLE": partial(_queried, "SHOW TABLES"),
    "VARIANT": partial(_queried, "SELECT DISTINCT variant FROM evaluations"),
    "PLATFORM": _platforms,
    "PROMPT": lambda workspace: workspace.settings.prompts,
    "COMMAND": lambda _: COMMANDS,
}
