"""Both benchmarks on the starter data, with a small local model. It shows the pipeline and measures nothing."""

import argparse
import logging

from emobench_assets.cli.shared.flags import add_verbose
from emobench_assets.errors import require_extra

MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", default=MODEL, help="a model on the Hugging Face hub, or a folder (default: %(default)s)"
    )
    parser.add_argument(
        "--limit", type=int, metavar="N", help="only the first N samples of each dataset, and situations"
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
        control_repeat=10,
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
