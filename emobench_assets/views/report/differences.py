"""The sections that set a model against itself, with their findings: ablations, and drift over rounds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from emobench_assets.datasets.measures import Measure, measure_of
from emobench_assets.files.display import count, listed
from emobench_assets.results.choice import score_metrics
from emobench_assets.results.drift import FAILURE_SHARE, MODEL_VERSION
from emobench_assets.results.records import Ablation, Drift, Figure, PairedRecord, grouped
from emobench_assets.views.charts import (
    DASHES,
    DOT,
    FALL,
    RING,
    RISE,
    UNTESTED,
    Column,
    Intervals,
    Line,
    Panel,
    Point,
    Rounds,
    Step,
    span,
)
from emobench_assets.views.report.blocks import Block, Cells, Chart, Hint, Section, Table, identity, left_out
from emobench_assets.views.report.data import MARK, ReportData
from emobench_assets.views.wording import (
    ONE_BY_ONE,
    figure_cell,
    joined,
    movement,
    number,
    p_phrase,
    p_value,
    points,
    score_cell,
)

_GAIN, _CHANGE = "Points gained", "Change in points"
_GAIN_KEY = {
    DOT: "a clear difference, with 95% interval",
    RING: "no clear difference",
    UNTESTED: "too few to test",
}
_ROUNDS_KEY = {
    DOT: "a round, with the 95% interval of its change",
    RISE: "a clear rise",
    FALL: "a clear fall",
    DASHES: "new model version",
}
_SINCE_FIRST_KEY = {
    RISE: "a clear rise, with 95% interval",
    FALL: "a clear fall, with 95% interval",
    RING: "no clear change",
    UNTESTED: "too few to test",
}
_CHANGED_FIRST = "first, changed ones foremost,"
_MOST_ABLATION_PANELS, _MOST_DRIFT_PANELS, _MOST_ROUNDS = 9, 18, 12


def _procedure_notes(*rows: PairedRecord) -> list[str]:
    return list(dict.fromkeys(note for row in rows for note in row.procedure_notes))


def _gain(row: Ablation) -> Figure | None:
    return row.diff and row.diff.shown(row.measure)


def _amount(metric: str, value: float | None) -> str:
    measure = measure_of(metric)
    return number(None if value is None else measure.factor * value, measure.form)


def ablations_section(data: ReportData) -> Section:
    title = "What video and sound add"
    if not data.ablations:
        text = (
            "No model has answered a dataset with two sets of modalities"
            + " in one round" * data.distinctions.shows("round")
            + "."
        )
        return Section(
            "ablations", title, [Hint(text, "emobench run --model NAME --dataset MELD --modalities text")]
        )
    groups, rest = data.newest(data.ablations, _MOST_ABLATION_PANELS)
    column = Column(_GAIN, span(end for rows in groups for row in rows for end in _gain(row) or ()), 0)
    panels = [
        Panel(
            Intervals(list(map(_gain_line, rows)), [column]),
            rows[0].id.model,
            data.subtitle(rows[0].id),
            caveats=[
                *data.notes_on(row for row in rows if not row.procedure_notes),
                *(f"{row.id.model} on {row.id.subject}: {row.note}" for row in rows if row.procedure_notes),
            ],
        )
        for rows in groups
    ]
    caption = (
        "Both variants are scored on the same samples. A filled dot passes the paired test at 0.05, corrected"
        " across the datasets."
    )
    cells: list[Cells] = [
        {
            "Model": row.id.model,
            "Dataset": row.id.subject,
            "Added": row.added,
            "To": row.base_variant,
            "Without": _amount(row.measure, row.base_value),
            "With": _amount(row.measure, row.value),
            "Gain": score_cell(row.measure, row.diff, "+"),
            "Corrected p": p_value(row.p),
            "Pairs": f"{row.pairs:,}",
            **identity(row.id),
            "Note": row.note,
        }
        for row in data.ablations
    ]
    table = Table(
        "ablations",
        "Ablations",
        cells,
        "Each dataset's main score on the paired samples, with 95% intervals. Shares are given from 0 to 100.",
        keys=("Dataset",),
        heading=("Model",),
        short=("Added", "To", "Gain", "Corrected p"),
    )
    chart = Chart("ablations", "Gain over fewer modalities", caption, panels, _GAIN_KEY, left_out=rest)
    return Section("ablations", title, [chart, table])


def _gain_line(row: Ablation) -> Line:
    point = Point(UNTESTED if row.p is None else DOT if row.is_clear else RING, _gain(row))
    detail = MARK if row.procedure_notes else ""
    return Line(row.id.subject, {_GAIN: [point]}, detail, f"Adding {row.added} to {row.base_variant}")


def ablation_findings(data: ReportData) -> Iterator[str]:
    if not data.ablations:
        return
    clear = [row for row in data.ablations if row.is_clear]
    tests = sum(row.p is not None for row in data.ablations)
    gains, losses = (
        [row for row in clear if row.diff and sign * measure_of(row.measure).merit(row.diff.value) > 0]
        for sign in (1, -1)
    )
    largest = {word: max(rows, key=_size) for word, rows in (("loss", losses), ("gain", gains)) if rows}
    clauses = [
        f"the largest {word} is {score_cell(row.measure, row.diff, '+')}{_points(measure_of(row.measure))}, from adding"
        f" {row.added} for {row.id.model}{MARK * bool(row.procedure_notes)} on {data.datasets[row.id.subject].title}"
        for word, row in largest.items()
    ]
    found = f"{count(len(gains), 'clear gain')} and {count(len(losses), 'clear loss', 'clear losses')}"
    claim = (
        f"Adding video or sound gives {found if clear else 'no clear difference'} in {count(tests, 'test')}"
    )
    yield joined([claim, ", and ".join(clauses)], ": ") + "."
    if dropped := sum(caveat.kind == "media_dropped" for row in data.ablations for caveat in row.caveats):
        yield f"In {dropped} of them the token counts show that the server dropped what was added."
    yield from _procedure_notes(*largest.values())


def _size(row: PairedRecord) -> float:
    return abs(row.diff.value) if row.diff else 0


def _points(measure: Measure | None) -> str:
    return "" if measure and not measure.is_share else " points"


def _measure(data: ReportData, row: Drift) -> Measure | None:
    """None for a questionnaire's category."""
    return (
        measure_of(row.measure) if row.id.subject in data.datasets or row.measure == FAILURE_SHARE else None
    )


