"""How closely a model's changes follow people's: part of the section on people."""

from emobench_assets.emotionbench.factors import ALL_FACTORS
from emobench_assets.report.blocks import Block, Figure, Table
from emobench_assets.report.charts.drawing import WIDE, Panel
from emobench_assets.report.charts.intervals import Column, Intervals, Line, Point
from emobench_assets.report.charts.symbols import DASHES, DOT, RING, SQUARE
from emobench_assets.report.results import Results, grouped, identity
from emobench_assets.report.sections.leaderboard import score
from emobench_assets.report.wording import interval, number, sentences
from emobench_assets.store.table import RESULT_KEYS, Row

CREDIT = (
    "People's and published figures: Huang et al., NeurIPS 2024, and the EmotionBench website;"
    " people's are recomputed from their study of 1,266 people."
)
AFFECTS = ("Negative Affect", "Positive Affect")

_MEASURES = {"pearson_r": "correlation", "mae": "mean error"}
_KEY = {
    DOT: "measured here, with 95% interval",
    RING: "not all 36 factors",
    SQUARE: "published",
    DASHES: "ceiling",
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
        f" correlation. In order of the correlation for Negative Affect. {CREDIT}"
    )
    return Figure(
        "alignment",
        "Alignment with people, over the factors",
        caption,
        [
            Panel(Intervals(lines, columns), caveats=results.caveats_of(drawn))
            for columns in (correlations, errors)
        ],
        _KEY,
        wide=Intervals(lines, correlations + errors, WIDE),
        left_out=left_out,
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
    in_order = sorted(rows, key=lambda row: (row["edition"], row["category"]))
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
        for row in in_order
    ]
    note = "With 95% intervals, over the factors. A higher correlation and a lower mean error are closer to people."
    apart = " Figures on different data cannot be ranked together." * (len(grouped(rows, "edition")) > 1)
    short = Table(
        "alignment",
        "Alignment",
        [_short_row(own) for own in grouped(in_order, "source", *RESULT_KEYS).values()],
        "r is the correlation with people over the factors, with its 95% interval, and error the mean distance in"
        f" points, for Negative (NA) and Positive Affect (PA).{apart} {CREDIT}",
        heading=("Data",),
    )
    return Table("alignment", "Alignment", cells, f"{note} {CREDIT}", heading=("Category",), short_form=short)


def _short_row(rows: list[Row]) -> dict[str, str]:
    """Both affects on one line, so that the published models and one's own fit a page."""
    cells = {"Source": rows[0]["source"], **identity(rows[0])}
    cells["Data"] = f"{cells.pop('Edition').capitalize()} data"
    for row in rows:
        affect = f"{row['category'][0]}A"
        cells |= {
            f"{affect} r": interval(*score(row, "pearson_r"), ".2f"),
            f"{affect} error": number(row["mae"]),
        }
    return cells | {"Note": " ".join(sentences(*(row["note"] for row in rows)))}
