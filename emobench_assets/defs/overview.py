"""What spans both benchmarks, and what people open: the snapshot and the report."""

import dagster as dg

from emobench_assets.analysis.schema import ABLATIONS, DRIFT
from emobench_assets.defs.metadata import shown, table_asset, table_options
from emobench_assets.defs.resources import HomeResource
from emobench_assets.evaluation import tables
from emobench_assets.evaluation.accounts import accounts
from emobench_assets.evaluation.freshness import REPORT_CODE, code_version
from emobench_assets.store.schema import TABLES
from emobench_assets.store.schema import overview as schema
from emobench_assets.store.warehouse import Rows

GROUP = "overview"


@table_asset(schema.SOURCES, GROUP)
def sources(context: dg.AssetExecutionContext, home: HomeResource) -> Rows:
    return shown(context, schema.SOURCES, tables.sources(home.inputs()))


@dg.multi_asset(
    deps=["predictions", "responses"],
    outs={
        table.name: dg.AssetOut(**table_options(table, GROUP)) for table in (schema.EVALUATIONS, schema.USAGE)
    },
)
def keep_accounts(context: dg.AssetExecutionContext, home: HomeResource) -> tuple[Rows, Rows]:
    """Only the models that have changed are worked out again."""
    inputs = home.inputs()
    stamps = inputs.stale_models(["evaluations", "usage"])
    models = [model for (model,) in stamps]
    evaluations, usage = accounts(
        inputs, models, *home.warehouse().read_models(["predictions", "responses"], models)
    )
    return (
        shown(context, schema.EVALUATIONS, Rows(evaluations, stamps)),
        shown(context, schema.USAGE, Rows(usage, stamps)),
    )


@dg.multi_asset(
    deps=["predictions", "judgments", "responses", "scores", "evaluations"],
    outs={table.name: dg.AssetOut(**table_options(table, GROUP)) for table in (ABLATIONS, DRIFT)},
)
def compare_within_models(context: dg.AssetExecutionContext, home: HomeResource) -> tuple[Rows, Rows]:
    """Only the models that have changed are worked out again."""
    import polars as pl

    from emobench_assets.analysis.ablations import compute_ablations
    from emobench_assets.analysis.drift import RoundResults, compute_drift
    from emobench_assets.emobench_m.datasets import DATASETS

    inputs = home.inputs()
    stamps = inputs.stale_models(["ablations", "drift"])
    rounds = {model: list(inputs.journal.rounds(model)) for (model,) in stamps}
    predictions, judgments, responses, scores, evaluations = home.warehouse().read_models(
        ["predictions", "judgments", "responses", "scores", "evaluations"], list(rounds)
    )
    judgments = tables.by_current_judge(inputs, judgments)
    frames = predictions, judgments, responses, scores
    drift = [
        compute_drift(
            (RoundResults(*(f.filter(model=model, round=r) for f in frames)) for r in names[n::-1]), DATASETS
        )
        for model, names in rounds.items()
        for n in range(len(names))
    ]
    return (
        shown(
            context, ABLATIONS, Rows(compute_ablations(predictions, judgments, evaluations, DATASETS), stamps)
        ),
        shown(context, DRIFT, Rows(pl.concat([DRIFT.frame(), *drift]), stamps)),
    )


@dg.asset(deps=list(TABLES), group_name=GROUP, kinds={"duckdb"}, code_version="1")
def snapshot(home: HomeResource) -> dg.MaterializeResult[None]:
    """emobench.duckdb: a read-only copy of every table, which anyone may hold open while runs go on."""
    home.warehouse().publish()
    path = home.open().snapshot
    return dg.MaterializeResult(metadata={"path": dg.MetadataValue.path(path), "bytes": path.stat().st_size})


@dg.asset(deps=[snapshot], group_name=GROUP, code_version=code_version(REPORT_CODE))
def report(home: HomeResource) -> dg.MaterializeResult[None]:
    """report.html: the findings, charts and tables in one file that opens with no network."""
    from emobench_assets.report.page import write_report

    inputs = home.inputs()
    stamp = inputs.report_stamp()
    write_report(inputs.home, inputs.home.report)
    inputs.mark_report(stamp)
    return dg.MaterializeResult(metadata={"path": dg.MetadataValue.path(inputs.home.report)})
