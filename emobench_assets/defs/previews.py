"""What a table's page in the UI shows: its size, and its newest and most telling rows."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache
from statistics import fmean
from typing import Any

import dagster as dg
import polars as pl

from emobench_assets.datasets.datasets import Datasets
from emobench_assets.datasets.emobench_m.leaderboard import AVERAGE, DIMENSIONS, SCENARIO_CODES
from emobench_assets.datasets.schema import PREDICTIONS
from emobench_assets.files.display import Cell, DisplayTable, listed, markdown_text, to_markdown
from emobench_assets.llm.status import OUR_FAILURES
from emobench_assets.questionnaires.schema import RESPONSES
from emobench_assets.results.choice import Round, latest, latest_full, score_metrics
from emobench_assets.results.records import (
    Change,
    Drift,
    EvaluationId,
    Figure,
    Metric,
    NotedRecord,
    Ranked,
    grouped,
)
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal
from emobench_assets.store.table import STARTER, STARTER_NOTE, WHOLE, Row, Table, TablePartition
from emobench_assets.store.warehouse import Warehouse
from emobench_assets.views.viewer_links import samples_link, viewer_origin
from emobench_assets.views.wording import dollars, figure_cell, joined
from emobench_assets.workspace import known_datasets

Metadata = dict[str, Any]
Preview = Callable[[pl.DataFrame, Datasets], Metadata]
"""It is given a partition's latest round, or a whole table with the newest round first and the column `began`."""

_MOST_ROWS, _FEW_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 20, 5, 14, 120
_KEYS = ("round", "previous_round", "variant", "edition")
_SCOPES = ("overall", "placebo", "emotion", "factor")


def describe(
    home: Home, table: Table, preview: Preview, partitions: Collection[TablePartition]
) -> dict[TablePartition, Metadata]:
    warehouse, journal, datasets = Warehouse(home), Journal(home), known_datasets(home)
    (stamps,) = warehouse.stamps(table)
    sizes = warehouse.count(table) if stamps else {}
    replies = PREDICTIONS if "dataset" in table.parted_by else RESPONSES
    answered = cache(lambda: _answered(warehouse, replies))
    found = {}
    for partition in partitions:
        parts = [part for part in stamps if partition in (WHOLE, part._replace(round=None))]
        size = sum(sizes.get(part, 0) for part in parts)
        if partition.model and len(parts) > 1:
            began = journal.rounds(partition.model)
            rounds = {
                Round(name, began[name], answered()[part]): part
                for part in parts
                if (name := part.round or "") in began
            }
            parts = [rounds[latest(rounds)]] if rounds else []
        frame = warehouse.read(table, parts if size else ())
        if partition == WHOLE and "round" in frame.columns:
            frame = _newest_first(frame, journal)
        if frame.is_empty():
            shown: Metadata = {
                "note": "No rows: its inputs hold nothing to make them from, such as a readable reply."
            }
        else:
            shown = preview(frame, datasets) | (
                {"note": STARTER_NOTE} if STARTER in frame.get_column("edition", default=[]) else {}
            )
        found[partition] = {"dagster/row_count": size, **shown, **(links(home, partition) if size else {})}
    return found


def _answered(warehouse: Warehouse, replies: Table) -> Counter[TablePartition]:
    (is_written,) = warehouse.stamps(replies)
    return warehouse.count(replies, f"status NOT IN {OUR_FAILURES}") if is_written else Counter()


def links(home: Home, partition: TablePartition = WHOLE) -> Metadata:
    """Into the viewer: to the partition's samples or, where it is of no one model, to every score."""
    origin, (model, _, subject) = viewer_origin(home), partition
    samples = samples_link(subject, [model]) if model and subject else "/"
    return {
        "samples": dg.MetadataValue.url(origin + samples),
        "report": dg.MetadataValue.url(f"{origin}/report"),
    }


def first_rows(frame: pl.DataFrame, datasets: Datasets) -> Metadata:
    return _table(frame.drop("began", strict=False)[:_FEW_ROWS, :_MOST_COLUMNS].to_dicts())


