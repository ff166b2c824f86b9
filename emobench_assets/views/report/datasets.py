"""The sections on single datasets, with their findings: scores, other wordings and slices."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from emobench_assets.datasets.datasets import OWN, Dataset
from emobench_assets.datasets.measures import Measure, measure_of
from emobench_assets.datasets.metrics import headline_metric
from emobench_assets.files.display import Cell, count, listed
from emobench_assets.results.choice import score_metrics
from emobench_assets.results.records import (
    Figure,
    Metric,
    Record,
    Robustness,
    Slice,
    by_id,
    grouped,
)
from emobench_assets.store.table import CUSTOM, OFFICIAL
from emobench_assets.study.caveats import note_of
from emobench_assets.views.charts import (
    CROSS,
    DIAMOND,
    DOT,
    PANEL,
    RING,
    TICK,
    WIDE,
    Column,
    Intervals,
    Line,
    Panel,
    Point,
    Symbol,
    span,
)
from emobench_assets.views.report.blocks import Block, Cells, Chart, Hint, Section, Table, identity, left_out
from emobench_assets.views.report.data import MARK, ReportData
from emobench_assets.views.report.leaderboard import BOLD, CREDIT, judged_by
from emobench_assets.views.report.standouts import standout_table
from emobench_assets.views.wording import (
    ONE_BY_ONE,
    figure_cell,
    joined,
    metric_heading,
    metric_title,
    number,
    p_value,
    points,
    robustness_sentence,
    score_cell,
)

SCORE = "Score"
_SAME_ANSWER = "always the same answer"
_SCALE = "From 0 to 100, with 95% intervals."
_KEY = {
    DOT: "model, with 95% interval",
    RING: "model, on a part of the samples",
    DIAMOND: "Human",
    TICK: "chance",
    CROSS: "always the most common label",
}
_OTHER_METRICS = {
    "Answered only": "accuracy_answered",
    "F1": "f1_score",
    "Macro F1": "macro_f1",
    "UAR": "macro_recall",
    "BLEU": "avg_bleu",
    "ROUGE": "avg_rouge",
    "BERTScore": "avg_bert",
}
_MOST_EVALUATIONS, _MOST_OPEN_ROWS = 40, 26
_MOST_SLICE_PANELS, _MOST_SLICE_VALUES = 24, 20


@dataclass(frozen=True)
class Score(Record):
    """An evaluation's score on a dataset, and the baselines that it is set against, in the units shown."""

    dataset: Dataset
    metric: Metric
    figure: Figure
    chance: float | None
    majority: float | None
    human: float | None
    partly_run: str
    partly_judged: str

    @property
    def measure(self) -> Measure:
        return measure_of(self.metric.metric)

    @property
    def cell(self) -> Cell:
        return figure_cell(self.figure, self.measure.form)

    @property
    def merit(self) -> Figure:
        """The figure, turned so that more is better."""
        return self.figure.times(self.measure.merit(1))

    @property
    def named(self) -> str:
        """Its metric, unless that goes without saying."""
        is_usual = self.metric.metric in ("accuracy", "judge_score") and self.dataset.task.if_unread is None
        return "" if is_usual else self.measure.title

    @property
    def phrase(self) -> str:
        """Its figure, and its metric unless the dataset's name says that."""
        return (
            f"{self.cell} in {self.named}"
            if self.named.removesuffix(" score") not in ("", self.id.subject)
            else str(self.cell)
        )

    def against(self, baseline: float) -> str:
        merit = self.measure.merit(baseline)
        is_above, is_below = self.merit.is_above(merit), self.merit.is_below(merit)
        return "beats" if is_above else "falls short of" if is_below else "cannot be told from"