def _is_share(data: ReportData, row: Drift) -> bool:
    return bool((measure := _measure(data, row)) and measure.is_share)


def _form(data: ReportData, row: Drift) -> str:
    return measure.form if (measure := _measure(data, row)) else ".1f"


def _is_minor(data: ReportData, row: Drift) -> bool:
    """Whether it is drawn only if it has changed."""
    dataset = data.datasets.get(row.id.subject)
    return row.measure not in score_metrics(dataset) if dataset else row.measure == FAILURE_SHARE


def _in_points(data: ReportData, rows: Sequence[Drift]) -> list[Drift]:
    """Shares are shown from 0 to 100; all else keeps its own scale."""
    return [
        replace(
            row, previous_value=points(row.previous_value), value=points(row.value), diff=row.diff.in_points
        )
        if row.diff and _is_share(data, row)
        else row
        for row in rows
    ]


def _is_tested(row: Drift) -> bool:
    return row.p is not None or row.measure == MODEL_VERSION


def _has_changed(rows: Sequence[Drift]) -> bool:
    return any(row.changed for row in rows)


def drift_section(data: ReportData) -> Section:
    title = "Drift over rounds"
    if not data.drift and not data.since_first:
        if not data.distinctions.shows("round"):
            return Section("drift", title, [])
        text = "No model has answered the same things in two rounds."
        return Section("drift", title, [Hint(text, "emobench run --model NAME --dataset MELD --round NEW")])
    drift = _in_points(data, data.drift)
    by_measure = grouped((row for row in drift if row.diff), lambda row: (row.id.across_rounds, row.measure))
    series = [rows for rows in by_measure.values() if not _is_minor(data, rows[0]) or _has_changed(rows)]
    series.sort(key=lambda rows: (not _has_changed(rows), _is_minor(data, rows[0])))
    blocks = _since_first_blocks(data) if data.since_first else []
    if series:
        chart = Chart(
            "drift",
            "Each round against the one before",
            "Each line joins a round to the one before, on what both answered, so lines need not meet. A round has"
            " changed where its paired test passes at 0.05, corrected across the round. At most the last"
            f" {_MOST_ROUNDS} steps are drawn.",
            [_rounds_panel(data, rows[-_MOST_ROUNDS:]) for rows in series[:_MOST_DRIFT_PANELS]],
            _ROUNDS_KEY,
            is_exported_apart=True,
            left_out=left_out(_MOST_DRIFT_PANELS, len(series), _CHANGED_FIRST),
        )
        blocks.append(chart)
    table = _drift_table(data, "drift", "Drift", drift[::-1], "Changes first, then the newest.")
    return Section("drift", title, [*blocks, table])


