"""The models, and the assets that stand for their replies in the journal."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import dagster as dg

from emobench_assets.defs import paid_metadata
from emobench_assets.defs.calls import ASK, PLANNING_RESOURCES, fan_out, make_plan
from emobench_assets.defs.partitions import ONE_RUN, SAME_MODEL, by_model, key_of, parts_of
from emobench_assets.runs.last_settings import last_access
from emobench_assets.runs.worklists import worklists
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.journal import Journal
from emobench_assets.store.journal_entries import MODEL
from emobench_assets.store.table import Part


@dg.asset(
    partitions_def=by_model,
    backfill_policy=ONE_RUN,
    group_name="models",
    required_resource_keys={"home", "settings"},
)
def models(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
    """The models of emobench.yaml and of the journal. It costs nothing.

    To do everything for one model, open
    [all that follows from it](/assets/models?view=lineage&lineageScope=downstream&lineageDepth=20),
    press "Materialize all", and choose the model.
    """
    journal, settings = Journal(context.resources.home), context.resources.settings.load()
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
    partitions, upstream = paid_metadata.PARTITIONS[name], paid_metadata.UPSTREAM[name]
    role = paid_metadata.ROLES[name]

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
        skipped = {
            key_of(partitions, Part(model, None, subject)): paid_metadata.nothing_asked(reason)
            for (model, subject), reason in made.skipped.items()
        }
        for key, metadata in skipped.items():
            paid_metadata.report_partition(context, name, key, metadata)
        yield from fan_out(context, made.tasks)
        yield dg.Output(skipped, "skipped")

    @dg.op(
        name=f"finish_{name}", out=dg.Out(io_manager_key="store"), required_resource_keys={"home", "settings"}
    )
    def finish(
        context: dg.OpExecutionContext, skipped: Any, from_api: list[Any], from_local: list[Any]
    ) -> dg.Output[None]:
        """Dagster reports every partition of the run at this step's end, so each gets its own account."""
        home, lists = context.resources.home, defaultdict(list)
        for own in (own for task in (*from_api, *from_local) for own in worklists(Catalog(home), task)):
            lists[key_of(partitions, Part(*own.place))].append(own)
        for key, metadata in (
            skipped
            | {
                key: paid_metadata.asked(context.resources.home, own, context.run_id)
                for key, own in lists.items()
            }
        ).items():
            dg.AssetExecutionContext.get().add_asset_metadata(metadata, partition_key=key)
        version = paid_metadata.data_version(context.resources.home, name, context.partition_keys)
        return dg.Output(None, data_version=dg.DataVersion(version))

    def graph(**inputs: Any) -> Any:
        *routes, skipped = plan(**inputs)
        return finish(
            skipped, *(tasks.map(ask).collect() for tasks, ask in zip(routes, ASK.values(), strict=True))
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
