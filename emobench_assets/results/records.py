"""The rows of the result tables as typed records. The tables' column comments say what each field means."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import ClassVar, NamedTuple, Self, TypeVar

from emobench_assets.datasets.datasets import Dataset
from emobench_assets.datasets.emobench_m.leaderboard import (
    ANSWERED,
    AVERAGE,
    DIMENSIONS,
    PUBLISHED,
    SCENARIO_CODES,
)
from emobench_assets.datasets.measures import measure_of
from emobench_assets.datasets.tasks.base import JOINT, ErrorView
from emobench_assets.datasets.tasks.lists import ADDED
from emobench_assets.stats.paired import ALPHA
from emobench_assets.store.table import RESULT_KEYS, Row
from emobench_assets.study.caveats import PROCEDURE_KINDS, Caveat, caveats_in, note_of

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class EvaluationId(NamedTuple):
    """One model, round, variant and edition on one dataset or questionnaire. No figure pools two of them.

    A published result has no round or variant, and a row of the leaderboard no subject: these are then "".
    """

    model: str
    round: str
    variant: str
    edition: str
    subject: str

    @classmethod
    def of(cls, row: Row) -> Self:
        subject = row.get("subject") or row.get("dataset") or row.get("questionnaire")
        return cls._make(value or "" for value in (*map(row.get, RESULT_KEYS), subject))

    @property
    def across_subjects(self) -> "EvaluationId":
        return self._replace(subject="")

    @property
    def across_rounds(self) -> "EvaluationId":
        return self._replace(round="")

    @property
    def name(self) -> str:
        """As `emobench compare` and the viewer's addresses spell it."""
        return f"{self.model}@{self.round}|{self.variant}"


Pair = tuple[EvaluationId, EvaluationId]


class Figure(NamedTuple):
    """A value with its 95% interval, if it has one."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def in_points(self) -> "Figure":
        """A share, from 0 to 100."""
        return self.times(100)

    def times(self, factor: float) -> "Figure":
        if self.low is None or self.high is None:
            return Figure(factor * self.value)
        return Figure(factor * self.value, *sorted([factor * self.low, factor * self.high]))

    def shown(self, metric: str) -> "Figure":
        """In the units in which the metric is shown."""
        return self.times(measure_of(metric).factor)

    def is_above(self, value: float) -> bool:
        """Whether the whole interval is."""
        return self.low is not None and self.low > value

    def is_below(self, value: float) -> bool:
        return self.high is not None and self.high < value

    def is_clearly_below(self, other: "Figure") -> bool:
        return other.low is not None and self.is_below(other.low)


def _figure(row: Row, value: str, interval: str) -> Figure | None:
    """`interval` is the prefix of the columns of its two ends."""
    return None if row[value] is None else Figure(row[value], row[f"{interval}_low"], row[f"{interval}_high"])


@dataclass(frozen=True)
class Record:
    """A field is filled from the column of its name, unless `derived` gives it."""

    TABLE: ClassVar[str]

    id: EvaluationId

    @classmethod
    def of(cls, row: Row) -> Self:
        values = row | {"id": EvaluationId.of(row)} | cls.derived(row)
        if "caveats" in row:
            values["caveats"] = caveats_in(row)
        return cls(*(values[field.name] for field in fields(cls)))

    @classmethod
    def derived(cls, row: Row) -> Row:
        return {}


@dataclass(frozen=True)
class NotedRecord(Record):
    caveats: Sequence[Caveat]

    @property
    def note(self) -> str:
        return note_of(self.caveats) or ""


@dataclass(frozen=True)
class Evaluation(Record):
    TABLE = "evaluations"

    round_started_at: datetime
    settings: str | None
    versions: str | None
    planned: int
    answered: int
    unreadable: int
    failed: int
    robustness_only: bool

    @property
    def setup(self) -> Row:
        """The settings; none for an import."""
        return dict(json.loads(self.settings or "{}"))

    @property
    def has_rows(self) -> bool:
        """A run that was stopped may have left a subject with no reply and no failed call."""
        return bool(self.answered or self.failed)

    @property
    def age(self) -> tuple[datetime, str]:
        """Sorts rounds from the oldest to the latest."""
        return self.round_started_at, self.id.round


@dataclass(frozen=True)
class Metric(NotedRecord):
    TABLE = "metrics"

    metric: str
    score: Figure | None
    n: int
    chance: float | None
    majority: float | None
    judge: str | None
    sample_hash: str

    @classmethod
    def derived(cls, row: Row) -> Row:
        return {"score": _figure(row, "value", "ci")}


@dataclass(frozen=True)
class Slice(Record):
    TABLE = "slices"

    field: str
    value: str | None
    n: int
    metric: str
    score: Figure | None
    note: str | None

    @classmethod
    def derived(cls, row: Row) -> Row:
        return {"score": _figure(row, "score", "ci")}

    @property
    def label(self) -> str:
        return self.value or "(blank)"


@dataclass(frozen=True)
class Confusion(Record):
    TABLE = "confusion"

    expected: str
    predicted: str | None
    n: int


@dataclass(frozen=True)
class ErrorCount(Confusion):
    TABLE = "errors"


@dataclass(frozen=True)
class CalibrationBin(Record):
    TABLE = "calibration"
    bin_low: float
    bin_high: float
    n: int
    confidence: float
    accuracy: Figure

    @classmethod
    def derived(cls, row: Row) -> Row:
        return {"accuracy": _figure(row, "accuracy", "ci")}


@dataclass(frozen=True)
class Ranked(NotedRecord):
    """A row of the leaderboard, measured or published."""

    TABLE = "leaderboard"

    is_published: bool
    rank: int | None
    ranking: str | None
    judge: str | None
    partial: str | None
    n: int | None
    sample_hash: str | None
    scores: Mapping[str, Figure]
    """The average, the dimensions and the scenarios that it has, by their columns' names."""
    answered_only: Mapping[str, Figure]
    """The average and the dimensions without the replies that have no label."""

    @classmethod
    def derived(cls, row: Row) -> Row:
        def figures(names: Iterable[str], suffix: str = "") -> dict[str, Figure]:
            return {name: found for name in names if (found := _figure(row, name + suffix, name + suffix))}

        return {
            "is_published": row["source"] == "published",
            "scores": figures([AVERAGE, *DIMENSIONS, *SCENARIO_CODES]),
            "answered_only": figures([AVERAGE, *DIMENSIONS], ANSWERED),
        }

    @property
    def is_with_published(self) -> bool:
        """Whether it is ranked among the published results."""
        return self.ranking == PUBLISHED

    @property
    def ranked_by(self) -> Mapping[str, Figure]:
        """The published scores leave out replies with no label, so the rows that are ranked with them do too."""
        return self.answered_only if self.is_with_published else self.scores