def _since_first_blocks(data: ReportData) -> list[Block]:
    rows = _in_points(data, data.since_first)
    by_rounds = grouped(rows, lambda row: (row.id.across_subjects, row.previous_round))
    groups = sorted(by_rounds.values(), key=lambda group: not _has_changed(group))
    title = "The latest round against the first"
    test = (
        "On what both rounds answered. A clear change passes the paired test at 0.05,"
        " with Holm's correction across the later round's tests."
    )
    chart = Chart(
        "since_first",
        title,
        f"{test} Shares run from 0 to 100; correlations and questionnaires have their own scales.",
        [_since_first_panel(data, group) for group in groups[:_MOST_DRIFT_PANELS]],
        _SINCE_FIRST_KEY,
        left_out=left_out(_MOST_DRIFT_PANELS, len(groups), _CHANGED_FIRST),
    )
    return [chart, _drift_table(data, "since_first", title, rows, f"{test} Changes first.")]


def _since_first_panel(data: ReportData, rows: Sequence[Drift]) -> Panel:
    def line(row: Drift) -> Line:
        unchanged = UNTESTED if row.p is None else RING
        symbol = (RISE if row.diff and row.diff.value > 0 else FALL) if row.changed else unchanged
        label = row.id.subject if _is_share(data, row) else f"{row.id.subject} {row.measure}"
        return Line(label, {_CHANGE: [Point(symbol, row.diff)]}, MARK if row.procedure_notes else "")

    id_, column = rows[0].id, Column(_CHANGE, span(end for row in rows for end in row.diff or ()), 0)
    return Panel(
        Intervals(list(map(line, rows)), [column]),
        id_.model,
        f"round {id_.round} against {rows[0].previous_round} · {id_.variant} · {id_.edition} data",
        caveats=[
            f"{id_.model} on {row.id.subject}: {joined(row.procedure_notes)}"
            for row in rows
            if row.procedure_notes
        ],
    )


def _rounds_panel(data: ReportData, rows: Sequence[Drift]) -> Panel:
    first, notes = rows[0], _procedure_notes(*rows)
    names = list(dict.fromkeys(name for row in rows for name in (row.previous_round, row.id.round)))
    steps = []
    for row in rows:
        if row.diff and row.previous_value is not None and row.value is not None:
            low, high = (None if end is None else row.previous_value + end for end in row.diff[1:])
            start, end = names.index(row.previous_round), names.index(row.id.round)
            steps.append(Step(start, end, row.previous_value, row.value, low, high, row.changed))
    new_versions = [
        names.index(row.id.round)
        for row in data.drift
        if row.measure == MODEL_VERSION and row.changed
        if row.id.round in names and row.id.across_rounds == first.id.across_rounds
    ]
    scale = (
        ", 0 to 100" if _is_share(data, first) else "" if _measure(data, first) else ", change from control"
    )
    return Panel(
        Rounds(names, steps, new_versions, first.measure + scale),
        f"{first.id.model}: {first.id.subject}",
        joined([first.id.variant, f"{first.id.edition} data", MARK if notes else ""], " · "),
        f"{first.measure} {first.id.variant}",
        notes,
    )


def _drift_table(data: ReportData, name: str, title: str, rows: Sequence[Drift], note: str) -> Table:
    cells: list[Cells] = [
        {
            "Model": row.id.model,
            "Round": row.id.round,
            "Against": row.previous_round,
            data.subject_title: row.id.subject,
            "Measure": row.measure,
            "Changed": "yes" if row.changed else "no" if _is_tested(row) else "not tested",
            "Before": number(row.previous_value, _form(data, row)),
            "Now": number(row.value, _form(data, row)),
            "Change": figure_cell(row.diff, f"+{_form(data, row)}"),
            "Corrected p": p_value(row.p),
            "Pairs": number(row.pairs, ","),
            **identity(row.id),
            "Note": row.note,
        }
        for row in sorted(rows, key=lambda row: not row.changed)
    ]
    return Table(
        name,
        title,
        cells,
        f"{note} Shares are given from 0 to 100.",
        keys=(data.subject_title, "Measure"),
        heading=("Model",),
        short=("Against", "Change", "Corrected p"),
    )


def change_findings(data: ReportData) -> Iterator[str]:
    """Of all tests between rounds, if any has found a change."""
    rows = _largest_changes(data, _in_points(data, [*data.drift, *data.since_first]))
    rows = list({(row.id, row.previous_round, row.measure): row for row in rows}.values())

    def direction(row: Drift) -> tuple[bool, bool]:
        """A loss sorts first. A change of feeling is neither a loss nor a gain."""
        measure, diff = _measure(data, row), row.diff.value if row.diff else 0
        return measure is None, (measure.merit(diff) if measure else diff) > 0

    alike = grouped((row for row in rows if row.diff), direction)
    largest = [alike[key][0] for key in sorted(alike)[:2]] or rows[:1]
    clauses = (
        f"for {row.id.model} in round {row.id.round}{MARK * bool(row.procedure_notes)}, {_clause(data, row)}"
        for row in largest
    )
    if rows:
        yield f"Between rounds, {count(len(rows), 'test finds', 'tests find')} a change: {'; '.join(clauses)}."


