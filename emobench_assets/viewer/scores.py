"""Each evaluation's score as the pages give it, and the first page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from emobench_assets.report.results import grouped, subject_key
from emobench_assets.report.viewer_links import evaluation_link, side_name
from emobench_assets.report.wording import number, points, sentences
from emobench_assets.store.table import EDITIONS, RESULT_KEYS, STARTER_NOTE, Row
from emobench_assets.viewer.tables import Tables

_METRICS = {"accuracy": "accuracy", "judge_score": "judge's score", "avg_rouge": "ROUGE"}
"""A dataset's score is the first of these that has a value."""
_FIGURES = """
SELECT model, round, variant, edition, dataset AS subject, metric AS measure, value, ci_low, ci_high, note
FROM metrics WHERE list_contains($1, metric) AND value IS NOT NULL AND ($2 IS NULL OR dataset = $2)
QUALIFY row_number() OVER (
    PARTITION BY model, round, variant, edition, dataset ORDER BY list_position($1, metric), n DESC
) = 1
UNION ALL
SELECT model, round, variant, edition, questionnaire, category, diff, ci_low, ci_high, note
FROM comparisons WHERE scope = 'overall' AND diff IS NOT NULL AND ($2 IS NULL OR questionnaire = $2)
ORDER BY measure"""


@dataclass(frozen=True)
class Figure:
    measure: str
    value: str
    interval: str

    @classmethod
    def of(cls, measure: str, values: Sequence[float | None], form: str = ".1f") -> "Figure":
        value, low, high = (number(own, form) for own in values)
        return cls(measure, value, "no interval" if None in values else f"{low} to {high}")


@dataclass(frozen=True)
class Score:
    figures: Sequence[Figure]
    part: str
    """How much has been answered, unless all has."""
    notes: Sequence[str]
    link: str

    @property
    def place(self) -> tuple[bool, int, float]:
        """Of a dataset's score: whole ones come before partial ones, then each measure apart, then the highest."""
        figure = self.figures[0]
        return bool(self.part), list(_METRICS.values()).index(figure.measure), -float(figure.value)


def scores_of(tables: Tables, evaluations: Sequence[Row], subject: str | None = None) -> list[Score]:
    """One for each of these rows of `evaluations`."""
    figures = grouped(tables.rows(_FIGURES, [list(_METRICS), subject]), *RESULT_KEYS, "subject")
    scores = []
    for row in evaluations:
        own = figures.get(subject_key(row), [])
        scores.append(
            Score(
                [_figure(figure, row["subject"] in tables.datasets) for figure in own],
                f"{row['answered']:,} of {row['planned']:,}" if row["answered"] < row["planned"] else "",
                [note for note in sentences(*(figure["note"] for figure in own)) if note != STARTER_NOTE],
                evaluation_link(row),
            )
        )
    return scores


def _figure(row: Row, is_share: bool) -> Figure:
    values = [row[name] for name in ("value", "ci_low", "ci_high")]
    if is_share:
        return Figure.of(_METRICS[row["measure"]], list(map(points, values)))
    return Figure.of(row["measure"], values, "+.1f")


def results_page(tables: Tables, sort: str) -> dict[str, Any]:
    """A table for each edition and kind of subject, with a row for each model, round and variant.

    The rows are in order of name, or of their scores on the dataset `sort`.
    """
    rows = tables.rows("FROM evaluations ORDER BY lower(model), model, round_started_at DESC, variant")
    for row, score in zip(rows, scores_of(tables, rows), strict=True):
        row |= {
            "score": score,
            "is_dataset": row["subject"] in tables.datasets,
            "is_probe": bool(row["robustness_only"]),
        }
    order = {name: place for place, name in enumerate(tables.datasets)}
    groups = [
        {
            **own[0],
            "subjects": sorted({row["subject"] for row in own}, key=lambda name: (order.get(name, 0), name)),
            "rows": [
                cells[0]
                | {"name": side_name(cells[0]), "scores": {row["subject"]: row["score"] for row in cells}}
                for cells in grouped(own, *RESULT_KEYS).values()
            ],
        }
        for own in grouped(rows, "edition", "is_dataset", "is_probe").values()
    ]
    groups.sort(key=lambda own: (own["is_probe"], not own["is_dataset"], EDITIONS.index(own["edition"])))
    for group in (own for own in groups if own["is_dataset"]):
        group["rows"].sort(key=lambda row: _place(row["scores"].get(sort)))
    return {"groups": groups, "sort": sort}


def _place(score: Score | None) -> tuple[float, ...]:
    return (0, *score.place) if score and score.figures else (1,)
