"""Try both benchmarks with a small model that runs on this machine. It needs no key and costs nothing.

It downloads the model once and uses the built-in starter data, so its scores show the steps and measure nothing.
"""

import argparse
import logging

from emobench_assets.cli.shared.flags import add_verbose
from emobench_assets.cli.shared.parser import Parser
from emobench_assets.errors import require_extra

EXAMPLES = """
    # The whole demo, or a shorter one
    emobench demo
    emobench demo --limit 2
"""

MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"

log = logging.getLogger(__name__)


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "--model", default=MODEL, help=f"a model on the Hugging Face hub, or its folder (default: {MODEL})"
    )
    parser.add_argument(
        "--limit",
        type=int,
        metavar="N",
        help="ask only the first N samples of each dataset, and the first N situations (default: all)",
    )
    add_verbose(parser)


def main(args: argparse.Namespace) -> int:
    require_extra("local", "The demo", "torch", "transformers")

    from emobench_assets.cli.shared.evaluation import evaluate
    from emobench_assets.runs.preflight import make_plan
    from emobench_assets.study.selection import Selection
    from emobench_assets.workspace import Workspace

    workspace = Workspace.open(create=True)
    log.info("Running %s on the starter data, in %s.", args.model, workspace.home.root)
    selection = Selection(
        models=[args.model],
        edition="starter",
        limit=args.limit,
        repeat=2,
        controls=10,
        # A judge or a second reader in emobench.yaml may be a paid one.
        judge=False,
        reader=False,
        # Nothing here costs money.
        yes=True,
        overrides={
            "platform": "local",
            "constrained": True,
            "frames": 2,
            "frame_size": 256,
            "max_tokens": 48,
        },
    )
    return evaluate(workspace, make_plan(workspace, selection), args.verbose)
