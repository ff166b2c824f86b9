"""Make every table again from the journal and the added data. No model is asked anything."""

import argparse

from emobench_assets.cli.shared.flags import add_verbose


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_verbose(parser)


def main(args: argparse.Namespace) -> int:
    from emobench_assets.cli.shared.engine import open_engine
    from emobench_assets.store.home import Home

    home = Home.open()
    with open_engine(home, args.verbose) as engine:
        engine.refresh(from_nothing=True)
    print(f"Rebuilt {home.snapshot}")
    return 0