def since_first_findings(data: ReportData) -> Iterator[str]:
    rows = _in_points(data, data.since_first)
    changed = _largest_changes(data, rows)
    by_model = grouped(changed, lambda row: row.id.model)
    # The largest change of each model comes before any model's second.
    in_turn = sorted(
        (pair for group in by_model.values() for pair in enumerate(group)), key=lambda pair: pair[0]
    )
    for _, row in in_turn[:ONE_BY_ONE]:
        before, now = (number(value, _form(data, row)) for value in (row.previous_value, row.value))
        claim = (
            f"For {row.id.model}{_which(data, row)}, {_clause(data, row)}, from {before} in round"
            f" {row.previous_round} to {now} in round {row.id.round} (corrected {p_phrase(row.p or 0)})."
        )
        yield _with_notes(claim, row)
    if len(changed) > ONE_BY_ONE:
        falls = sum(row.diff.value < 0 for row in changed if row.diff)
        yield (
            f"In all, {count(sum(map(_is_tested, rows)), 'test')} found {count(falls, 'clear fall')} and"
            f" {count(len(changed) - falls, 'clear rise')}, in {listed(by_model)}."
        )
    steady = (row for row in rows if row.id.model not in by_model and _is_tested(row))
    spans = list(grouped(steady, lambda row: (row.id.model, row.id.round, row.previous_round)).items())
    for (model, later, first), tests in spans[:ONE_BY_ONE]:
        pairs = sum({row.id: row.pairs for row in tests}.values())
        claim = (
            f"For {model}, round {later} does not differ clearly from round {first},"
            f" in {count(len(tests), 'test')} on {count(pairs, 'pair')}."
        )
        yield _with_notes(claim, *tests)
    if rest := [model for (model, *_), _ in spans[ONE_BY_ONE:]]:
        yield f"The table has the tests of {listed(rest)}, which found no clear change either."


def drift_findings(data: ReportData) -> Iterator[str]:
    rounds = grouped(_in_points(data, data.drift)[::-1], lambda row: (row.id.model, row.id.round))
    changed = {key: found for key, rows in rounds.items() if (found := _largest_changes(data, rows))}
    if changed:
        yield f"{len(changed)} of {count(len(rounds), 'repeated round')} changed from the round before."
    for (model, name), rows in list(changed.items())[:ONE_BY_ONE]:
        what = listed((_clause(data, row) + _which(data, row) for row in rows), 2)
        yield _with_notes(f"{model} in round {name}: {what}.", *rows)
    if len(changed) > ONE_BY_ONE:
        yield f"The table has the other {len(changed) - ONE_BY_ONE}."
    tested = sum(any(map(_is_tested, rows)) for rows in rounds.values())
    if tested and not changed:
        yield f"No single step from one round to the next is a clear change, in {count(tested, 'repeated round')}."
    if tested < len(rounds):
        yield f"{count(len(rounds) - tested, 'repeated round')} had too little in common to be tested."


def _largest_changes(data: ReportData, rows: Sequence[Drift]) -> list[Drift]:
    """Largest first, and without the further metrics where the dataset's score has changed too."""
    changed = [row for row in rows if row.changed]
    in_score = {row.id for row in changed if row.measure != MODEL_VERSION and not _is_minor(data, row)}
    telling = (
        row
        for row in changed
        if row.measure in (MODEL_VERSION, FAILURE_SHARE) or not _is_minor(data, row) or row.id not in in_score
    )
    return sorted(telling, key=lambda row: -_size(row))


def _with_notes(claim: str, *rows: Drift) -> str:
    notes = _procedure_notes(*rows)
    more = f"The table has {count(len(notes) - 2, 'more note')}." if len(notes) > 2 else ""
    return joined([claim, *notes[:2], more])


def _which(data: ReportData, row: Drift) -> str:
    detail = data.detail(row.id.across_rounds, is_marked=False)
    return f" ({detail})" if detail else ""


def _clause(data: ReportData, row: Drift) -> str:
    if row.diff is None:
        return "the service named another model version"
    what = measure.title if (measure := _measure(data, row)) else f"change in {row.measure}"
    return f"{row.id.subject} {what} {movement(row.diff, 'rose', 'fell', _form(data, row))}{_points(measure)}"
