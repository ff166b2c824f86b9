"""How closely a model's changes follow people's: part of the section on people."""

from emobench_assets.emotionbench.factors import ALL_FACTORS
from emobench_assets.report.blocks import Block, Figure, Panel, Table
from emobench_assets.report.charts.drawing import WIDE
from emobench_assets.report.charts.intervals import DOT, RING, SQUARE, Column, Intervals, Line, Point
from emobench_assets.report.results import Results, grouped, identity
from emobench_assets.report.sections.leaderboard import score
from emobench_assets.report.wording import interval, number
from emobench_assets.store.table import RESULT_KEYS, Row

CREDIT = (
    "People's and published figures: Huang et al., NeurIPS 2024, and the EmotionBench website;"
    " people's are recomputed from their study of 1,266 people."
)
AFFECTS = ("Negative Affect", "Positive Affect")

_MEASURES = {"pearson_r": "correlation", "mae": "mean error"}
_KEY = {
    DOT.name: "measured here, with 95% interval",
    RING.name: "not all 36 factors",
    SQUARE.name: "published",
    "dashes": "ceiling",
}
_MOST_MEASURED = 40


def blocks(results: Results) -> list[Block]:
    return [_figure(results), _table(results.alignment)]


def _figure(results: Results) -> Figure:
    measured, left_out = results.newest(
        (r for r in results.alignment if r["source"] == "measured"), _MOST_MEASURED
    )
    drawn = [row for own in measured for row in own]
    rows = [row for row in results.alignment if row["source"] == "published" or row in drawn]
    lines = [_line(results, own) for own in grouped(rows, *RESULT_KEYS).values()]
    ceilings = {row["category"]: row["ceiling"] for row in rows}
    lowest = min([0, *(row["pearson_r_low"] or row["pearson_r"] or 0 for row in rows)])
    largest = max(row["mae_high"] or row["mae"] for row in rows)
    correlations = [
        Column(_title(affect, "pearson_r"), (lowest, 1), ceilings.get(affect)) for affect in AFFECTS
    ]
    errors = [Column(_title(affect, "mae"), (0, 1.05 * largest)) for affect in AFFECTS]
    lines.sort(key=lambda line: line.group)
    caption = (
        "Correlation asks whether the same factors move model and people most (higher is closer); mean error, how"
        " many points apart their changes are (lower is closer). Noise in the human data puts a ceiling on the"
        f" correlation. In order of the correlation for Negative Affect. {CREDIT}{left_out}"
    )
    return Figure(
        "Alignment with people, over the factors",
        caption,
        [Panel(Intervals(lines, columns)) for columns in (correlations, errors)],
        _KEY,
        wide=Intervals(lines, correlations + errors, WIDE),
    )


def _title(affect: str, measure: str) -> str:
    return f"{affect}: {_MEASURES[measure]}"


def _line(results: Results, rows: list[Row]) -> Line:
    first = rows[0]
    is_whole = first["factors"] >= ALL_FACTORS
    symbol = SQUARE if first["source"] == "published" else DOT if is_whole else RING
    points = {
        _title(row["category"], name): [Point(symbol, *score(row, name))]
        for row in rows
        for name in _MEASURES
    }
    detail = ", ".join(
        filter(None, [results.detail(first), "" if is_whole else f"{first['factors']} factors"])
    )
    return Line(
        first["model"], points, detail, f"{first['edition'].capitalize()} data", stands_out=symbol != SQUARE
    )


def _table(rows: list[Row]) -> Table:
    cells = [
        {
            "Model": row["model"],
            "Source": row["source"],
            "Category": row["category"],
            "Correlation": interval(*score(row, "pearson_r"), ".2f"),
            "Ceiling": number(row["ceiling"], ".2f"),
            "Mean error": interval(*score(row, "mae")),
            "Same direction": number(row["direction_agreement"], ".0%"),
            "Factors": str(row["factors"]),
            **identity(row),
            "Note": row["note"] or "",
        }
        for row in sorted(rows, key=lambda row: (row["edition"], row["category"]))
    ]
    return Table("alignment", "Alignment", cells, f"With 95% intervals. {CREDIT}")
