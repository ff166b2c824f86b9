"""The sections on single datasets, with their findings: scores, other wordings, slices and confusion matrices."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from emobench_assets.datasets.datasets import OWN, Dataset
from emobench_assets.files.display import count, listed
from emobench_assets.results.choice import score_metrics
from emobench_assets.results.records import (
    Confusion,
    Figure,
    Metric,
    Record,
    Robustness,
    Slice,
    by_id,
    confusion_parts,
    grouped,
)
from emobench_assets.store.table import CUSTOM, OFFICIAL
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
    Matrix,
    Panel,
    Point,
)
from emobench_assets.views.report.blocks import Cells, Chart, Hint, Section, Table, identity, left_out
from emobench_assets.views.report.data import SEE_CAVEATS, ReportData
from emobench_assets.views.report.leaderboard import CREDIT, judged_by
from emobench_assets.views.wording import (
    ONE_BY_ONE,
    figure_cell,
    joined,
    number,
    p_value,
    points,
    robustness_sentence,
)

_SCORE, _ACCURACY = Column("Score", (0, 100)), Column("Accuracy", (0, 100))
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
    "BLEU": "avg_bleu",
    "ROUGE": "avg_rouge",
    "BERTScore": "avg_bert",
}
_NO_LABEL, _OTHER_LABEL = "(no label)", "(other)"
_MOST_EVALUATIONS, _MOST_OPEN_ROWS = 40, 26
_MOST_SLICE_PANELS, _MOST_SLICE_VALUES = 24, 20
_MOST_MATRICES, _MOST_LABELS = 42, 9


@dataclass(frozen=True)
class _Score(Record):
    """An evaluation's score on a dataset, and the baselines that it is set against, in points."""

    dataset: Dataset
    metric: Metric
    figure: Figure
    chance: float | None
    majority: float | None
    human: float | None
    partly_run: str
    partly_judged: str


def _scores(data: ReportData) -> list[_Score]:
    """In the datasets' order. Free text has none here until it is judged."""
    human = next((row.scores for row in data.leaderboard if row.is_published and row.id.model == "Human"), {})
    by_metric = grouped(data.metrics, lambda row: (row.id.subject, row.metric))
    scores = []
    for dataset in data.datasets.values():
        of_human = human.get(dataset.code.lower()) if dataset.dimension else None
        for row in by_metric.get((dataset.name, score_metrics(dataset)[0]), ()):
            if row.score:
                progress = data.progress[row.id]
                baselines = points(row.chance), points(row.majority), of_human.value if of_human else None
                gaps = progress.partly_run, progress.unjudged.label if progress.unjudged else ""
                scores.append(_Score(row.id, dataset, row, row.score.in_points, *baselines, *gaps))
    return scores


def scenarios_section(data: ReportData) -> Section:
    scores = _scores(data)
    if not scores:
        return Section("scenarios", "Datasets", [Hint("No dataset has a score.")])
    by_model, rest = data.newest(scores, _MOST_EVALUATIONS)
    # A panel for each model or for each scenario, whichever makes fewer.
    is_by_model = len(by_model) <= len({score.id.subject for score in scores})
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
        drawn = grouped((score for group in by_model for score in group), lambda score: score.id.subject)
        panels = [_scenario_panel(data, drawn[name]) for name in data.datasets if name in drawn]
    captions = [
        "A score is accuracy, with failures to answer counted as wrong; for free text it is the judge's."
    ]
    if any(score.id.edition != OFFICIAL and score.dataset.dimension for score in scores):
        captions.append("Human was measured on the official sample, so for other data it is only a landmark.")
    has_human = any(score.human is not None for score in scores)
    chart = Chart(
        "scenarios",
        "Scores against Human and chance" if has_human else "Scores against chance",
        joined([*captions, CREDIT if has_human else ""]),
        panels,
        _KEY,
        wide=_model_plot(by_model[0], WIDE) if len(by_model) == 1 else None,
        unfolded=6 if is_by_model else 3,
        left_out=rest,
    )
    return Section("scenarios", f"{_word(scores)}s", [chart, _scenarios_table(data, scores)])


def _word(scores: Sequence[_Score]) -> str:
    """EmoBench-M calls its datasets scenarios."""
    return "Scenario" if all(score.dataset.dimension for score in scores) else "Dataset"


def _title(dataset: Dataset) -> str:
    return f"{dataset.code} · {dataset.name}" if dataset.dimension else dataset.name


def _model_plot(scores: Sequence[_Score], width: int = PANEL) -> Intervals:
    lines = [
        _line(score, _title(score.dataset), score.metric.note and SEE_CAVEATS, score.dataset.dimension or "")
        for score in scores
    ]
    return Intervals(lines, [_SCORE], width)


def _scenario_panel(data: ReportData, scores: Sequence[_Score]) -> Panel:
    lines = [
        _line(score, score.id.model, data.detail(score.id), f"{score.id.edition.capitalize()} data")
        for score in sorted(scores, key=lambda score: (score.id.edition, -score.figure.value))
    ]
    dataset = scores[0].dataset
    return Panel(
        Intervals(lines, [_SCORE]), _title(dataset), dataset.dimension or "", caveats=data.notes_on(scores)
    )