def scores_of(data: ReportData) -> list[Score]:
    """In the datasets' order. Free text has none here until it is judged."""
    human = next((row.scores for row in data.leaderboard if row.is_published and row.id.model == "Human"), {})
    by_dataset = grouped((row for row in data.metrics if row.score), lambda row: row.id.subject)
    scores = []
    for dataset in data.datasets.values():
        of_human = human.get(dataset.code.lower()) if dataset.dimension else None
        names = score_metrics(dataset, data.metric)[: 1 if dataset.task.is_judged else None]
        found = []
        for rows in by_id(row for row in by_dataset.get(dataset.name, ()) if row.metric in names).values():
            row = min(rows, key=lambda row: names.index(row.metric))
            progress, factor = data.progress[row.id], measure_of(row.metric).factor
            chance, majority = (
                None if value is None else factor * value for value in (row.chance, row.majority)
            )
            people = of_human.value if of_human and row.metric == headline_metric(dataset) else None
            gaps = progress.partly_run, progress.unjudged.label if progress.unjudged else ""
            if row.score:
                found.append(
                    Score(row.id, dataset, row, row.score.times(factor), chance, majority, people, *gaps)
                )
        scores += sorted(found, key=lambda score: -score.merit.value) if data.metric else found
    return scores


def scenarios_section(data: ReportData) -> Section:
    scores = scores_of(data)
    if not scores:
        return Section("scenarios", "Datasets", [Hint("No dataset has a score.")])
    by_model, rest = data.newest(scores, _MOST_EVALUATIONS)
    # A panel for each model or for each scenario, whichever makes fewer.
    has_one_scale = all(score.measure.is_share for score in scores)
    is_by_model = has_one_scale and len(by_model) <= (
        1 if data.metric else len({score.id.subject for score in scores})
    )
    if is_by_model:
        panels = [
            Panel(
                _model_plot(group),
                group[0].id.model,
                data.subtitle(group[0].id),
                caveats=data.notes_on(group),
            )
            for group in by_model
        ]
    else:
        kept = {score.id for group in by_model for score in group}
        drawn = grouped(
            (each for each in scores if each.id in kept), lambda each: (each.id.subject, each.named)
        )
        panels = [_scenario_panel(data, alike) for alike in drawn.values()]
    captions = []
    if not all(score.named for score in scores):
        opening = "Unless another is named, a" if any(score.named for score in scores) else "A"
        captions.append(
            f"{opening} score is accuracy, with failures to answer counted as wrong; for free text it is the judge's."
        )
    captions += [_direction(scores), _lacking(data, scores)]
    if any(score.id.edition != OFFICIAL and score.dataset.dimension for score in scores):
        captions.append("Human was measured on the official sample, so for other data it is only a landmark.")
    has_human = any(score.human is not None for score in scores)
    chart = Chart(
        "scenarios",
        "Scores against Human and chance" if has_human else "Scores against chance",
        joined([*captions, CREDIT if has_human else ""]),
        panels,
        key_of(scores),
        wide=_model_plot(by_model[0], WIDE) if len(by_model) == 1 and is_by_model else None,
        unfolded=6 if is_by_model else 3,
        left_out=rest,
    )
    return Section(
        "scenarios", f"{_word(scores)}s", [chart, _scenarios_table(data, scores), *_more_tables(data)]
    )


def key_of(scores: Sequence[Score]) -> dict[Symbol, str]:
    return _KEY | ({} if all(score.dataset.task.has_one_label for score in scores) else {CROSS: _SAME_ANSWER})


def _direction(scores: Sequence[Score]) -> str:
    losses = dict.fromkeys(score.measure.title for score in scores if score.measure.is_loss)
    return f"For {listed(losses)}, lower is better." if losses else ""


def _lacking(data: ReportData, scores: Sequence[Score]) -> str:
    """Names the results that the chosen metric leaves out."""
    subjects = {score.id.subject for score in scores if score.metric.metric == data.metric}
    ids = sorted(
        {row.id for row in data.metrics if row.id.subject in subjects} - {score.id for score in scores}
    )
    names = listed(f"{data.name(id_)} on {id_.subject}" for id_ in ids)
    return f"Left out, with no {metric_title(data.metric)}: {names}." if ids and data.metric else ""


def _column(title: str, measure: Measure, figures: Iterable[float | None]) -> Column:
    known = [value for value in figures if value is not None]
    lowest = min([0, *known])
    return Column(
        title, span(known) if measure.is_loss and not measure.is_share else (1.05 * lowest, measure.factor)
    )


