"""EmoBench-M's average and dimensions, beside the published ones."""

from emobench_assets.emobench_m.leaderboard import AVERAGE, DIMENSIONS
from emobench_assets.emobench_m.schema import SCENARIO_CODES
from emobench_assets.report.blocks import Block, Figure, Hint, Panel, Section, Table
from emobench_assets.report.charts.drawing import WIDE
from emobench_assets.report.charts.intervals import (
    DIAMOND,
    DOT,
    RING,
    SQUARE,
    TICK,
    Column,
    Intervals,
    Line,
    Point,
)
from emobench_assets.report.results import Results, grouped, identity
from emobench_assets.report.wording import interval
from emobench_assets.store.table import OFFICIAL, Row

CREDIT = "Published figures: Hu et al., “EmoBench-M”, arXiv 2502.04424 v3, and its website."

_TITLES = {AVERAGE: "Average", **{dimension: dimension.upper() for dimension in DIMENSIONS}}
_BASELINES = {"Human": DIAMOND, "Random": TICK}
_KEY = {
    DOT.name: "measured here, with 95% interval",
    RING.name: "partly run",
    SQUARE.name: "published",
    DIAMOND.name: "Human",
    TICK.name: "Random",
}
_OFFICIAL = "Official data"
_MOST_MEASURED = 60


def section(results: Results) -> Section:
    measured = [row for row in results.leaderboard if row["source"] == "measured"]
    blocks: list[Block] = []
    if not measured:
        blocks.append(Hint("No model has been run on EmoBench-M."))
    else:
        if all(row[AVERAGE] is None for row in measured):
            text = "No model here has an average yet: it needs all 13 scenarios, and a judge for LR."
            blocks.append(Hint(text, "emobench run --model NAME"))
        blocks.append(_figure(results, measured))
    for (edition,), rows in sorted(grouped(results.leaderboard, "edition").items()):
        blocks.append(_table(edition, rows))
    lead = (
        "EmoBench-M asks a model to read emotion in a clip; scores run from 0 to 100. The average is the mean of"
        " three dimensions: foundational emotion recognition (FER), conversational emotion understanding (CEU)"
        " and socially complex emotion analysis (SCEA)."
    )
    return Section("leaderboard", "Leaderboard", blocks, lead)


def score(row: Row, name: str) -> tuple[float | None, float | None, float | None]:
    return row[name], row[f"{name}_low"], row[f"{name}_high"]


def _figure(results: Results, measured: list[Row]) -> Figure:
    with_dimension = [row for row in measured if any(row[name] is not None for name in _TITLES)]
    groups, left_out = results.newest(with_dimension, _MOST_MEASURED)
    drawn = [row for (row,) in groups]
    rows = [row for row in results.leaderboard if row["source"] == "published" or row in drawn]
    lines = sorted(
        (_line(results, row) for row in rows), key=lambda line: (line.group == _OFFICIAL, line.group)
    )
    columns = [Column(title, (0, 100)) for title in _TITLES.values()]
    lacks_average = any(row[AVERAGE] is None for row in drawn)
    on_a_phone = [columns[:2], columns[2:]] if lacks_average else [columns[:1]]
    return Figure(
        "Average and dimensions",
        f"{CREDIT} They have no intervals, and their LR was judged by Qwen2.5-72B-Instruct.{left_out}",
        [Panel(Intervals(lines, some)) for some in on_a_phone],
        _KEY,
        wide=Intervals(lines, columns, WIDE),
    )


def _line(results: Results, row: Row) -> Line:
    if row["source"] == "published":
        symbol, detail = _BASELINES.get(row["model"], SQUARE), ""
    else:
        symbol = RING if row["partial"] else DOT
        detail = ", ".join(
            filter(None, [results.detail(row, always="variant"), row["partial"] and "partly run"])
        )
    points = {title: [Point(symbol, *score(row, name))] for name, title in _TITLES.items()}
    own_data = f"{row['edition'].capitalize()} data: not comparable"
    group = _OFFICIAL if row["edition"] == OFFICIAL else own_data
    return Line(row["model"], points, detail, group, stands_out=row["source"] == "measured")


def _table(edition: str, rows: list[Row]) -> Table:
    # The stored ranks count earlier rounds too, which are not shown.
    ranks = [row["rank"] for row in rows if row["rank"] is not None]
    names = [name for name in (*_TITLES, *SCENARIO_CODES) if any(row[name] is not None for row in rows)]
    cells = [
        {
            "Model": row["model"],
            "Rank": "" if row["rank"] is None else str(1 + sum(rank < row["rank"] for rank in ranks)),
            "Source": row["source"],
            **{_TITLES.get(name, name.upper()): interval(*score(row, name)) for name in names},
            "Partly run": row["partial"] or "",
            "Judge": row["judge"] or "",
            **identity(row),
            # The credit is under the table, once.
            "Note": (row["note"] or "").rpartition("its website.")[2].strip(),
        }
        for row in rows
    ]
    is_official = edition == OFFICIAL
    note = "Scores from 0 to 100, with 95% intervals. Ranks ignore the intervals and leave partial runs out. "
    note += CREDIT if is_official else "Not the official sample: do not rank these against published figures."
    return Table(
        f"leaderboard_{edition}", f"Leaderboard, {edition} data", cells, note, is_official or len(rows) > 10
    )
