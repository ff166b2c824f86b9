"""EmotionBench's tables. None of these assets calls a model."""

import dagster as dg

from emobench_assets.defs.metadata import shown, table_asset, table_options
from emobench_assets.defs.partitions import model_by_questionnaire, partitions_of
from emobench_assets.defs.resources import HomeResource
from emobench_assets.emotionbench import schema
from emobench_assets.evaluation import tables
from emobench_assets.evaluation.freshness import WHOLE
from emobench_assets.evaluation.headlines import comparison_headlines
from emobench_assets.store.warehouse import Rows

GROUP = "emotionbench"


@table_asset(schema.SITUATIONS, GROUP)
def situations(context: dg.AssetExecutionContext, home: HomeResource) -> Rows:
    return shown(context, schema.SITUATIONS, tables.situations(home.inputs()))


@table_asset(schema.QUESTIONNAIRES, GROUP)
def questionnaires(context: dg.AssetExecutionContext, home: HomeResource) -> Rows:
    return shown(context, schema.QUESTIONNAIRES, tables.questionnaires(home.inputs()))


@dg.multi_asset(
    outs={
        table.name: dg.AssetOut(**table_options(table, GROUP))
        for table in (schema.EMOTIONBENCH_PUBLISHED, schema.HUMAN_PANAS)
    }
)
def published_figures(context: dg.AssetExecutionContext, home: HomeResource) -> tuple[Rows, Rows]:
    from emobench_assets.emotionbench.published import human_panas, published_scores

    inputs = home.inputs()
    return (
        shown(context, schema.EMOTIONBENCH_PUBLISHED, tables.whole(inputs, published_scores())),
        shown(context, schema.HUMAN_PANAS, tables.whole(inputs, human_panas())),
    )


@table_asset(
    schema.RESPONSES, GROUP, model_by_questionnaire, deps=["answers", "situations", "questionnaires"]
)
def responses(context: dg.AssetExecutionContext, home: HomeResource) -> Rows:
    return shown(
        context, schema.RESPONSES, tables.responses(home.inputs(), partitions_of(context.partition_keys))
    )


@table_asset(schema.SCORES, GROUP, model_by_questionnaire)
def scores(context: dg.AssetExecutionContext, home: HomeResource, responses: Rows) -> Rows:
    from emobench_assets.emotionbench.scoring import compute_scores

    frame = compute_scores(responses.frame, home.inputs().data.scoring_key)
    return shown(context, schema.SCORES, responses.derived(frame))


@table_asset(schema.COMPARISONS, GROUP, model_by_questionnaire)
def comparisons(context: dg.AssetExecutionContext, home: HomeResource, scores: Rows) -> Rows:
    from emobench_assets.emotionbench.comparison import compare_with_control

    rows = scores.derived(compare_with_control(scores.frame))
    return shown(context, schema.COMPARISONS, rows, comparison_headlines(home.inputs().journal))


@table_asset(schema.ALIGNMENT, GROUP, deps=["comparisons", "human_panas", "emotionbench_published"])
def alignment(context: dg.AssetExecutionContext, home: HomeResource) -> Rows:
    from emobench_assets.emotionbench.alignment import compute_alignment
    from emobench_assets.emotionbench.published import human_panas, published_scores

    stamps = {WHOLE: home.inputs().summary_stamp("alignment")}
    frame = compute_alignment(
        home.warehouse().read(schema.COMPARISONS).frame, human_panas(), published_scores()
    )
    return shown(context, schema.ALIGNMENT, Rows(frame, stamps))
