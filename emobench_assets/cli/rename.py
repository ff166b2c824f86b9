"""Give a model another name in the tables. It keeps its replies, its rounds and its id at the service."""

import argparse
import logging

from emobench_assets.cli.shared.flags import add_verbose

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD")
    parser.add_argument("new", metavar="NEW")
    add_verbose(parser)


def main(args: argparse.Namespace) -> int:
    from emobench_assets.sharing.guards import Unfinished
    from emobench_assets.sharing.renaming import has_moved, rename_model, stored_name
    from emobench_assets.workspace import Workspace

    workspace = Workspace.open()
    home, journal = workspace.home, workspace.journal
    unfinished = Unfinished(home, ("rename", args.old, args.new))
    if (noted := unfinished.noted()) and has_moved(journal, noted[0], args.new):
        old, remarks = noted[0], []
    else:
        old = stored_name(journal, args.old)
        remarks = rename_model(workspace, old, args.new, lambda: unfinished.begin(old))
    print(f"Renamed {old} to {args.new}.", flush=True)
    for remark in remarks:
        log.info("%s", remark)

    import dagster as dg

    from emobench_assets.cli.shared.engine import open_engine
    from emobench_assets.defs.paid_metadata import PARTITIONS
    from emobench_assets.defs.partitions import key_of, parts_of

    with open_engine(home, args.verbose) as engine:
        # Or the UI would show the new name's partitions as never asked.
        for asset, partitions in PARTITIONS.items():
            for part in parts_of(partitions, engine.instance.get_materialized_partitions(dg.AssetKey(asset))):
                if part.model == old:
                    key = key_of(partitions, part._replace(model=args.new))
                    event = dg.AssetMaterialization(asset, None, {"renamed from": old}, key)
                    engine.instance.report_runless_asset_event(event)
        engine.refresh(with_report=home.report.exists())
    unfinished.end()
    return 0
