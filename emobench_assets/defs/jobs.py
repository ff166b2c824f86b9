"""The jobs that cost nothing. `evaluate`, which calls models, is in calls.py."""

import dagster as dg

from emobench_assets.defs.refresh import JOBS
from emobench_assets.defs.table_asset import TABLE_ASSETS
from emobench_assets.errors import InputError
from emobench_assets.runs.collecting import collect_ended
from emobench_assets.runs.inbox import finished_files, import_dropped
from emobench_assets.store.journal import Journal
from emobench_assets.store.open_batches import all_open_batches


def _selection(partitions: dg.PartitionsDefinition | None) -> dg.AssetSelection:
    tables = dg.AssetSelection.assets(
        *(name for name, own in TABLE_ASSETS.items() if own.partitions == partitions)
    )
    last = dg.AssetSelection.assets("snapshot", "report") | dg.AssetSelection.all_asset_checks()
    return tables.without_checks() if partitions else tables | last


REFRESH_JOBS = [
    dg.define_asset_job(
        name, _selection(partitions), description=description, executor_def=dg.in_process_executor
    )
    for partitions, (name, description) in JOBS.items()
]


@dg.op(required_resource_keys={"home"})
def import_finished_files(context: dg.OpExecutionContext) -> None:
    folder = context.resources.home
    for path in finished_files(folder):
        try:
            context.log.info("\n".join(import_dropped(folder, path)))
        except InputError as error:
            context.log.warning(f"Set aside in inbox/refused: {error}")


@dg.job(executor_def=dg.in_process_executor, description="Import the finished files in the home's inbox/.")
def import_inbox() -> None:
    import_finished_files()


@dg.op(required_resource_keys={"home"})
def collect_ended_batches(context: dg.OpExecutionContext) -> None:
    journal = Journal(context.resources.home)
    if problems := collect_ended(journal, all_open_batches(journal)):
        raise dg.Failure("\n".join(problems), allow_retries=False)


@dg.job(executor_def=dg.in_process_executor, description="Store the replies of the batches that have ended.")
def collect_batches() -> None:
    collect_ended_batches()
