"""A plan: which model is asked about what, in which round, and for how much at most."""

from __future__ import annotations

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from emobench_assets.datasets.emobench_m.judgments import Explanations
from emobench_assets.errors import EmobenchError
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.media.decoded import Decoded
from emobench_assets.store.journal import JournalFolder
from emobench_assets.study.selection import Selection
from emobench_assets.study.subjects import Subject
from emobench_assets.study.variants import RequestSettings

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class ModelRun:
    """The calls to one model with one set of settings. For a judge or second reader, which are
    reviewers, `model` is the one whose replies they get."""

    model: str
    round: str
    spec: ModelSpec
    subjects: tuple[Subject, ...]
    is_local: bool = False
    cap: float | None = None
    """Dollars for all of `work`."""
    has_given_cap: bool = False
    """Whether the cap is the run's own, and not the home's default."""
    work: Sequence[ModelRun] = field(default=(), compare=False, repr=False)
    """The model runs of the whole run or backfill, with their reviewers."""
    names_round: bool = True
    """False if its round is its model's default."""
    left_out: frozenset[str] = frozenset()
    """Of its address and the settings of a variant, those that neither a flag nor an entry has given."""
    is_agreed: bool = False
    """Whether the user has said yes."""
    reviewers: tuple[ModelRun, ...] = ()
    """What follows this model run."""
    refusal: EmobenchError | None = None
    """Why it cannot be asked. It fails by itself, so that it holds up no other model."""
    variants: Sequence[ModelRun] = field(default=(), compare=False, repr=False)
    """The plan's other model runs for this model."""
    waits: bool = True
    """Whether it waits for its batches."""
    redo: Mapping[str, int] | None = None
    """With --redo, the only keys that are asked, and the try that each is to have."""
    remarks: Sequence[str] = ()
    """What its prompt and --robustness make of its subjects, where that may come as a surprise."""
    withdrawals: Mapping[JournalFolder, str] = field(default_factory=dict)
    """The last at each place when it was planned."""
    decoded: Decoded | None = field(default=None, compare=False, repr=False)
    """Where the plan sends a clip more than once."""

    @property
    def places(self) -> list[JournalFolder]:
        return [JournalFolder(self.model, self.round, subject.name) for subject in self.subjects]

    @property
    def role(self) -> str:
        return self.subjects[0].role

    @property
    def setups(self) -> list[RequestSettings]:
        return [subject.setup(self.spec) for subject in self.subjects]

    @property
    def label(self) -> str:
        return self.model if self.spec.name == self.model else f"{self.role} {self.spec.name} on {self.model}"

    @property
    def is_side_by_side(self) -> bool:
        """Models stay level under a cap that the user gave, and all batches are submitted before any wait."""
        is_level = self.has_given_cap and self.cap is not None
        return not (self.is_local or self.refusal) and (is_level or self.spec.batch)

    def by_subject(self) -> list[ModelRun]:
        names = dict.fromkeys(subject.name for subject in self.subjects)
        return [
            self.narrowed([subject for subject in self.subjects if subject.name == name]) for name in names
        ]

    def narrowed(self, subjects: Sequence[Subject]) -> ModelRun:
        names = {subject.name for subject in subjects}
        reviewers = (
            reviewer.narrowed([s for s in reviewer.subjects if s.name in names])
            for reviewer in self.reviewers
        )
        return replace(self, subjects=tuple(subjects), reviewers=tuple(r for r in reviewers if r.subjects))

    def whole(self) -> ModelRun:
        """With all of each subject, whatever its limit or draw."""
        return replace(
            self, subjects=tuple(replace(subject, limit=None, draw=None) for subject in self.subjects)
        )

    def with_all(self, **fields: Any) -> ModelRun:
        """The same fields for it and for its reviewers."""
        return replace(
            self, **fields, reviewers=tuple(replace(reviewer, **fields) for reviewer in self.reviewers)
        )

    def judging(self, predictions: pl.DataFrame) -> ModelRun:
        """A judge's model run with the explanations among these predictions."""
        of_round = predictions.filter(model=self.model, round=self.round)
        return replace(
            self, subjects=tuple(s.of(of_round) if isinstance(s, Explanations) else s for s in self.subjects)
        )


@dataclass(frozen=True)
class Plan:
    model_runs: Sequence[ModelRun]
    skipped: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """For each model and subject that a run's partitions name and that cannot be asked, the reason."""
    selection: Selection = field(default_factory=Selection)
    """What it was made from."""
    run: str = field(default_factory=lambda: str(uuid.uuid4()))
    """The id that its calls have in the journal, and that Dagster knows the run by."""
    waits_for_gpu: bool = True
    """Whether a local model waits until no other run of the home has one loaded."""

    @property
    def reviewers(self) -> list[ModelRun]:
        """Each once, though a model's variants share them."""
        found = (reviewer for model_run in self.model_runs for reviewer in model_run.reviewers)
        return list(
            {(reviewer.model, reviewer.round, reviewer.role): reviewer for reviewer in found}.values()
        )

    @property
    def with_reviewers(self) -> list[ModelRun]:
        return [*self.model_runs, *self.reviewers]

    @property
    def rounds(self) -> dict[str, str]:
        """By model."""
        return {model_run.model: model_run.round for model_run in self.model_runs}

    @property
    def subject_names(self) -> list[str]:
        return list(
            dict.fromkeys(subject.name for model_run in self.model_runs for subject in model_run.subjects)
        )

    def agreed(self) -> Plan:
        return replace(self, model_runs=[model_run.with_all(is_agreed=True) for model_run in self.model_runs])
