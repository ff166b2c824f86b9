"""Scores as the viewer shows them: on the first page, on each side's card, and broken down with links to samples."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from math import ceil
from typing import NamedTuple, Self

from emobench_assets.datasets.corrections import NO_LABEL
from emobench_assets.datasets.datasets import Dataset
from emobench_assets.datasets.measures import measure_of
from emobench_assets.datasets.tasks.base import JOINT
from emobench_assets.files.display import Cell, DisplayTable, count
from emobench_assets.results.choice import score_metrics
from emobench_assets.results.reader import Results
from emobench_assets.results.records import (
    CalibrationBin,
    Change,
    Confusion,
    Consistency,
    ErrorCount,
    ErrorGrid,
    EvaluationId,
    Figure,
    Metric,
    OrderEffect,
    Slice,
    Verdict,
    by_id,
    confusion_parts,
    grouped,
)
from emobench_assets.store.table import EDITIONS
from emobench_assets.views.viewer.address import ANY, Address, Side
from emobench_assets.views.viewer_links import evaluation_link
from emobench_assets.views.wording import (
    ALPHA_CAPTION,
    ORDER_CAPTION,
    figure_cell,
    metric_heading,
    metric_title,
    number,
    p_phrase,
    score_cell,
)

SHADES = 5
_MOST_LABELS, _MOST_VALUES = 20, 100
_UNSCORED = (2, 0, 0.0)


class Bar(NamedTuple):
    """A figure, and where it and its baselines lie on its scale, in percent."""

    cell: Cell
    zero: float
    value: float
    ends: tuple[float, ...]
    baselines: Mapping[str, tuple[float, str]]
    """Each one's place and its figure, by its class."""

    @classmethod
    def of(cls, figure: Figure, form: str, scale: tuple[float, float], **baselines: float | None) -> Self:
        def place(value: float) -> float:
            return round(100 * min(max((value - scale[0]) / (scale[1] - scale[0]), 0), 1), 1)

        marks = {name: (place(at), format(at, form)) for name, at in baselines.items() if at is not None}
        ends = tuple(place(end) for end in figure[1:] if end is not None)
        return cls(figure_cell(figure, form), place(0), place(figure.value), ends, marks)


@dataclass(frozen=True)
class Score:
    figures: Mapping[str, Bar]
    """A dataset's score, or a questionnaire's change in each category, by what it measures."""
    part: str
    """How much has been answered, unless all has."""
    notes: Sequence[str]
    verdicts: Sequence[Verdict]
    link: str
    place: tuple[int, int, float]
    """Sorts a dataset's scores: whole ones before partial ones, then each metric apart, then the best first."""


def scores_of(results: Results, ids: Sequence[EvaluationId], metric: str | None = None) -> list[Score]:
    of_datasets = results.scores(ids, metric)
    changes = by_id(results.read(Change, ids, "scope = 'overall' AND diff IS NOT NULL"))
    scores, verdicts = [], by_id(results.read(Verdict, ids))
    names_of = cache(lambda subject: score_metrics(results.datasets[subject], metric))
    scales, widest = _scales(of_datasets.values()), _widest(row for rows in changes.values() for row in rows)
    for id_ in ids:
        evaluation, place = results.evaluations[id_], _UNSCORED
        part = (
            f"{evaluation.answered:,} of {evaluation.planned:,}"
            if evaluation.answered < evaluation.planned
            else ""
        )
        by_category = sorted(changes.get(id_, ()), key=lambda row: row.category)
        figures = {
            row.category: Bar.of(row.change, "+.1f", (-widest[id_.subject], widest[id_.subject]))
            for row in by_category
            if row.change
        }
        if (row := of_datasets.get(id_)) and row.score:
            figures = {metric_title(row.metric): _score_bar(row, row.score, scales[id_.subject, row.metric])}
            place = (
                bool(part),
                names_of(id_.subject).index(row.metric),
                -measure_of(row.metric).merit(row.score.value),
            )
        checked = sorted(verdicts.get(id_, ()), key=lambda row: row.category)
        said = [caveat for row in checked for caveat in row.caveats]
        notes = [caveat.text for caveat in results.caveats.get(id_, ()) if caveat not in said]
        scores.append(Score(figures, part, notes, checked, evaluation_link(id_), place))
    return scores


def _scales(scores: Iterable[Metric]) -> dict[tuple[str, str], tuple[float, float]]:
    """One for each dataset and metric. A share or a correlation runs to 1; an error as far as its figures."""
    scales = {}
    for key, rows in grouped(scores, lambda row: (row.id.subject, row.metric)).items():
        ends = (end for row in rows for end in (*(row.score or ()), row.chance, row.majority))
        known = [0.0, *filter(None, ends), *[1.0] * (not measure_of(key[1]).is_loss)]
        scales[key] = min(known), max(known) if max(known) > min(known) else 1.0
    return scales


def _widest(changes: Iterable[Change]) -> dict[str, float]:
    """For each questionnaire, how far its changes go either way, so that all have their zero in the middle."""
    return {
        subject: max((abs(end) for row in rows for end in row.change or () if end), default=1.0)
        for subject, rows in grouped(changes, lambda row: row.id.subject).items()
    }


