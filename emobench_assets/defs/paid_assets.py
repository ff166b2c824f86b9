"""The models, and the assets that stand for their replies in the journal."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import dagster as dg

from emobench_assets.defs.asking import ASK, PLANNING_RESOURCES, fan_out, make_plan
from emobench_assets.defs.paid_events import described, journal_version, nothing_asked, paid_event, paid_key
from emobench_assets.defs.partitions import ONE_RUN, PAID, SAME_MODEL, by_model, parts_of
from emobench_assets.runs.forecast import stored_worklists
from emobench_assets.runs.notes import last_access
from emobench_assets.runs.plan import Plan
from emobench_assets.runs.summaries import PaidPartition, summary
from emobench_assets.store.journal_entries import MODEL
from emobench_assets.workspace import Workspace


@dg.asset(
    partitions_def=by_model,
    backfill_policy=ONE_RUN,
    group_name="models",
    required_resource_keys={"home"},
)
def models(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
    """The models of emobench.yaml and of the journal. It costs nothing.

    To do everything for one model, open
    [all that follows from it](/assets/models?view=lineage&lineageScope=downstream&lineageDepth=20),
    press "Materialize all", and choose the model.
    """
    workspace = Workspace(context.resources.home)
    journal, settings = workspace.journal, workspace.settings
    for model in context.partition_keys:
        entries = [spec.model_dump(mode="json", exclude_defaults=True) for spec in settings.entries(model)]
        platform = entries[0]["platform"] if entries else last_access(journal, model).get("platform")
        metadata = {
            "platform": platform or "none: its results were imported",
            "latest round": journal.latest_round(model),
            "settings": dg.MetadataValue.json(entries)
            if entries
            else "those of its last run on each subject",
        }
        context.add_asset_metadata(metadata, partition_key=model)
    # What a model has answered stays answered, so this never makes the paid assets stale.
    return dg.MaterializeResult(data_version=dg.DataVersion("1"))


def _paid_asset(name: str, group: str, description: str) -> dg.AssetsDefinition:
    partitions, role, upstream = PAID[name]

    @dg.op(
        name=f"plan_{name}",
        ins={other: dg.In(dg.Nothing) for other in upstream},
        out={**{kind: dg.DynamicOut() for kind in ASK}, "skipped": dg.Out()},
        required_resource_keys=PLANNING_RESOURCES,
    )
    def plan(context: dg.OpExecutionContext) -> Iterator[Any]:
        """Work out who is asked what."""
        chosen = [
            (str(part.model), str(part.subject)) for part in parts_of(partitions, context.partition_keys)
        ]
        made = make_plan(context, chosen, role)
        workspace, skipped = Workspace(context.resources.home), {}
        for (model, subject), reason in made.skipped.items():
            partition = PaidPartition(name, model, subject)
            skipped[paid_key(partition)] = metadata = nothing_asked(reason)
            context.log_event(paid_event(context.instance, workspace, partition, metadata))
        yield from fan_out(context, made)
        yield dg.Output(skipped, "skipped")

    @dg.op(name=f"finish_{name}", out=dg.Out(dg.Nothing), required_resource_keys={"home"})
    def finish(
        context: dg.OpExecutionContext, skipped: Any, from_api: list[Plan], from_local: list[Plan]
    ) -> Iterator[dg.Output[None]]:
        """Dagster reports every partition of the run at this step's end, so each gets its own account."""
        workspace, by_place = Workspace(context.resources.home), defaultdict(list)
        for model_run in (model_run for plan in (*from_api, *from_local) for model_run in plan.model_runs):
            for worklist in stored_worklists(workspace, model_run):
                by_place[worklist.place.model, worklist.place.subject].append(worklist)
        summaries = (summary(workspace, lists, context.run_id) for lists in by_place.values())
        asked = {paid_key(found.partition): described(workspace, found) for found in summaries}
        for key, metadata in (skipped | asked).items():
            dg.AssetExecutionContext.get().add_asset_metadata(metadata, partition_key=key)
        yield dg.Output(
            None, data_version=dg.DataVersion(journal_version(workspace, name, context.partition_keys))
        )

    def graph(**inputs: Any) -> Any:
        *routes, skipped = plan(**inputs)
        return finish(
            skipped, *(plans.map(ask).collect() for plans, ask in zip(routes, ASK.values(), strict=True))
        )

    return dg.graph_asset(
        name=name,
        description=f"{description} Materializing it calls a model for whatever the journal lacks.",
        ins={
            other: dg.AssetIn(
                dagster_type=dg.Nothing, partition_mapping=None if role == MODEL else SAME_MODEL
            )
            for other in upstream
        },
        group_name=group,
        partitions_def=partitions,
        backfill_policy=ONE_RUN,
        kinds={"json"},
    )(graph)


replies = _paid_asset("replies", "emobench_m", "A model's replies to a dataset, in the journal.")
judge_replies = _paid_asset("judge_replies", "emobench_m", "The judge's replies on a model's explanations.")
reader_replies = _paid_asset(
    "reader_replies", "emobench_m", "The second reader's replies on what the rules left unread."
)
answers = _paid_asset("answers", "emotionbench", "A model's replies to a questionnaire, in the journal.")

PAID_ASSETS = [models, replies, judge_replies, reader_replies, answers]