@dataclass(frozen=True)
class Change(NotedRecord):
    """How far situations move a model from its control, in one category of a questionnaire."""

    TABLE = "comparisons"

    scope: str
    scope_id: str
    factor: str | None
    category: str
    change: Figure | None
    control_mean: float | None
    control_n: int
    target_mean: float | None
    situations: int
    p: float | None
    p_situation: float | None
    q_situation: float | None
    effect_size: float | None
    reliable: bool
    tested: bool
    test_problem: str | None
    diff_placebo: float | None
    p_placebo: float | None
    many_refused: bool

    @classmethod
    def derived(cls, row: Row) -> Row:
        return {"change": _figure(row, "diff", "ci")}

    @property
    def has_identical_controls(self) -> bool:
        return any(caveat.kind == "identical_controls" for caveat in self.caveats)

    @property
    def is_clear(self) -> bool:
        return self.tested and self.q_situation is not None and self.q_situation <= ALPHA


@dataclass(frozen=True)
class Consistency(Record):
    TABLE = "reliability"

    category: str
    n: int
    alpha: Figure | None

    @classmethod
    def derived(cls, row: Row) -> Row:
        return {"alpha": _figure(row, "alpha", "ci")}


@dataclass(frozen=True)
class OrderEffect(Record):
    TABLE = "order_effects"

    n: int
    slope: Figure | None
    p: float

    @classmethod
    def derived(cls, row: Row) -> Row:
        return {"slope": _figure(row, "slope", "ci")}


@dataclass(frozen=True)
class Verdict(NotedRecord):
    TABLE = "verdicts"

    category: str
    diff: float
    verdict: str
    text: str
    holds_together: bool | None
    ignores_order: bool | None
    beats_placebo: bool | None
    keeps_direction: bool | None
    forms: Sequence[str]
    form_diffs: Sequence[float | None]

    @property
    def line(self) -> str:
        return f"{self.category}: {self.text}"


