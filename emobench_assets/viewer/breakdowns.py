"""A score broken down, with a link from each part to its samples: confusion matrices, slices and emotions."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil

from emobench_assets.report.results import grouped
from emobench_assets.report.wording import count, points
from emobench_assets.samples.datasets import JOINT, Dataset, Joint
from emobench_assets.store.table import Row
from emobench_assets.viewer.address import Address
from emobench_assets.viewer.sample_list import ANY, NO_LABEL
from emobench_assets.viewer.scores import Figure
from emobench_assets.viewer.tables import Tables

MOST_LABELS, MOST_VALUES = 20, 100
_SHADES = 5


@dataclass(frozen=True)
class Matrix:
    side: Row
    title: str
    counts: Mapping[tuple[str, str], int]
    """By gold label and prediction."""
    gold: Sequence[str]
    predicted: Sequence[str]
    left_out: int
    """The samples whose labels are past the commonest."""

    def shade(self, gold: str, predicted: str) -> int:
        """From 0 to _SHADES, by the cell's share of its row."""
        return ceil(
            _SHADES * self.counts[gold, predicted] / sum(self.counts[gold, own] for own in self.predicted)
        )


@dataclass(frozen=True)
class Breakdown:
    title: str
    rows: Sequence[Row]
    """Each with its `value`, `link`, and for each side its `figures` and `size`."""
    left_out: int = 0


def matrices(tables: Tables, address: Address, dataset: Dataset) -> Iterator[Matrix]:
    cells = grouped(tables.of_sides("confusion", address.sides, "FROM own ORDER BY side").to_dicts(), "side")
    # 56 by 56 cells could not be read.
    halves = {"emotion": 0, "intent": 1} if isinstance(dataset.task, Joint) else {"": None}
    for (place,), own in cells.items():
        for title, half in halves.items():
            counts = Counter[tuple[str, str]]()
            for cell in own:
                counts[_label(cell["expected"], half), _label(cell["predicted"], half)] += cell["n"]
            usual = [_label(label, half) for label in getattr(dataset.task, "labels", ())]
            yield _matrix(address.sides[place], title, counts, usual)


def _label(label: str | None, half: int | None) -> str:
    if label is None or half is None:
        return label or NO_LABEL
    return JOINT.join(own if place == half else ANY for place, own in enumerate(label.split(JOINT, 1)))


def _matrix(side: Row, title: str, counts: Counter[tuple[str, str]], usual: Sequence[str]) -> Matrix:
    uses = Counter[str]()
    for pair, n in counts.items():
        uses.update(dict.fromkeys(pair, n))
    kept = {label for label, _ in uses.most_common(MOST_LABELS)} | {NO_LABEL}
    labels = [
        own
        for own in dict.fromkeys([*usual, *sorted(uses.keys() - {NO_LABEL}), NO_LABEL])
        if own in kept and uses[own]
    ]
    gold = [label for label in labels if any(counts[label, own] for own in labels)]
    left_out = sum(n for pair, n in counts.items() if not kept.issuperset(pair))
    return Matrix(side, title, counts, gold, labels, left_out)


def slices(tables: Tables, address: Address) -> Iterator[Breakdown]:
    found = tables.of_sides("slices", address.sides, "FROM own ORDER BY field, n DESC, value").to_dicts()
    for (field,), of_field in grouped(found, "field").items():
        rows = [
            {
                "value": value or "(blank)",
                "link": address.only(slice=field, value=value),
                "sides": {row["side"]: ([_accuracy(row)], count(row["n"], "sample")) for row in own},
            }
            for (value,), own in grouped(of_field, "value").items()
        ]
        yield Breakdown(f"Accuracy by {field}", rows[:MOST_VALUES], max(len(rows) - MOST_VALUES, 0))


def _accuracy(row: Row) -> Figure:
    return Figure.of("accuracy", [points(row[name]) for name in ("accuracy", "ci_low", "ci_high")])


def emotions(tables: Tables, address: Address) -> Iterator[Breakdown]:
    sql = "FROM own WHERE diff IS NOT NULL AND scope IN ('emotion', 'factor') ORDER BY scope, scope_id, category"
    for (scope,), found in grouped(
        tables.of_sides("comparisons", address.sides, sql).to_dicts(), "scope"
    ).items():
        rows = [
            {
                "value": ": ".join(filter(None, [name, of_scope[0]["factor"]])),
                "link": address.only(label=name),
                "sides": {
                    side: ([_change(row) for row in own], count(own[0]["situations"], "situation"))
                    for (side,), own in grouped(of_scope, "side").items()
                },
            }
            for (name,), of_scope in grouped(found, "scope_id").items()
        ]
        yield Breakdown(f"Change from control by {scope}", rows)


def _change(row: Row) -> Figure:
    return Figure.of(row["category"], [row[name] for name in ("diff", "ci_low", "ci_high")], "+.1f")
