"""Every table that the assets declare, and a way to fill one without running them."""

import emobench_assets.results.tables  # noqa: F401  Importing it registers the tables.
from emobench_assets.results.graph import RECIPES
from emobench_assets.store.table import WHOLE, TablePartition
from emobench_assets.store.warehouse import Warehouse

TABLES = {name: asset.table for name, asset in RECIPES.items()}


def publish(home, frames):
    """A snapshot with these frames, by their tables' names; the other tables are empty."""
    warehouse = Warehouse(home)
    with warehouse.database.held():
        for name, frame in frames.items():
            table = TABLES[name]
            found = frame.select(table.parted_by).unique().rows()
            parts = (
                [TablePartition(**dict(zip(table.keys, row, strict=True))) for row in found]
                if table.keys
                else [WHOLE]
            )
            if frame.height:
                warehouse.write(table, frame, dict.fromkeys(parts, "made by a test"))
        warehouse.publish(list(TABLES.values()))
