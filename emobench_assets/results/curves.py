"""Training curves: one model's results over the rounds that are steps."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from emobench_assets.results.reader import Results
from emobench_assets.results.records import Change, EvaluationId, Figure, Record, grouped
from emobench_assets.results.standings import Standing
from emobench_assets.store.table import Row
from emobench_assets.study.caveats import note_of
from emobench_assets.study.selection import step_of


@dataclass(frozen=True)
class Curve:
    id: EvaluationId
    """With no round."""
    measure: str
    """A dataset's metric, or a questionnaire's category."""
    figures: Mapping[int, Figure]
    """By step, in numeric order."""
    notes: Mapping[int, str]
    """The caveats of the steps that have any."""
    best: int | None = None
    """A change of feeling has none."""
    level: Sequence[int] = ()
    """The steps that cannot be told from the best."""
    unranked: Sequence[int] = ()
    """Those with too few of the samples."""

    def rows(self) -> Iterator[Row]:
        for step, (value, low, high) in self.figures.items():
            names = {
                "subject": self.id.subject,
                "variant": self.id.variant,
                "measure": self.measure,
                "step": step,
            }
            place = "best" if step == self.best else "level" if step in self.level else "behind"
            is_ranked = self.best is not None and step not in self.unranked
            yield names | {
                "value": value,
                "ci_low": low,
                "ci_high": high,
                "standing": place if is_ranked else None,
            }


def curves_of(results: Results, ids: Collection[EvaluationId], metric: str | None = None) -> list[Curve]:
    """The curves of two or more steps on which any of these evaluations' model, variant and subject lie."""
    wanted = {id_.across_rounds for id_ in ids}
    steps = [
        id_ for id_ in results.evaluations if id_.across_rounds in wanted and step_of(id_.round) is not None
    ]
    if len(steps) < 2:
        return []
    steps.sort(key=_step)
    scores, curves = results.scores(steps, metric), []

    def notes(rows: Sequence[Record]) -> dict[int, str]:
        return {_step(row.id): note for row in rows if (note := note_of(results.caveats.get(row.id, ())))}

    scored = (scores[id_] for id_ in steps if id_ in scores)
    for (id_, name), rows in grouped(scored, lambda row: (row.id.across_rounds, row.metric)).items():
        standing = Standing.of_scores(results, rows)
        level, unranked = (sorted(map(_step, some)) for some in (standing.level, standing.unranked))
        figures = {_step(row.id): row.score for row in rows if row.score}
        curves.append(Curve(id_, name, figures, notes(rows), _step(standing.best), level, unranked))
    changes = sorted(
        results.read(Change, steps, "scope = 'overall'"), key=lambda row: (row.category, _step(row.id))
    )
    for (id_, name), moved in grouped(changes, lambda row: (row.id.across_rounds, row.category)).items():
        curves.append(
            Curve(id_, name, {_step(row.id): row.change for row in moved if row.change}, notes(moved))
        )
    return sorted((curve for curve in curves if len(curve.figures) > 1), key=lambda curve: curve.id)


def _step(id_: EvaluationId) -> int:
    return step_of(id_.round) or 0