def _line(score: _Score, label: str, detail: str, group: str) -> Line:
    baselines = {TICK: score.chance, CROSS: score.majority, DIAMOND: score.human}
    marks = [Point(symbol, Figure(value)) for symbol, value in baselines.items() if value is not None]
    marks.append(Point(RING if score.partly_run or score.partly_judged else DOT, score.figure))
    detail = joined([detail, score.partly_run and f"{score.partly_run} run", score.partly_judged], ", ")
    return Line(label, {_SCORE.title: marks}, detail, group)


def _scenarios_table(data: ReportData, scores: Sequence[_Score]) -> Table:
    metrics = {(row.id, row.metric): row.score and row.score.in_points for row in data.metrics}
    word = _word(scores)

    def cells(score: _Score, note: str) -> Cells:
        dataset = score.dataset
        return {
            "Model": score.id.model,
            word: f"{dataset.code} ({dataset.name})" if dataset.dimension else dataset.name,
            "Score": figure_cell(score.figure),
            "Samples": f"{score.metric.n:,}",
            "Partly run": score.partly_run,
            "Partly judged": score.partly_judged,
            "Chance": number(score.chance),
            "Most common": number(score.majority),
            "Human": number(score.human) if dataset.dimension else "",
            **{
                title: figure_cell(metrics[score.id, name]) if (score.id, name) in metrics else ""
                for title, name in _OTHER_METRICS.items()
            },
            "Judge": score.metric.judge or "",
            **identity(score.id),
            "Note": note,
        }

    def note_with_gaps(score: _Score) -> str:
        run = score.partly_run and f"Only {score.partly_run} run."
        return joined([run, score.partly_judged and f"Only {score.partly_judged}.", score.metric.note])

    has_human = any(score.dataset.dimension for score in scores)
    human = f"Human is on the official sample. {CREDIT}" if has_human else ""
    credits = judged_by(score.metric.judge for score in scores), human
    title, keys = f"Scores by {word.lower()}", ("Model", word)
    short_rows = [cells(score, note_with_gaps(score)) for score in scores]
    short = Table(
        "scenarios",
        title,
        short_rows,
        joined([_SCALE, *credits]),
        keys=keys,
        short=("Score", "Chance", "Human"),
    )
    note = joined([_SCALE, "“Answered only” leaves out replies with no label, as the paper does.", *credits])
    rows = [cells(score, score.metric.note) for score in scores]
    return Table("scenarios", title, rows, note, keys=keys, short_form=short)


def scenario_findings(data: ReportData) -> Iterator[str]:
    scores = [score for score in _scores(data) if score.chance is not None and score.majority is not None]
    if len(scores) <= ONE_BY_ONE:
        for score in scores:
            part = f"{score.partly_run} of " if score.partly_run else ""
            edition = "" if score.dataset.benchmark == OWN else f"{score.id.edition} "
            yield (
                f"{data.name(score.id, always='variant')} scores {figure_cell(score.figure)} on"
                f" {part}{edition}{score.id.subject}. That {_against(score.figure, 'chance', score.chance)} and"
                f" {_against(score.figure, 'the most common label', score.majority)}."
            )
    else:
        weak = [score.id for score in scores if not score.figure.is_above(score.majority or 0)]
        names = listed(f"{data.name(id_)} on {id_.subject}" for id_ in weak)
        yield (
            f"{len(scores) - len(weak)} of {len(scores)} accuracies are clearly above always giving the most common"
            f" label.{f' Not so for {names}.' if weak else ''}"
        )
        # No leaderboard ranks the models on a dataset of the user's.
        whole = (score for score in scores if score.dataset.benchmark == OWN and not score.partly_run)
        alike = grouped(whole, lambda score: (score.id.subject, score.metric.sample_hash)).values()
        yield from [_highest(data, rivals) for rivals in alike if len(rivals) > 1][:ONE_BY_ONE]
    if any(score.id.edition == CUSTOM and score.dataset.dimension for score in scores):
        yield "Custom data is not the official sample: its scores cannot be ranked against published ones."


def _against(figure: Figure, name: str, baseline: float | None) -> str:
    is_above, is_below = figure.is_above(baseline or 0), figure.is_below(baseline or 0)
    verb = "beats" if is_above else "falls short of" if is_below else "cannot be told from"
    return f"{verb} {name} ({number(baseline)})"


