"""Write replies, settings, tokens and costs to a zip that you can publish, and that `emobench merge` reads.

It holds no key, address or clip, and the data's own text only as hashes.
"""

import argparse
import logging
from pathlib import Path

from emobench_assets.cli.shared.parser import Parser
from emobench_assets.errors import InputError

EXAMPLES = """
    # Every model, or only one
    emobench pack results.zip
    emobench pack results.zip --model gpt-5.4
"""

log = logging.getLogger(__name__)


def add_arguments(parser: Parser) -> None:
    parser.add_argument("output", type=Path, metavar="FILE.zip", help="the zip to write")
    parser.add_argument("--model", nargs="+", action="extend", help="only these models (default: all)")


def main(args: argparse.Namespace) -> int:
    from emobench_assets.sharing.bundle import count_replies
    from emobench_assets.sharing.packs import pack
    from emobench_assets.sharing.renaming import stored_name
    from emobench_assets.workspace import Workspace

    if args.output.suffix.lower() != ".zip":
        raise InputError(f"{args.output}: a pack is a zip. Give a name that ends in .zip.")
    journal = (workspace := Workspace.open()).journal
    models = list(dict.fromkeys(stored_name(journal, name) for name in args.model or journal.models()))
    done = "Replaced" if args.output.exists() else "Wrote"
    results, warnings = pack(workspace, args.output, models)
    print(
        f"{done} {args.output}, with {count_replies(results.lines)} of {', '.join(results.models)}.",
        flush=True,
    )
    results.warn_of_batches()
    for warning in warnings:
        log.warning("%s", warning)
    log.warning(
        "The replies are whole, and may quote the data, as may their reasoning and a service's error messages."
        " Check that the data's licence allows that before you publish the pack."
    )
    return 0