def _score_bar(row: Metric, figure: Figure, scale: tuple[float, float]) -> Bar:
    factor, form = (measure := measure_of(row.metric)).factor, measure.form
    chance, usual = (None if value is None else factor * value for value in (row.chance, row.majority))
    return Bar.of(
        figure.times(factor), form, (factor * scale[0], factor * scale[1]), chance=chance, usual=usual
    )


class Group(NamedTuple):
    """One table of the first page."""

    is_probe: bool
    is_dataset: bool
    edition: str
    subjects: Sequence[str]
    rows: Mapping[EvaluationId, Mapping[str, Score]]
    """By model, round and variant, and then by subject."""
    terms: Sequence[str]
    """Those of round, variant and edition that it shows."""

    @property
    def sorts(self) -> bool:
        return self.is_dataset and len(self.rows) > 1

    @property
    def partly_run(self) -> list[tuple[EvaluationId, str, Score]]:
        return [
            (id_, subject, score)
            for id_, row in self.rows.items()
            for subject, score in row.items()
            if score.part
        ]


def groups_of(results: Results, sort: str, metric: str | None) -> list[Group]:
    """A table for each edition and kind of subject, with its rows in order of name or of their scores on `sort`."""
    evaluations = sorted(results.evaluations.values(), key=lambda each: each.round_started_at, reverse=True)
    ids = sorted((each.id for each in evaluations), key=lambda id_: (id_.model.lower(), id_.model))
    scores = dict(zip(ids, scores_of(results, ids, metric), strict=True))
    order = {name: index for index, name in enumerate(results.datasets)}
    tables = grouped(
        ids, lambda id_: (results.evaluations[id_].robustness_only, id_.subject in order, id_.edition)
    )
    groups = []
    for kind, members in tables.items():
        subjects = sorted({id_.subject for id_ in members}, key=lambda name: (order.get(name, 0), name))
        rows = [
            (run, {id_.subject: scores[id_] for id_ in of_run})
            for run, of_run in grouped(members, lambda id_: id_.across_subjects).items()
        ]
        rows.sort(key=lambda row: row[1][sort].place if sort in row[1] else _UNSCORED)
        groups.append(Group(*kind, subjects, dict(rows), results.distinctions.terms(*members)))
    groups.sort(key=lambda group: (group.is_probe, not group.is_dataset, EDITIONS.index(group.edition)))
    return groups


@dataclass(frozen=True)
class Matrix:
    side: Side
    title: str
    counts: Mapping[tuple[str, str], int]
    """By gold label and prediction, each as a filter spells it."""
    gold: Sequence[str]
    predicted: Sequence[str]
    left_out: int
    """The samples whose labels are past the commonest; in an error view, the rows."""
    is_square: bool = True

    def shade(self, gold: str, predicted: str) -> int:
        """From 0 to SHADES, by the cell's share of its row."""
        return ceil(
            SHADES * self.counts[gold, predicted] / sum(self.counts[gold, label] for label in self.predicted)
        )


def matrices(results: Results, address: Address, dataset: Dataset) -> Iterator[Matrix]:
    def as_filter(label: str | None, index: int) -> str:
        parts = (label if part == index else ANY for part in range(len(dataset.task.list_names)))
        return JOINT.join(filter(None, parts)) if label else NO_LABEL

    if view := dataset.task.error_view:
        errors = by_id(results.read(ErrorCount, address.ids))
        for side in (side for side in address.sides if side.id in errors):
            grid = ErrorGrid.of(view, errors[side.id], NO_LABEL, _MOST_VALUES)
            yield Matrix(side, "", grid.counts, grid.rows, grid.columns, grid.left_out, view.is_square)
    cells = by_id(results.read(Confusion, address.ids))
    for side in (side for side in address.sides if side.id in cells):
        for index, part in enumerate(confusion_parts(dataset, cells[side.id])):
            counts = Counter(
                {
                    (as_filter(gold, index), as_filter(given, index)): n
                    for (gold, given), n in part.counts.items()
                }
            )
            yield _matrix(side, part.name, counts, [as_filter(label, index) for label in part.labels])


def _matrix(side: Side, title: str, counts: Counter[tuple[str, str]], usual: Sequence[str]) -> Matrix:
    uses = Counter[str]()
    for pair, n in counts.items():
        uses.update(dict.fromkeys(pair, n))
    kept = {label for label, _ in uses.most_common(_MOST_LABELS)} | {NO_LABEL}
    in_order = dict.fromkeys([*usual, *sorted(uses.keys() - {NO_LABEL}), NO_LABEL])
    labels = [label for label in in_order if label in kept and uses[label]]
    gold = [label for label in labels if any(counts[label, predicted] for predicted in labels)]
    left_out = sum(n for pair, n in counts.items() if not kept.issuperset(pair))
    return Matrix(side, title, counts, gold, labels, left_out)


_Breakdown = dict[Cell, dict[EvaluationId, dict[str, Cell]]]
"""By row, side and column."""


