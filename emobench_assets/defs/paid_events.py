"""Telling Dagster which partitions a run asks, how far each has come, and what that cost."""

from collections.abc import Collection, Sequence
from typing import Any

import dagster as dg

from emobench_assets.defs.event_log import materialization, report_planned
from emobench_assets.defs.instance import COST_TAG, SETTLED_TAG, TOKENS_TAG
from emobench_assets.defs.messages import for_the_ui
from emobench_assets.defs.partitions import PAID, key_of, parts_of, register_partitions
from emobench_assets.defs.previews import links
from emobench_assets.results.usage import Spending
from emobench_assets.runs.plan import ModelRun
from emobench_assets.runs.progress import Progress
from emobench_assets.runs.summaries import Bill, PaidPartition, Summary, bill, finished, paid_partitions
from emobench_assets.runs.worklists import Worklist
from emobench_assets.store.digests import digest
from emobench_assets.store.table import TablePartition
from emobench_assets.views.wording import dollars
from emobench_assets.workspace import Workspace


class StepProgress(Progress):
    def __init__(self, context: dg.OpExecutionContext, workspace: Workspace) -> None:
        super().__init__()
        self._context, self._workspace = context, workspace

    def begin(self, model_runs: Sequence[ModelRun]) -> None:
        context = self._context
        context.instance.add_run_tags(context.run_id, {SETTLED_TAG: "false"})
        # Dagster has planned the partitions of an asset's own run.
        for partition in () if context.has_assets_def else paid_partitions(model_runs):
            announce(context.instance, context.run, partition)

    def end(self, lists: Sequence[Worklist]) -> None:
        """Each finished partition is reported at once, so that another's failure does not mark it failed."""
        context, workspace = self._context, self._workspace.with_current_data()
        register_partitions(context.instance, workspace)
        for summary in finished(workspace, lists, context.run_id):
            context.log_event(answered(context.instance, workspace, summary))
        context.instance.add_run_tags(context.run_id, cost_tags(bill(workspace, [context.run_id])))


def announce(instance: dg.DagsterInstance, run: dg.DagsterRun, partition: PaidPartition) -> None:
    """An announced partition shows as under way, and as failed if the run fails before it is reported."""
    report_planned(instance, run, partition.asset, paid_key(partition))


def answered(instance: dg.DagsterInstance, workspace: Workspace, summary: Summary) -> dg.AssetMaterialization:
    return paid_event(instance, workspace, summary.partition, described(workspace, summary))


def paid_event(
    instance: dg.DagsterInstance, workspace: Workspace, partition: PaidPartition, metadata: dict[str, Any]
) -> dg.AssetMaterialization:
    asset, key = partition.asset, paid_key(partition)
    versions = "1", journal_version(workspace, asset, [key])
    return materialization(instance, asset, key, metadata, versions, PAID[asset].upstream)


def paid_key(partition: PaidPartition) -> str:
    return key_of(PAID[partition.asset].partitions, TablePartition(partition.model, None, partition.subject))


def journal_version(workspace: Workspace, asset: str, keys: Collection[str]) -> str:
    """The journal's stamps in these partitions."""
    journal, parts = workspace.journal, parts_of(PAID[asset].partitions, keys)
    places = (place for model in sorted({str(p.model) for p in parts}) for place in journal.places(model))
    chosen = (place for place in places if TablePartition(place.model, None, place.subject) in parts)
    return digest([journal.signature(place, PAID[asset].role) for place in chosen])


def described(workspace: Workspace, summary: Summary) -> dict[str, Any]:
    if summary.why_empty:
        return nothing_asked(summary.why_empty)
    return {
        "answered": "; ".join(summary.answered),
        "dagster/row_count": summary.replies,
        "bought": summary.spent.calls,
        "reused": summary.reused,
        "cost": dollars(summary.spent.cost),
        "tokens": _tokens(summary.spent),
        "round": summary.round,
        "variant": "; ".join(summary.variants),
        "edition": summary.edition,
        **links(
            workspace.home, TablePartition(summary.partition.model, summary.round, summary.partition.subject)
        ),
    }


def nothing_asked(reason: str) -> dict[str, Any]:
    return {"answered": f"0 asked. {for_the_ui(reason)}", "dagster/row_count": 0, "bought": 0}


def cost_tags(paid: Bill) -> dict[str, str]:
    is_partial = paid.spent.cost is None and paid.known_cost
    cost = f"at least {dollars(paid.known_cost)}" if is_partial else dollars(paid.spent.cost)
    return {COST_TAG: cost, TOKENS_TAG: _tokens(paid.spent)}


def _tokens(spent: Spending) -> str:
    if spent.input_tokens is None or spent.output_tokens is None:
        return "unknown"
    return f"{spent.input_tokens:,} in, {spent.output_tokens:,} out"
