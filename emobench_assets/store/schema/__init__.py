"""Every table, with its columns and comments. The warehouse, the UI and the manual all read it from here."""

from emobench_assets.analysis import schema as analysis
from emobench_assets.emobench_m import schema as emobench_m
from emobench_assets.emotionbench import schema as emotionbench
from emobench_assets.samples import schema as samples
from emobench_assets.store.schema import overview
from emobench_assets.store.table import Table

TABLES: dict[str, Table] = {
    table.name: table
    for module in (samples, emobench_m, emotionbench, overview, analysis)
    for table in vars(module).values()
    if isinstance(table, Table)
}