def predictions(frame: pl.DataFrame, datasets: Datasets) -> Metadata:
    answered = (~pl.col("status").is_in(OUR_FAILURES)).sum()
    counts = frame.group_by("variant", "edition", maintain_order=True).agg(
        answered, pl.col("dataset_size").max()
    )
    columns = "round", "variant", "sample_id", "status", "reply", "expected", "predicted", "correct"
    return {
        "answered": "; ".join(
            f"{n} of {size} ({variant}, {edition})" for variant, edition, n, size in counts.rows()
        ),
        **_table(frame.select(columns).head(_FEW_ROWS).to_dicts()),
    }


def metrics(frame: pl.DataFrame, datasets: Datasets) -> Metadata:
    def is_plotted(row: Metric) -> bool:
        return row.metric in (score_metrics(datasets[row.id.subject])[0], "f1_score")

    every = list(map(Metric.of, frame.to_dicts()))
    sizes = {row.id: row.n for row in every if row.metric == "coverage"}
    scores = sorted(
        (row for row in every if not row.metric.endswith("coverage")), key=is_plotted, reverse=True
    )
    rows = [
        _keys(row.id)
        | {"metric": row.metric, "value": figure_cell(row.score, ".3f")}
        | {"samples": f"{row.n} of {sizes[row.id]}", "chance": row.chance}
        for row in scores
    ]
    plotted = ((row.metric, row.id, row.score) for row in scores if is_plotted(row))
    return _plotted(plotted) | _table(rows, noted=scores)


def comparisons(frame: pl.DataFrame, datasets: Datasets) -> Metadata:
    changes = list(map(Change.of, frame.to_dicts()))
    changes.sort(key=lambda row: (_SCOPES.index(row.scope), row.p_situation is None, row.p_situation))
    overall = [row for row in changes if row.scope == "overall"]
    rows = [
        _keys(row.id)
        | {"scope_id": row.scope_id, "category": row.category, "diff": figure_cell(row.change, "+.2f")}
        | {"p": row.p, "p_situation": row.p_situation, "situations": row.situations}
        for row in changes
    ]
    plotted = ((f"change in {row.category}", row.id, row.change) for row in overall)
    return _plotted(plotted) | _table(rows, noted=overall)


def drift(frame: pl.DataFrame, datasets: Datasets) -> Metadata:
    tests = [row for row in map(Drift.of, frame.to_dicts()) if row.diff or row.changed]
    rows = [
        {"model": row.id.model, "round": row.id.round, "previous_round": row.previous_round}
        | {"variant": row.id.variant, "subject": row.id.subject}
        | {"measure": row.measure if row.diff else f"{row.measure}: {row.note}"}
        | {"diff": figure_cell(row.diff, "+.3f"), "p": row.p, "changed": row.changed, "pairs": row.pairs}
        for row in sorted(tests, key=lambda row: not row.changed)
    ]
    caption = (
        "p, which decides whether it has changed, is corrected across the round's tests; the interval is not."
    )
    return {"changed": sum(row.changed for row in tests), **_table(rows, caption)}


def usage(frame: pl.DataFrame, datasets: Datasets) -> Metadata:
    totals = [
        pl.when(pl.col(name).null_count() == 0).then(pl.col(name).sum())
        for name in ("calls", "input_tokens", "output_tokens", "cost")
    ]
    rows = frame.group_by("model", "round", "called_model", maintain_order=True).agg(totals)
    unpriced = frame.filter(pl.col("cost").is_null())["called_model"].unique().sort().to_list()
    priced = frame["cost"].drop_nulls()
    cost = dollars(float(priced.sum()) if len(priced) else None)
    if unpriced and len(priced):
        cost += f", without the calls to {listed(unpriced)} whose cost is unknown"
    return {"cost": cost, **_table(rows.to_dicts())}


