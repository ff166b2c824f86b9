"""Show a command's examples and flags, as its --help does."""

import argparse

from emobench_assets.cli.main import build_parser
from emobench_assets.cli.shared.parser import Parser
from emobench_assets.errors import find_name

EXAMPLES = """
    # A command, and a subcommand
    emobench help run
    emobench help data add dataset
"""


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "words", nargs="*", default=[], metavar="COMMAND", help="the command (default: list them all)"
    )


def main(args: argparse.Namespace) -> int:
    parser = build_parser(args.words[:1])
    for word in args.words:
        if parser.commands:
            complaint = f'{parser.prog} has no command "{word}".'
            parser = parser.commands[find_name(word, parser.commands, complaint)]
    parser.print_help()
    return 0