def _score_column(scores: Sequence[Score], title: str = SCORE) -> Column:
    figures = (value for score in scores for value in (*score.figure, score.chance, score.majority))
    return _column(title, scores[0].measure, figures)


def _word(scores: Sequence[Score]) -> str:
    """EmoBench-M calls its datasets scenarios."""
    return "Scenario" if all(score.dataset.dimension for score in scores) else "Dataset"


def _model_plot(scores: Sequence[Score], width: int = PANEL) -> Intervals:
    lines = [
        line_of(
            score,
            score.dataset.title,
            joined([score.named, score.metric.note and MARK], ", "),
            score.dataset.dimension or "",
        )
        for score in scores
    ]
    return Intervals(lines, [_score_column(scores)], width)


def _scenario_panel(data: ReportData, scores: Sequence[Score]) -> Panel:
    title = metric_heading(scores[0].metric.metric) if scores[0].named else SCORE
    lines = [
        line_of(score, score.id.model, data.detail(score.id), f"{score.id.edition.capitalize()} data", title)
        for score in sorted(scores, key=lambda score: (score.id.edition, -score.merit.value))
    ]
    dataset = scores[0].dataset
    return Panel(
        Intervals(lines, [_score_column(scores, title)]),
        dataset.title,
        dataset.dimension or "",
        caveats=data.notes_on(scores),
    )


def line_of(score: Score, label: str, detail: str, group: str = "", column: str = SCORE) -> Line:
    baselines = {TICK: score.chance, CROSS: score.majority, DIAMOND: score.human}
    marks = [Point(symbol, Figure(value)) for symbol, value in baselines.items() if value is not None]
    marks.append(Point(RING if score.partly_run or score.partly_judged else DOT, score.figure))
    detail = joined([detail, score.partly_run and f"{score.partly_run} run", score.partly_judged], ", ")
    return Line(label, {column: marks}, detail, group)


def _scenarios_table(data: ReportData, scores: Sequence[Score]) -> Table:
    metrics = {(row.id, row.metric): row.score and row.score.in_points for row in data.metrics}
    word, leaders = _word(scores), {each.best for each in data.standings if each.is_clear}

    def cells(score: Score, note: str) -> Cells:
        dataset = score.dataset
        return {
            "Model": score.id.model,
            word: dataset.title,
            "Metric": score.measure.title if any(each.named for each in scores) else "",
            "Score": replace(score.cell, is_bold=score.id in leaders),
            "Samples": f"{score.metric.n:,}",
            "Partly run": score.partly_run,
            "Partly judged": score.partly_judged,
            "Chance": number(score.chance, score.measure.form),
            "Most common": number(score.majority, score.measure.form),
            "Human": number(score.human) if dataset.dimension and not data.metric else "",
            **{
                title: figure_cell(metrics[score.id, name])
                if (score.id, name) in metrics and _is_plain(dataset)
                else ""
                for title, name in _OTHER_METRICS.items()
            },
            "Judge": score.metric.judge or "",
            **identity(score.id),
            "Note": note,
        }

    def note_with_gaps(score: Score) -> str:
        run = score.partly_run and f"Only {score.partly_run} run."
        return joined([run, score.partly_judged and f"Only {score.partly_judged}.", score.metric.note])

    has_human = any(score.dataset.dimension for score in scores) and not data.metric
    scale = _scale(score.metric.metric for score in scores)
    human = f"Human is on the official sample. {CREDIT}" if has_human else ""
    credits = (
        BOLD * any(score.id in leaders for score in scores),
        judged_by(score.metric.judge for score in scores),
        human,
    )
    title, keys = f"Scores by {word.lower()}", ("Model", word)
    short_rows = [cells(score, note_with_gaps(score)) for score in scores]
    short = Table(
        "scenarios",
        title,
        short_rows,
        joined([scale, *credits]),
        heading=(word, "Metric"),
        short=("Score", "Chance", "Human"),
    )
    note = joined([scale, "“Answered only” leaves out replies with no label, as the paper does.", *credits])
    rows = [cells(score, score.metric.note) for score in scores]
    return Table("scenarios", title, rows, note, keys=keys, short_form=short)


def _is_plain(dataset: Dataset) -> bool:
    """Whether the table of scores has room for its other metrics."""
    return dataset.task.has_one_label or dataset.task.is_judged