def leaderboard(frame: pl.DataFrame, datasets: Datasets) -> Metadata:
    """Of each measured model and variant, the round that the report would show."""
    measured = frame.filter(pl.col("began").is_not_null(), source="measured").to_dicts()
    shown = []
    for series in grouped(measured, lambda row: EvaluationId.of(row).across_rounds).values():
        rounds = {Round(row["round"], row["began"], row["n"] or 0): row for row in series}
        shown.append(Ranked.of(rounds[latest_full({each: each.answered for each in rounds})]))
    if not shown:
        return {"note": "Only the published figures so far: no model has been measured."}

    def scenarios(row: Ranked) -> list[float]:
        return [row.scores[code].value for code in SCENARIO_CODES if code in row.scores]

    def score(row: Ranked) -> float:
        """The average, or else the mean of the scenarios that it has."""
        return round(row.scores[AVERAGE].value if AVERAGE in row.scores else fmean(scenarios(row) or [-1]), 9)

    shown.sort(
        key=lambda row: (row.id.edition, len(scenarios(row)), row.n, row.sample_hash, score(row)),
        reverse=True,
    )
    rivals = grouped(shown, lambda row: (row.id.edition, row.sample_hash, row.judge))
    places = {
        row.id: 1 + sum(score(rival) > score(row) for rival in group)
        for group in rivals.values()
        for row in group
        if scenarios(row)
    }
    names = [AVERAGE, *DIMENSIONS, *(() if all(AVERAGE in row.scores for row in shown) else SCENARIO_CODES)]
    names = [name for name in names if any(name in row.scores for row in shown)]
    rows = [
        {"place": places.get(row.id), "model": row.id.model, "n": row.n}
        | {name: figure_cell(row.scores.get(name)) for name in names}
        | {"partial": row.partial, **_keys(row.id)}
        for row in shown
    ]
    caption = (
        "A place counts among the rows with the same edition, samples and judge."
        " partial names those that were run in part, with their share."
    )
    plotted = ((f"{row.id.model}: avg", row.id, row.scores.get(AVERAGE)) for row in shown)
    return _plotted(plotted) | _table(rows, caption, [row for row in shown if row.id.edition != STARTER])


def _newest_first(frame: pl.DataFrame, journal: Journal) -> pl.DataFrame:
    began = [
        (model, name, time.replace(tzinfo=None))
        for model in journal.models()
        for name, time in journal.rounds(model).items()
    ]
    rounds = pl.DataFrame(
        began, {"model": pl.String, "round": pl.String, "began": pl.Datetime()}, orient="row"
    )
    joined = frame.join(rounds, on=["model", "round"], how="left", maintain_order="left")
    return joined.sort("began", descending=True, nulls_last=True, maintain_order=True)


def _keys(id_: EvaluationId) -> Row:
    return {"round": id_.round, "variant": id_.variant, "edition": id_.edition}


def _plotted(figures: Iterable[tuple[str, EvaluationId, Figure | None]]) -> Metadata:
    """Dagster plots numbers over time."""
    named = [(f"{name} ({id_.variant}, {id_.edition})", figure) for name, id_, figure in figures if figure]
    return {name: round(figure.value, 6) for name, figure in named[:_MOST_ROWS]}


def _table(rows: Sequence[Row], caption: str = "", noted: Iterable[NotedRecord] = ()) -> Metadata:
    """The page has little room, so a key that every row shares is said once, above them."""

    def cell(value: object) -> Cell:
        found = Cell(f"{value:.3g}") if isinstance(value, float) and abs(value) < 100 else Cell.of(value)
        is_long = len(found.text) > _MOST_CHARACTERS
        return replace(found, text=found.text[: _MOST_CHARACTERS - 1] + "…") if is_long else found

    first = rows[0] if rows else {}
    shared = [key for key in _KEYS if first.get(key) and all(row[key] == first[key] for row in rows)]
    header = [name for name in first if name not in shared]
    cells = [[cell(row[name]) for name in header] for row in rows[:_MOST_ROWS]]
    legend = [
        "In brackets: the 95% interval." if any(each.interval for row in cells for each in row) else "",
        caption,
        f"The first {_MOST_ROWS} of {len(rows)} rows." if len(rows) > _MOST_ROWS else "",
    ]
    notes = dict.fromkeys(
        f"Note on {row.id.model} ({row.id.variant}): {row.note}" for row in noted if row.note
    )
    table = DisplayTable(header, cells, [*filter(None, [joined(legend)]), *notes])
    heading = markdown_text(", ".join(f"{key} {cell(first[key])}" for key in shared))
    return {"preview": dg.MetadataValue.md(joined([heading, to_markdown(table, space="&nbsp;")], "\n\n"))}