def _highest(data: ReportData, scores: Sequence[_Score]) -> str:
    top, *rest = sorted(scores, key=lambda score: -score.figure.value)
    claim = f"Of {len(scores)} whole results on {top.id.subject}, {data.name(top.id)} scores {figure_cell(top.figure)}"
    if close := [data.name(score.id) for score in rest if not score.figure.is_clearly_below(top.figure)]:
        return f"{claim}. None is clearly ahead: its interval overlaps that of {listed(close)}."
    return f"{claim}, clearly the highest."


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
    if len(rows) <= ONE_BY_ONE:
        yield from (f"{name(row)}: {robustness_sentence(row)}" for row in rows)
        return
    sensitive = [name(row) for row in rows if row.sensitive]
    which = f": {listed(sensitive)}" if sensitive else ""
    yield f"The prompt clearly moves {len(sensitive)} of {count(len(rows), 'score')}{which}."
    if tested := [row for row in rows if row.n]:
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
        "Accuracy by slice",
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
            "Accuracy": figure_cell(row.accuracy.in_points),
            "Samples": f"{row.n:,}",
            **identity(row.id),
            "Note": row.note or "",
        }
        for row in data.slices
    ]
    table = Table("slices", "Scores by slice", cells, _SCALE, keys=("Dataset",), heading=("Model",))
    return Section("slices", "Slices", [chart, table] if groups else [])


def _slice_panel(data: ReportData, rows: Sequence[Slice]) -> Panel:
    largest = sorted(rows, key=lambda row: -row.n)[:_MOST_SLICE_VALUES]
    lines = [
        Line(row.label, {_ACCURACY.title: [Point(DOT, row.accuracy.in_points)]}, count(row.n, "sample"))
        for row in rows
        if row in largest
    ]
    id_, plot = rows[0].id, Intervals(lines, [_ACCURACY])
    title = f"{id_.model}: {id_.subject} by {rows[0].field}"
    return Panel(plot, title, data.subtitle(id_), id_.variant, data.notes_on(rows))


def confusion_section(data: ReportData) -> Section:
    title = "Confusion matrices"
    if not data.confusion:
        return Section("confusion", title, [Hint("No labels have been predicted.")])
    order = _hardest_first(data.confusion)
    by_model: dict[str, list[tuple[int, int, Panel]]] = defaultdict(list)
    for group in data.newest_first(data.confusion):
        for id_, cells in by_id(group).items():
            parts = enumerate(_matrix_panels(data, cells))
            by_model[id_.model] += ((order.index(id_.subject), part, panel) for part, panel in parts)
    # Every model gets as many, and where it can on the same datasets, so that they stand side by side.
    total, most = sum(map(len, by_model.values())), max(map(len, by_model.values()))
    while most > 1 and sum(min(len(panels), most) for panels in by_model.values()) > _MOST_MATRICES:
        most -= 1
    chosen = [item for items in by_model.values() for item in sorted(items, key=lambda item: item[0])[:most]]
    chosen.sort(key=lambda item: (*item[:2], item[2].title))
    rest = f"{len(chosen)} of {total} matrices are drawn, up to {most} for each model."
    chart = Chart(
        "confusion",
        "Gold labels against predictions",
        "Each row is a gold label with its number of samples. A cell counts predictions, and is shaded by its"
        " share of the row; the outlined cells are right.",
        [panel for *_, panel in chosen],
        is_exported_apart=True,
        left_out=rest if len(chosen) < total else "",
    )
    return Section("confusion", title, [chart], "The datasets with the largest share of mistakes come first.")


def _hardest_first(cells: Sequence[Confusion]) -> list[str]:
    accuracy = {
        name: sum(cell.n for cell in group if cell.expected == cell.predicted) / sum(cell.n for cell in group)
        for name, group in grouped(cells, lambda cell: cell.id.subject).items()
    }
    return sorted(accuracy, key=lambda name: (accuracy[name], name))


def _matrix_panels(data: ReportData, cells: Sequence[Confusion]) -> Iterator[Panel]:
    """Of one evaluation."""
    id_ = cells[0].id
    for part in confusion_parts(data.datasets[id_.subject], cells) if id_.subject in data.datasets else ():
        title = joined([f"{id_.model}: {id_.subject}", part.name], ", ")
        yield Panel(
            _matrix(part.counts, part.labels), title, data.subtitle(id_), id_.variant, data.notes_on(cells)
        )


def _matrix(counts: Mapping[tuple[str, str | None], int], usual: Sequence[str]) -> Matrix:
    """An imported file may hold any labels. Those past the commonest few share a row and a column."""
    support = Counter[str]()
    for (gold, _), n in counts.items():
        support[gold] += n
    unusual = {label for pair in counts for label in pair if label is not None} - set(usual)
    commonest = sorted(usual, key=lambda label: -support[label])[:_MOST_LABELS]
    labels = [*filter(commonest.__contains__, usual), *sorted(unusual)][:_MOST_LABELS]

    def shown(label: str | None) -> str:
        return _NO_LABEL if label is None else label if label in labels else _OTHER_LABEL

    drawn = Counter[tuple[str, str]]()
    for (gold, predicted), n in counts.items():
        drawn[shown(gold), shown(predicted)] += n
    order = [*labels, _OTHER_LABEL, _NO_LABEL]
    rows = [label for label in order if any(label == gold for gold, _ in drawn)]
    return Matrix(drawn, rows, [label for label in order if any(label in pair for pair in drawn)])