def _scale(metrics: Iterable[str]) -> str:
    measures = dict.fromkeys(map(measure_of, metrics))
    plain, losses = (
        [each.title for each in measures if test(each)]
        for test in (lambda m: not m.is_share, lambda m: m.is_loss)
    )
    if not plain:
        return _SCALE
    shares = (
        f" Scores are from 0 to 100, except for {listed(plain, 9)}." if len(plain) < len(measures) else ""
    )
    return f"With 95% intervals.{shares}" + (f" For {listed(losses, 9)}, lower is better." if losses else "")


def _more_tables(data: ReportData) -> Iterator[Table]:
    """A table for the metrics of each further kind of answer, and one for those of probabilities."""
    kinds: dict[str, list[Metric]] = defaultdict(list)
    for subject, rows in grouped(data.metrics, lambda row: row.id.subject).items():
        if (dataset := data.datasets.get(subject)) and not dataset.task.is_judged:
            plain = _is_plain(dataset)
            names = [each.name for each in dataset.task.metrics if not plain or "probabilities" in each.needs]
            kinds["probabilities" if plain else dataset.task.kind] += (
                row for row in rows if row.metric in names
            )
    for kind, rows in ((kind, rows) for kind, rows in kinds.items() if rows):
        cells: list[Cells] = [
            {
                "Model": id_.model,
                "Dataset": id_.subject,
                **{metric_heading(row.metric): score_cell(row.metric, row.score) for row in of_one},
                "Samples": f"{max(row.n for row in of_one):,}",
                **identity(id_),
                "Note": note_of(dict.fromkeys(caveat for row in of_one for caveat in row.caveats)) or "",
            }
            for id_, of_one in by_id(rows).items()
        ]
        name, note = re.sub(r"\W", "_", kind.lower()), _scale(row.metric for row in rows)
        yield Table(name, f"All metrics of {kind}", cells, note, keys=("Model", "Dataset"))


def scenario_findings(data: ReportData) -> Iterator[str]:
    scores = [
        score
        for score in scores_of(data)
        if not score.dataset.task.is_judged and (score.chance, score.majority) != (None, None)
    ]
    if len(scores) > 1:
        weak = [
            score.id
            for score in scores
            if score.against(score.chance or 0 if score.majority is None else score.majority) != "beats"
        ]
        names = listed(f"{data.name(id_)} on {data.title(id_)}" for id_ in weak)
        claim = (
            "scores are clearly better than always giving the same answer, or than chance"
            if any(score.named for score in scores)
            else "accuracies are clearly above always giving the most common label"
        )
        yield f"{len(scores) - len(weak)} of {len(scores)} {claim}{f'; not so for {names}' if weak else ''}."
    if len(scores) <= ONE_BY_ONE:
        for score in scores:
            part = f"{score.partly_run} of " if score.partly_run else ""
            edition = "" if score.dataset.benchmark == OWN else f"{score.id.edition} "
            usual = "the most common label" if score.dataset.task.has_one_label else _SAME_ANSWER
            verdicts = (
                f"{score.against(value)} {name} ({value:{score.measure.form}})"
                for name, value in (("chance", score.chance), (usual, score.majority))
                if value is not None
            )
            yield (
                f"{data.name(score.id, always='variant')} scores {score.phrase} on"
                f" {part}{edition}{score.dataset.title}, which {' and '.join(verdicts)}."
            )
    if any(score.id.edition == CUSTOM and score.dataset.dimension for score in scores):
        yield "Custom data is not the official sample: its scores cannot be ranked against published ones."