def all_metrics(results: Results, address: Address) -> Iterator[tuple[str, DisplayTable]]:
    rows: _Breakdown = {}
    for row in results.read(Metric, address.ids, "metric NOT LIKE '%coverage'"):
        lower = " (lower is better)" * measure_of(row.metric).is_loss
        cells = {"score": score_cell(row.metric, row.score), "samples": Cell(f"{row.n:,}")}
        rows.setdefault(Cell(metric_title(row.metric) + lower), {})[row.id] = cells
    if rows:
        yield "All metrics", _side_by_side(address, "metric", rows)


def calibration_plots(results: Results, address: Address) -> list[tuple[Side, str]]:
    """As SVG, for each side that has probabilities."""
    if not (bins := by_id(results.read(CalibrationBin, address.ids))):
        return []
    from emobench_assets.views.charts import Reliability, to_svg

    return [(side, to_svg(Reliability(bins[side.id]))) for side in address.sides if side.id in bins]


def slices(results: Results, address: Address) -> Iterator[tuple[str, DisplayTable]]:
    """A table, with its title, for each column that the dataset is sliced by."""
    found = sorted(
        results.read(Slice, address.ids), key=lambda row: (row.field, -row.n, row.value is None, row.label)
    )
    for field, of_field in grouped(found, lambda row: row.field).items():
        rows: _Breakdown = {}
        for row in of_field:
            name = Cell(row.label, link=address.only(slice=field, value=row.value) + "#list")
            cells = {
                metric_title(row.metric): score_cell(row.metric, row.score),
                "samples": Cell(f"{row.n:,}"),
            }
            rows.setdefault(name, {})[row.id] = cells
        more = len(rows) - _MOST_VALUES
        note = f"Left out: {count(more, 'value')} with fewer samples. The table slices has them."
        shown = dict(list(rows.items())[:_MOST_VALUES])
        yield (
            f"{metric_heading(of_field[0].metric)} by {field}",
            _side_by_side(address, field, shown, [note] if more > 0 else []),
        )


def emotions(results: Results, address: Address) -> Iterator[tuple[str, DisplayTable]]:
    """A table, with its title, of the emotions and one of the factors."""
    found = results.read(Change, address.ids, "diff IS NOT NULL AND scope IN ('emotion', 'factor')")
    found.sort(key=lambda row: (row.scope, row.scope_id, row.category))
    for scope, of_scope in grouped(found, lambda row: row.scope).items():
        rows: _Breakdown = {}
        for scope_id, changes in grouped(of_scope, lambda row: row.scope_id).items():
            text = ": ".join(filter(None, [scope_id, changes[0].factor]))
            rows[Cell(text, link=address.only(label=scope_id) + "#list")] = {
                id_: {row.category: figure_cell(row.change, "+.1f") for row in categories}
                | {"situations": Cell(f"{categories[0].situations:,}")}
                for id_, categories in by_id(changes).items()
            }
        yield f"Change from control by {scope}", _side_by_side(address, scope, rows)


def checks(results: Results, address: Address) -> Iterator[tuple[str, DisplayTable]]:
    """The figures behind a questionnaire's verdicts."""
    ids, rows = address.ids, _Breakdown()

    def add(name: str, id_: EvaluationId, cell: Cell) -> None:
        rows.setdefault(Cell(name), {})[id_] = {"result": cell}

    for alpha in sorted(results.read(Consistency, ids), key=lambda row: row.category):
        add(f"{alpha.category}: alpha", alpha.id, figure_cell(alpha.alpha, ".2f"))
    for effect in results.read(OrderEffect, ids):
        add("Order effect", effect.id, figure_cell(effect.slope, "+.2f"))
    for row in results.read(Change, ids, "scope = 'overall' AND diff_placebo IS NOT NULL"):
        test = "not tested" if row.p_placebo is None else p_phrase(row.p_placebo)
        add(f"{row.category}: against placebo", row.id, Cell(f"{row.diff_placebo:+z.1f}, {test}"))
    for verdict in results.read(Verdict, ids):
        for form, diff in zip(verdict.forms, verdict.form_diffs, strict=True):
            add(
                f"{verdict.category}: change with {form}", verdict.id, Cell(number(diff, "+z.1f", "untested"))
            )
    if rows:
        notes = [ALPHA_CAPTION, *[ORDER_CAPTION] * (Cell("Order effect") in rows)]
        yield "Checks", _side_by_side(address, "check", rows, notes)


def _side_by_side(address: Address, title: str, rows: _Breakdown, notes: Sequence[str] = ()) -> DisplayTable:
    """With the sides' columns of one name next to each other."""
    names = dict.fromkeys(name for by_side in rows.values() for cells in by_side.values() for name in cells)
    columns = [(name, side) for name in names for side in address.sides]
    header = [f"{side.letter}: {name}" if len(address.sides) > 1 else name for name, side in columns]
    cells = (
        [first, *(by_side.get(side.id, {}).get(name) for name, side in columns)]
        for first, by_side in rows.items()
    )
    return DisplayTable.of([title, *header], cells, notes)
