"""Whether a model has changed from round to round."""

from emobench_assets.report.blocks import Block, Figure, Hint, Panel, Section, Table
from emobench_assets.report.charts.rounds import Rounds, Step
from emobench_assets.report.results import Results, grouped, identity, left_out
from emobench_assets.report.wording import interval, number, p_value, points
from emobench_assets.store.table import Row

_VERSION, _FAILURES = "model_version", "failure_share"
_ONLY_IF_CHANGED = ("precision", "f1_score", "avg_bleu", _FAILURES)
_FIGURES = ("previous_value", "value", "diff", "ci_low", "ci_high")
_SERIES = ("model", "variant", "edition", "subject")
_KEY = {
    "dot": "a round, with the 95% interval of its change",
    "triangle": "changed",
    "dashes": "new model version",
}
_MOST_PANELS, _MOST_ROUNDS = 12, 12


def section(results: Results) -> Section:
    title = "Drift over rounds"
    if not results.drift:
        text = "No model has answered the same things in two rounds."
        return Section("drift", title, [Hint(text, "emobench run --model NAME --dataset MELD --round NEW")])
    drift = [_in_points(results, row) for row in results.drift]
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
    ) + left_out(_MOST_PANELS, len(series), "first, changed ones foremost,")
    panels = [_panel(results, rows[-_MOST_ROUNDS:]) for rows in series[:_MOST_PANELS]]
    blocks: list[Block] = (
        [Figure("Each round against the one before", caption, panels, _KEY)] if panels else []
    )
    return Section("drift", title, [*blocks, _table(drift)])


def _has_figures(row: Row) -> bool:
    return row["value"] is not None and row["previous_value"] is not None


def _in_points(results: Results, row: Row) -> Row:
    """Shares are shown from 0 to 100; a questionnaire keeps its own points."""
    if row["subject"] in results.datasets or row["measure"] == _FAILURES:
        return row | {name: points(row[name]) for name in _FIGURES} | {"scale": "0 to 100"}
    return row | {"scale": "change from control"}


def _panel(results: Results, rows: list[Row]) -> Panel:
    first = rows[0]
    drawn = {row[key] for row in rows for key in ("round", "previous_round")}
    in_order = (row["round"] for row in results.evaluations if row["model"] == first["model"])
    names = [name for name in dict.fromkeys(in_order) if name in drawn]
    steps = []
    for row in rows:
        before = row["previous_value"]
        low, high = (None if end is None else before + end for end in (row["ci_low"], row["ci_high"]))
        start, end = names.index(row["previous_round"]), names.index(row["round"])
        steps.append(Step(start, end, before, row["value"], low, high, row["changed"]))
    new_versions = [
        names.index(row["round"])
        for row in results.drift
        if row["measure"] == _VERSION and row["changed"] and row["round"] in drawn
        if all(row[key] == first[key] for key in _SERIES)
    ]
    return Panel(
        Rounds(names, steps, new_versions, f"{first['measure']}, {first['scale']}"),
        f"{first['model']}: {first['subject']}",
        f"{first['variant']} · {first['edition']} data",
    )


def _table(rows: list[Row]) -> Table:
    cells = [
        {
            "Model": row["model"],
            "Round": row["round"],
            "Against": row["previous_round"],
            "Subject": row["subject"],
            "Measure": row["measure"],
            "Changed": "yes" if row["changed"] else "no",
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
    return Table("drift", "Drift", cells, "Changes first, then the newest. Shares are given from 0 to 100.")
