"""Whether a model has changed from round to round."""

from emobench_assets.report.blocks import Block, Figure, Hint, Section, Table
from emobench_assets.report.charts.drawing import Panel
from emobench_assets.report.charts.intervals import Column, Intervals, Line, Point, span
from emobench_assets.report.charts.rounds import Rounds, Step
from emobench_assets.report.charts.symbols import DASHES, DOT, FALL, RING, RISE, UNTESTED
from emobench_assets.report.results import SEE_CAVEATS, Results, caveats, grouped, identity, left_out
from emobench_assets.report.wording import interval, number, p_value, points
from emobench_assets.store.table import RESULT_KEYS, Row

VERSION, _FAILURES = "model_version", "failure_share"
_ONLY_IF_CHANGED = ("precision", "f1_score", "avg_bleu", _FAILURES)
_FIGURES = ("previous_value", "value", "diff", "ci_low", "ci_high")
_SERIES = ("model", "variant", "edition", "subject")
_KEY = {
    DOT: "a round, with the 95% interval of its change",
    RISE: "a clear rise",
    FALL: "a clear fall",
    DASHES: "new model version",
}
_FIRST_KEY = {
    RISE: "a clear rise, with 95% interval",
    FALL: "a clear fall, with 95% interval",
    RING: "no clear change",
    UNTESTED: "too few to test",
}
_FOREMOST = "first, changed ones foremost,"
_CHANGE = "Change in points"
_MOST_PANELS, _MOST_ROUNDS = 18, 12


def section(results: Results) -> Section:
    title = "Drift over rounds"
    if not results.drift and not results.since_first:
        text = "No model has answered the same things in two rounds."
        return Section("drift", title, [Hint(text, "emobench run --model NAME --dataset MELD --round NEW")])
    drift = [in_points(results, row) for row in results.drift]
    series = [
        rows
        for (*_, measure), rows in grouped(filter(_has_figures, drift), *_SERIES, "measure").items()
        if measure not in _ONLY_IF_CHANGED or any(row["changed"] for row in rows)
    ]
    series.sort(
        key=lambda rows: (not any(r["changed"] for r in rows), rows[0]["measure"] in _ONLY_IF_CHANGED)
    )
    caption = (
        "Each line joins a round to the one before, on what both answered, so lines need not meet. A round has"
        f" changed where its paired test passes at 0.05, corrected across the round. At most the last {_MOST_ROUNDS}"
        " steps are drawn."
    )
    panels = [_panel(results, rows[-_MOST_ROUNDS:]) for rows in series[:_MOST_PANELS]]
    blocks = _since_first(results) if results.since_first else []
    if panels:
        heading, rest = "Each round against the one before", left_out(_MOST_PANELS, len(series), _FOREMOST)
        blocks.append(Figure("drift", heading, caption, panels, _KEY, is_exported_apart=True, left_out=rest))
    return Section(
        "drift", title, [*blocks, _table("drift", "Drift", drift, "Changes first, then the newest.")]
    )


def _since_first(results: Results) -> list[Block]:
    rows = [in_points(results, row) for row in results.since_first]
    groups = sorted(
        grouped(rows, *RESULT_KEYS, "previous_round").values(),
        key=lambda own: not any(row["changed"] for row in own),
    )
    panels = [
        Panel(
            _changes(results, own),
            own[0]["model"],
            f"round {own[0]['round']} against {own[0]['previous_round']}"
            f" · {own[0]['variant']} · {own[0]['edition']} data",
            caveats=[
                f"{row['model']} on {row['subject']}: {' '.join(caveats(row))}" for row in own if caveats(row)
            ],
        )
        for own in groups[:_MOST_PANELS]
    ]
    test = (
        "On what both rounds answered. A clear change passes the paired test at 0.05,"
        " with Holm's correction across the later round's tests."
    )
    caption = f"{test} Scores run from 0 to 100; a questionnaire has its own points."
    title = "The latest round against the first"
    rest = left_out(_MOST_PANELS, len(groups), _FOREMOST)
    figure = Figure("since_first", title, caption, panels, _FIRST_KEY, left_out=rest)
    return [figure, _table("since_first", title, rows[::-1], f"{test} Changes first.")]


def _changes(results: Results, rows: list[Row]) -> Intervals:
    column = Column(_CHANGE, span(row[name] for row in rows for name in ("diff", "ci_low", "ci_high")), 0)
    return Intervals([_line(results, row) for row in rows], [column])


def _line(results: Results, row: Row) -> Line:
    unchanged = UNTESTED if row["p"] is None else RING
    symbol = (RISE if row["diff"] > 0 else FALL) if row["changed"] else unchanged
    label = row["subject"] if row["subject"] in results.datasets else f"{row['subject']} {row['measure']}"
    point = Point(symbol, row["diff"], row["ci_low"], row["ci_high"])
    return Line(label, {_CHANGE: [point]}, SEE_CAVEATS if caveats(row) else "")


def is_tested(row: Row) -> bool:
    return row["p"] is not None or row["measure"] == VERSION


def _has_figures(row: Row) -> bool:
    return row["value"] is not None and row["previous_value"] is not None


def in_points(results: Results, row: Row) -> Row:
    """Shares are shown from 0 to 100; a questionnaire keeps its own points."""
    if row["subject"] in results.datasets or row["measure"] == _FAILURES:
        return row | {name: points(row[name]) for name in _FIGURES} | {"scale": "0 to 100"}
    return row | {"scale": "change from control"}


def _panel(results: Results, rows: list[Row]) -> Panel:
    first = rows[0]
    names = list(dict.fromkeys(row[key] for row in rows for key in ("previous_round", "round")))
    steps = []
    for row in rows:
        before = row["previous_value"]
        low, high = (None if end is None else before + end for end in (row["ci_low"], row["ci_high"]))
        start, end = names.index(row["previous_round"]), names.index(row["round"])
        steps.append(Step(start, end, before, row["value"], low, high, row["changed"]))
    new_versions = [
        names.index(row["round"])
        for row in results.drift
        if row["measure"] == VERSION and row["changed"] and row["round"] in names
        if all(row[key] == first[key] for key in _SERIES)
    ]
    return Panel(
        Rounds(names, steps, new_versions, f"{first['measure']}, {first['scale']}"),
        f"{first['model']}: {first['subject']}",
        f"{first['variant']} · {first['edition']} data{f' · {SEE_CAVEATS}' if caveats(*rows) else ''}",
        f"{first['measure']} {first['variant']}",
        caveats(*rows),
    )


def _table(name: str, title: str, rows: list[Row], note: str) -> Table:
    cells = [
        {
            "Model": row["model"],
            "Round": row["round"],
            "Against": row["previous_round"],
            "Subject": row["subject"],
            "Measure": row["measure"],
            "Changed": "yes" if row["changed"] else "no" if is_tested(row) else "not tested",
            "Before": number(row["previous_value"]),
            "Now": number(row["value"]),
            "Change": interval(row["diff"], row["ci_low"], row["ci_high"], "+.1f"),
            "Corrected p": p_value(row["p"]),
            "Pairs": number(row["pairs"], ","),
            **identity(row),
            "Note": row["note"] or "",
        }
        for row in sorted(rows, key=lambda row: row["changed"])[::-1]
    ]
    return Table(
        name,
        title,
        cells,
        f"{note} Shares are given from 0 to 100.",
        keys=("Subject", "Measure"),
        heading=("Model",),
        short=("Against", "Change", "Corrected p"),
    )
