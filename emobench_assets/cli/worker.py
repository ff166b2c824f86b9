"""Take the steps that call models from a queue, until Ctrl-C. Needs `cluster:` in emobench.yaml."""

import argparse
import os
import warnings

from emobench_assets.errors import InputError

_CONCURRENCY = {"api": 4, "gpu": 1}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--queue", required=True, choices=_CONCURRENCY, help="api: models behind an API; gpu: local models"
    )
    parser.add_argument(
        "--concurrency",
        type=int,
        metavar="N",
        help="steps at a time, each with its model's max_workers requests; default: 4 for api, 1 for gpu",
    )
    parser.add_argument("--verbose", "-v", action="store_true", help="show Dagster's and Celery's logs")


def main(args: argparse.Namespace) -> int:
    from emobench_assets.settings import load_settings
    from emobench_assets.store.home import Home

    if args.concurrency is not None and args.concurrency < 1:
        raise InputError(f"--concurrency must be at least 1, not {args.concurrency}.")
    home = Home.open()
    cluster = load_settings(home).cluster
    if cluster is None:
        raise InputError(
            f"{home.settings} has no `cluster:`, so no step would come to a worker. Add that line, or set"
            " EMOBENCH_HOME to the shared home. See docs/cluster.md."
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