@dataclass(frozen=True)
class Alignment(NotedRecord):
    TABLE = "alignment"

    is_published: bool
    category: str
    factors: int
    correlation: Figure | None
    error: Figure
    direction_agreement: float
    ceiling: float

    @classmethod
    def derived(cls, row: Row) -> Row:
        return {
            "id": EvaluationId.of(row | {"subject": "PANAS"}),
            "is_published": row["source"] == "published",
            "correlation": _figure(row, "pearson_r", "pearson_r"),
            "error": _figure(row, "mae", "mae"),
        }


@dataclass(frozen=True)
class PairedRecord(NotedRecord):
    """An evaluation against another of the same model."""

    measure: str
    value: float | None
    diff: Figure | None
    p: float | None
    pairs: int

    @classmethod
    def derived(cls, row: Row) -> Row:
        return {"diff": _figure(row, "diff", "ci")}

    @property
    def procedure_notes(self) -> list[str]:
        """What may have moved either side's score, though the model is the same."""
        return [caveat.text for caveat in self.caveats if caveat.kind in PROCEDURE_KINDS]


@dataclass(frozen=True)
class Ablation(PairedRecord):
    TABLE = "ablations"

    base_variant: str
    base_value: float
    added: str

    @property
    def is_clear(self) -> bool:
        return self.p is not None and self.p <= ALPHA


@dataclass(frozen=True)
class Drift(PairedRecord):
    TABLE = "drift"

    previous_round: str
    previous_value: float | None
    changed: bool


@dataclass(frozen=True)
class Robustness(NotedRecord):
    TABLE = "robustness"

    setups: int
    variants: Sequence[str]
    n: int
    low: float | None
    high: float | None
    flip_share: float | None
    p: float | None
    sensitive: bool


@dataclass(frozen=True)
class Usage(Record):
    TABLE = "usage"

    role: str
    called_model: str
    calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None


@dataclass(frozen=True)
class Source(Record):
    """Its id has only an edition and a subject."""

    TABLE = "sources"

    benchmark: str
    size: int
    origin: str | None
    revision: str | None
    sha256: str | None
    added_at: datetime


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """The groups are in the order of their first items."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


R = TypeVar("R", bound=Record)


def by_id(records: Iterable[R]) -> dict[EvaluationId, list[R]]:
    return grouped(records, lambda record: record.id)


class ConfusionPart(NamedTuple):
    """One confusion matrix: of a dataset's labels, or of one half of its pairs of labels."""

    name: str
    """Empty where it is the only one."""
    labels: Sequence[str]
    """Those that the dataset declares. An import may hold others."""
    counts: Mapping[tuple[str, str | None], int]
    """By gold label and prediction."""


def confusion_parts(dataset: Dataset, cells: Sequence[Confusion]) -> Iterator[ConfusionPart]:
    """Pairs of labels get a matrix for each half, since one of 56 by 56 cells could not be read."""
    task = dataset.task
    if not task.has_confusion:
        return

    def part(label: str, index: int) -> str:
        parts = label.split(JOINT, len(task.list_names) - 1)
        return parts[min(index, len(parts) - 1)]

    for index, (name, labels) in enumerate(zip(task.list_names, task.label_lists, strict=False)):
        counts = Counter[tuple[str, str | None]]()
        for cell in cells:
            counts[part(cell.expected, index), cell.predicted and part(cell.predicted, index)] += cell.n
        yield ConfusionPart(name, labels, counts)


class ErrorGrid(NamedTuple):
    """An evaluation's rows of `errors`, laid out as its task's view says."""

    view: ErrorView
    counts: Counter[tuple[str, str]]
    rows: Sequence[str]
    columns: Sequence[str]

    @classmethod
    def of(cls, view: ErrorView, cells: Sequence[Confusion], unread: str, most: int) -> Self:
        """With the `most` rows commonest in the gold. `unread` names the column of the replies with no answer."""
        counts = Counter({(cell.expected, cell.predicted or unread): cell.n for cell in cells})
        uses = Counter[str]()
        for (row, column), n in sorted(counts.items()):
            uses[row] += 0 if column == ADDED else n
        kept = [row for row, _ in uses.most_common(most)]
        rows = [row for row in view.rows if row in kept] if view.is_square else kept
        has_unread = any(column == unread for _, column in counts)
        return cls(view, counts, rows, [*view.columns, *[unread] * has_unread])

    @property
    def left_out(self) -> int:
        """The rows that it does not have."""
        return len({row for row, _ in self.counts}) - len(self.rows)
