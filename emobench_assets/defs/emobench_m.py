"""EmoBench-M's tables. None of these assets calls a paid model."""

import dagster as dg

from emobench_assets.defs.metadata import shown, table_asset, table_options
from emobench_assets.defs.partitions import ONE_RUN, by_dataset, model_by_dataset, partitions_of
from emobench_assets.defs.resources import BertScoreResource, HomeResource
from emobench_assets.emobench_m.datasets import DATASETS
from emobench_assets.emobench_m.schema import LEADERBOARD
from emobench_assets.evaluation import tables
from emobench_assets.evaluation.freshness import WHOLE
from emobench_assets.evaluation.headlines import leaderboard_headlines, metric_headlines
from emobench_assets.samples import schema
from emobench_assets.store.warehouse import Rows

GROUP = "emobench_m"


@table_asset(schema.ANNOTATIONS, GROUP, by_dataset)
def annotations(context: dg.AssetExecutionContext, home: HomeResource) -> Rows:
    return shown(context, schema.ANNOTATIONS, tables.annotation_rows(home.inputs(), context.partition_keys))


@table_asset(schema.PREDICTIONS, GROUP, model_by_dataset, deps=["replies", "annotations"])
def predictions(context: dg.AssetExecutionContext, home: HomeResource) -> Rows:
    rows = tables.predictions(home.inputs(), partitions_of(context.partition_keys))
    return shown(context, schema.PREDICTIONS, rows)


@table_asset(schema.JUDGMENTS, GROUP, model_by_dataset, deps=["judge_replies", "predictions"])
def judgments(context: dg.AssetExecutionContext, home: HomeResource) -> Rows:
    return shown(
        context, schema.JUDGMENTS, tables.judgments(home.inputs(), partitions_of(context.partition_keys))
    )


@dg.multi_asset(
    name="score_predictions",
    outs={
        table.name: dg.AssetOut(**table_options(table, GROUP))
        for table in (schema.METRICS, schema.LABEL_METRICS, schema.CONFUSION)
    },
    partitions_def=model_by_dataset,
    backfill_policy=ONE_RUN,
)
def metrics(
    context: dg.AssetExecutionContext,
    home: HomeResource,
    bertscore: BertScoreResource,
    predictions: Rows,
    judgments: Rows,
) -> tuple[Rows, Rows, Rows]:
    from emobench_assets.samples.metrics import compute_confusion, compute_label_metrics, compute_metrics

    inputs = home.inputs()
    with bertscore.scorer(inputs) as scorer:
        frame = compute_metrics(
            predictions.frame, tables.by_current_judge(inputs, judgments.frame), DATASETS, scorer.score
        )
    return (
        shown(
            context, schema.METRICS, predictions.derived(frame, judgments), metric_headlines(inputs.journal)
        ),
        shown(
            context,
            schema.LABEL_METRICS,
            predictions.derived(compute_label_metrics(predictions.frame, DATASETS)),
        ),
        shown(context, schema.CONFUSION, predictions.derived(compute_confusion(predictions.frame, DATASETS))),
    )


@table_asset(LEADERBOARD, GROUP, deps=["metrics"])
def leaderboard(context: dg.AssetExecutionContext, home: HomeResource) -> Rows:
    from emobench_assets.emobench_m.leaderboard import build_leaderboard

    inputs = home.inputs()
    stamps = {WHOLE: inputs.summary_stamp("leaderboard")}
    frame = build_leaderboard(home.warehouse().read(schema.METRICS).frame)
    return shown(context, LEADERBOARD, Rows(frame, stamps), leaderboard_headlines(inputs.journal))
