"""The jobs that cost nothing. `evaluate`, which calls models, is in asking.py."""

from typing import Any

import dagster as dg

from emobench_assets.defs.partitions import by_dataset, model_by_dataset, model_by_questionnaire
from emobench_assets.defs.table_partitions import partitions_of
from emobench_assets.errors import InputError
from emobench_assets.results.graph import RECIPES
from emobench_assets.runs.batches import collect_ended
from emobench_assets.runs.importing import finished_files, import_dropped
from emobench_assets.store.journal import Journal
from emobench_assets.store.open_batches import all_open_batches
from emobench_assets.workspace import Workspace


def _refresh_job(name: str, partitions: dg.PartitionsDefinition | None, description: str) -> Any:
    names = [table for table, recipe in RECIPES.items() if partitions_of(recipe.table) == partitions]
    tables = dg.AssetSelection.assets(*names)
    last = dg.AssetSelection.assets("snapshot", "report") | dg.AssetSelection.all_asset_checks()
    selection = tables.without_checks() if partitions else tables | last
    return dg.define_asset_job(name, selection, description=description, executor_def=dg.in_process_executor)


refresh_overview = _refresh_job(
    "refresh_overview", None, "The tables that span models, then the snapshot, the checks and the report."
)
REFRESH_JOBS = [
    _refresh_job("refresh_annotations", by_dataset, "The annotations table, from the added data."),
    _refresh_job("refresh_datasets", model_by_dataset, "The datasets' tables, from the journal."),
    _refresh_job(
        "refresh_questionnaires", model_by_questionnaire, "The questionnaires' tables, from the journal."
    ),
    refresh_overview,
]


@dg.op(required_resource_keys={"home"})
def import_finished_files(context: dg.OpExecutionContext) -> None:
    folder = context.resources.home
    for path in finished_files(folder):
        try:
            context.log.info("\n".join(import_dropped(Workspace(folder), path)))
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