def robustness_section(data: ReportData) -> Section:
    rows = [
        {
            "Model": row.id.model,
            "Dataset": row.id.subject,
            "Lowest": number(points(row.low)),
            "Highest": number(points(row.high)),
            "Labels that change": number(row.flip_share, ".0%"),
            "p": p_value(row.p),
            "Sensitive": "yes" if row.sensitive else "no clear sign" if row.n else "not tested",
            "Setups": str(row.setups),
            "Samples": f"{row.n:,}",
            **identity(row.id),
            "Note": row.note,
        }
        for row in data.robustness
    ]
    table = Table(
        "robustness",
        "Range over the setups",
        rows,
        "Accuracy from 0 to 100, on the samples that every setup answered. p is that of Cochran's Q; “sensitive” is"
        " decided at 0.05, corrected across the datasets.",
        folded=len(rows) > _MOST_OPEN_ROWS,
        keys=("Dataset",),
        heading=("Model",),
        short=("Lowest", "Highest", "Labels that change", "Sensitive"),
    )
    lead = (
        "The same samples were asked under the prompt as it is, three rewordings, and up to three other orders of the"
        " labels. The rest of the report leaves these setups out, except for their cost."
    )
    return Section("robustness", "Other wordings", [table] if rows else [], lead)


def robustness_findings(data: ReportData) -> Iterator[str]:
    def name(row: Robustness) -> str:
        return f"{data.name(row.id)} on {row.id.subject}"

    rows = data.robustness
    if not rows:
        return
    sensitive = [name(row) for row in rows if row.sensitive]
    which = f": {listed(sensitive)}" if sensitive else ""
    yield f"The prompt clearly moves {len(sensitive)} of {count(len(rows), 'score')}{which}."
    if len(rows) <= ONE_BY_ONE:
        yield from (f"{name(row)}: {robustness_sentence(row)}" for row in rows)
    elif tested := [row for row in rows if row.n]:
        widest = max(tested, key=lambda row: (row.high or 0) - (row.low or 0))
        yield f"The widest range is that of {name(widest)}: {robustness_sentence(widest)}"
        most = max(tested, key=lambda row: row.flip_share or 0)
        if most.flip_share != widest.flip_share:
            yield f"Labels change most for {name(most)}: {most.flip_share:.0%}."


def slices_section(data: ReportData) -> Section:
    groups = [
        of_field
        for rows in data.newest_first(data.slices)
        for of_field in grouped(rows, lambda row: (row.id, row.field)).values()
    ]
    caption = (
        "Each interval stands alone: two that overlap may still differ. Among many, a few differ by chance."
    )
    if any(len(rows) > _MOST_SLICE_VALUES for rows in groups):
        caption += f" A chart has the {_MOST_SLICE_VALUES} values with the most samples."
    chart = Chart(
        "slices",
        "Accuracy by slice" if all(row.metric == "accuracy" for row in data.slices) else "Scores by slice",
        caption,
        [_slice_panel(data, rows) for rows in groups[:_MOST_SLICE_PANELS]],
        {DOT: _KEY[DOT]},
        is_exported_apart=True,
        left_out=left_out(_MOST_SLICE_PANELS, len(groups), "newest"),
    )
    cells: list[Cells] = [
        {
            "Model": row.id.model,
            "Dataset": row.id.subject,
            "Slice": row.field,
            "Value": row.label,
            metric_heading(row.metric): score_cell(row.metric, row.score),
            "Samples": f"{row.n:,}",
            **identity(row.id),
            "Note": row.note or "",
        }
        for row in data.slices
    ]
    table = Table(
        "slices",
        "Scores by slice",
        cells,
        _scale(row.metric for row in data.slices),
        keys=("Dataset",),
        heading=("Model",),
    )
    chosen: list[Block] = [chart, table] if groups else []
    return Section("slices", "Slices", [*standout_table(data), *chosen])


def _slice_panel(data: ReportData, rows: Sequence[Slice]) -> Panel:
    largest = sorted(rows, key=lambda row: -row.n)[:_MOST_SLICE_VALUES]
    figures = {row: row.score and row.score.shown(row.metric) for row in rows if row in largest}
    metric, ends = rows[0].metric, (end for figure in figures.values() for end in figure or ())
    column = _column(metric_heading(metric), measure_of(metric), ends)
    lines = [
        Line(row.label, {column.title: [Point(DOT, figure)]}, count(row.n, "sample"))
        for row, figure in figures.items()
    ]
    id_, plot = rows[0].id, Intervals(lines, [column])
    title = f"{id_.model}: {id_.subject} by {rows[0].field}"
    return Panel(plot, title, data.subtitle(id_), id_.variant, data.notes_on(rows))
