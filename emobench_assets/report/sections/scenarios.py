"""Each dataset's score, against Human and chance."""

from emobench_assets.report.blocks import Figure, Hint, Section, Table
from emobench_assets.report.charts.drawing import PANEL, WIDE, Panel
from emobench_assets.report.charts.intervals import Column, Intervals, Line, Point
from emobench_assets.report.charts.symbols import (
    CROSS,
    DIAMOND,
    DOT,
    RING,
    TICK,
)
from emobench_assets.report.completeness import progress
from emobench_assets.report.results import SEE_CAVEATS, Results, evaluation, grouped, identity
from emobench_assets.report.sections.leaderboard import CREDIT, judged_by
from emobench_assets.report.wording import interval, number, points
from emobench_assets.samples.datasets import Dataset
from emobench_assets.samples.metrics import headline_metric
from emobench_assets.store.table import OFFICIAL, Row

_COLUMN = Column("Score", (0, 100))
_KEY = {
    DOT: "model, with 95% interval",
    RING: "model, on a part of the samples",
    DIAMOND: "Human",
    TICK: "chance",
    CROSS: "always the most common label",
}
_TABLE, _SCALE = "Scores by scenario", "From 0 to 100, with 95% intervals."
_MOST_EVALUATIONS = 40


def section(results: Results) -> Section:
    scores = scenario_scores(results)
    if not scores:
        return Section("scenarios", "Scenarios", [Hint("No scenario has a score.")])
    evaluations, left_out = results.newest(scores, _MOST_EVALUATIONS)
    # A panel for each model or for each scenario, whichever makes fewer.
    by_model = len(evaluations) <= len(grouped(scores, "dataset"))
    if by_model:
        panels = [_model_panel(results, rows) for rows in evaluations]
    else:
        drawn = grouped((row for rows in evaluations for row in rows), "dataset")
        panels = [_scenario_panel(results, drawn[name,]) for name in results.datasets if (name,) in drawn]
    caption = (
        "A score is accuracy, with failures to answer counted as wrong; for free text it is the judge's. "
    )
    if any(row["edition"] != OFFICIAL and row["dimension"] for row in scores):
        caption += "Human was measured on the official sample, so for other data it is only a landmark. "
    has_human = any(row["human"] is not None for row in scores)
    figure = Figure(
        "scenarios",
        "Scores against Human and chance" if has_human else "Scores against chance",
        caption + (CREDIT if has_human else ""),
        panels,
        _KEY,
        wide=_model_plot(evaluations[0], WIDE) if len(evaluations) == 1 else None,
        unfolded=6 if by_model else 3,
        left_out=left_out,
    )
    return Section("scenarios", "Scenarios", [figure, _table(results, scores)])


def scenario_scores(results: Results) -> list[Row]:
    """Headline metrics in points and the datasets' order, with `human`, `partial`, `judged`, `code` and `dimension`."""
    done = progress(results)
    human = next((row for row in results.leaderboard if row["round"] is None and row["model"] == "Human"), {})
    by_metric = grouped(results.metrics, "dataset", "metric")
    scores = []
    for dataset in results.datasets.values():
        for row in by_metric.get((dataset.name, headline_metric(dataset)), ()):
            if row["value"] is None:
                continue
            own = done[*evaluation(row), dataset.name]
            scores.append(
                row
                | {name: points(row[name]) for name in ("value", "ci_low", "ci_high", "chance", "majority")}
                | {"partial": own.partly_run, "judged": own.unjudged and own.unjudged.label}
                | {"human": human.get(dataset.code.lower()) if dataset.dimension else None}
                | {"title": _title(dataset), "code": dataset.code, "dimension": dataset.dimension or ""}
            )
    return scores


def _title(dataset: Dataset) -> str:
    return f"{dataset.code} · {dataset.name}" if dataset.dimension else dataset.name


def _model_plot(rows: list[Row], width: int = PANEL) -> Intervals:
    lines = [_line(row, row["title"], SEE_CAVEATS if row["note"] else "", row["dimension"]) for row in rows]
    return Intervals(lines, [_COLUMN], width)


def _model_panel(results: Results, rows: list[Row]) -> Panel:
    return Panel(
        _model_plot(rows), rows[0]["model"], results.describe(rows[0]), caveats=results.caveats_of(rows)
    )


def _scenario_panel(results: Results, rows: list[Row]) -> Panel:
    lines = [
        _line(row, row["model"], results.detail(row), f"{row['edition'].capitalize()} data")
        for row in sorted(rows, key=lambda row: (row["edition"], -row["value"]))
    ]
    first = rows[0]
    return Panel(
        Intervals(lines, [_COLUMN]), first["title"], first["dimension"], caveats=results.caveats_of(rows)
    )


def _line(row: Row, label: str, detail: str, group: str) -> Line:
    marks = [
        Point(TICK, row["chance"]),
        Point(CROSS, row["majority"]),
        Point(DIAMOND, row["human"]),
        Point(RING if row["partial"] or row["judged"] else DOT, row["value"], row["ci_low"], row["ci_high"]),
    ]
    detail = ", ".join(filter(None, [detail, row["partial"] and f"{row['partial']} run", row["judged"]]))
    return Line(label, {_COLUMN.title: marks}, detail, group)


def _table(results: Results, scores: list[Row]) -> Table:
    others = {(*evaluation(row), row["dataset"], row["metric"]): row for row in results.metrics}

    def other(row: Row, metric: str) -> str:
        found = others.get((*evaluation(row), row["dataset"], metric))
        if found is None:
            return ""
        return interval(points(found["value"]), points(found["ci_low"]), points(found["ci_high"]))

    rows = [
        {
            "Model": row["model"],
            "Scenario": f"{row['code']} ({row['dataset']})" if row["dimension"] else row["dataset"],
            "Score": interval(row["value"], row["ci_low"], row["ci_high"]),
            "Samples": f"{row['n']:,}",
            "Partly run": row["partial"] or "",
            "Partly judged": row["judged"] or "",
            "Chance": number(row["chance"]),
            "Most common": number(row["majority"]),
            "Human": number(row["human"]) if row["dimension"] else "",
            "Answered only": other(row, "accuracy_answered"),
            "F1": other(row, "f1_score"),
            "BLEU": other(row, "avg_bleu"),
            "ROUGE": other(row, "avg_rouge"),
            "BERTScore": other(row, "avg_bert"),
            "Judge": row["judge"] or "",
            **identity(row),
            "Note": row["note"] or "",
        }
        for row in scores
    ]
    note = f"{_SCALE} “Answered only” leaves out replies with no label, as the paper does."
    human = f" Human is on the official sample. {CREDIT}" if any(row["Human"] for row in rows) else ""
    credits, keys = judged_by(scores) + human, ("Model", "Scenario")
    short_rows = [cells | {"Note": _with_gaps(row)} for cells, row in zip(rows, scores, strict=True)]
    short = Table(
        "scenarios", _TABLE, short_rows, _SCALE + credits, keys=keys, short=("Score", "Chance", "Human")
    )
    return Table("scenarios", _TABLE, rows, note + credits, keys=keys, short_form=short)


def _with_gaps(row: Row) -> str:
    gaps = [row["partial"] and f"Only {row['partial']} run.", row["judged"] and f"Only {row['judged']}."]
    return " ".join(filter(None, [*gaps, row["note"]]))
