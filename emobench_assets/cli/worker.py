"""Take a share of the model calls on this machine, until Ctrl-C. It needs `cluster:` in emobench.yaml."""

import argparse
import os
import warnings

from emobench_assets.cli.shared.parser import Parser
from emobench_assets.errors import InputError

EXAMPLES = """
    # On a machine with a GPU, and on one that has the providers' keys
    emobench worker --queue gpu
    emobench worker --queue api --concurrency 8
"""

_CONCURRENCY = {"api": 4, "gpu": 1}


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "--queue",
        required=True,
        choices=_CONCURRENCY,
        help="which calls to take: api for models behind an API, or gpu for local models",
    )
    parser.add_argument(
        "--concurrency",
        type=int,
        metavar="N",
        help="how many models to ask at a time (default: 4 for api, 1 for gpu)",
    )
    parser.add_argument("--verbose", "-v", action="store_true", help="show Dagster's and Celery's logs")


def main(args: argparse.Namespace) -> int:
    from emobench_assets.workspace import Workspace

    if args.concurrency is not None and args.concurrency < 1:
        raise InputError(f"--concurrency must be at least 1, not {args.concurrency}.")
    workspace = Workspace.open()
    home, cluster = workspace.home, workspace.settings.cluster
    if cluster is None:
        raise InputError(
            f"{home.settings} has no `cluster:`, so no step would come to a worker. Add that line, or set"
            " EMOBENCH_HOME to the shared home. See docs/dagster.md."
        )

    from emobench_assets.defs.instance import open_instance

    with open_instance(home) as instance:
        from emobench_assets.defs.cluster.broker import Broker
        from emobench_assets.defs.cluster.worker import Worker

        os.environ["EMOBENCH_HOME"] = str(home.root)
        # Celery's advice to root is to use --uid, which this command does not have.
        warnings.filterwarnings("ignore", "You're running the worker with superuser")
        worker = Worker(instance, Broker(cluster), args.queue, args.verbose)
        return worker.serve(args.concurrency or _CONCURRENCY[args.queue])
