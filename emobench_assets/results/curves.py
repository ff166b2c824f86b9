"""Training curves: one model's results over the rounds that are steps."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from emobench_assets.results.reader import Results
from emobench_assets.results.records import Change, EvaluationId, Figure, grouped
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
    unranked: Mapping[int, str] = field(default_factory=dict)
    """As in a `Standing`. Such a step may have no figure."""

    @property
    def last_ranked(self) -> int:
        return max(self.figures.keys() - self.unranked)

    @property
    def has_fallen(self) -> bool:
        return self.best is not None and self.last_ranked not in (self.best, *self.level)

    def rows(self) -> Iterator[Row]:
        for step in sorted({*self.figures, *self.unranked}):
            value, low, high = self.figures.get(step) or (None, None, None)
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

    def notes(ids: Iterable[EvaluationId]) -> dict[int, str]:
        return {_step(id_): note for id_ in ids if (note := note_of(results.caveats.get(id_, ())))}

    for id_, ids_of_steps in grouped(steps, lambda id_: id_.across_rounds).items():
        if rows := [scores[step] for step in ids_of_steps if step in scores]:
            standing = Standing.of_scores(results, ids_of_steps, scores)
            name, best, level = standing.metric, _step(standing.best), sorted(map(_step, standing.level))
            figures = {_step(row.id): row.score for row in rows if row.score and row.metric == name}
            unranked = {_step(step): lack for step, lack in standing.unranked.items()}
            curves.append(Curve(id_, name, figures, notes(ids_of_steps), best, level, unranked))
    changes = sorted(
        results.read(Change, steps, "scope = 'overall'"), key=lambda row: (row.category, _step(row.id))
    )
    for (id_, name), moved in grouped(changes, lambda row: (row.id.across_rounds, row.category)).items():
        curves.append(
            Curve(
                id_,
                name,
                {_step(row.id): row.change for row in moved if row.change},
                notes(row.id for row in moved),
            )
        )
    return sorted(
        (curve for curve in curves if len({*curve.figures, *curve.unranked}) > 1), key=lambda curve: curve.id
    )


def _step(id_: EvaluationId) -> int:
    return step_of(id_.round) or 0
