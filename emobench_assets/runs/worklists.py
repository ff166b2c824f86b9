"""A task's questions set against the journal: what is stored, what is pending, and what a run has bought."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from emobench_assets.llm.services import address
from emobench_assets.runs.tasks import Task
from emobench_assets.runs.usage import Spending, spending
from emobench_assets.runs.usual_platform import usual_platform
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.journal import Journal, Place
from emobench_assets.store.journal_entries import (
    JUDGE,
    MODEL,
    READER,
    Outcome,
    Purchase,
    StoredAttempt,
    StoredFailure,
    StoredPlan,
    StoredReply,
    of_kind,
    outcomes,
)
from emobench_assets.store.table import STARTER
from emobench_assets.study.questions import Question
from emobench_assets.study.subjects import Subject
from emobench_assets.study.variants import Setup, is_same_setup, variant_name

_ADVICE = {
    "error": "Running it again asks for these.",
    "media_error": "Mend the clips and run again, or leave them out with --modalities text.",
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tally:
    """How one subject's questions stand after a run."""

    total: int
    answered: int
    bought: Spending
    failures: Sequence[StoredFailure]
    """Those of this run."""

    @property
    def reused(self) -> int:
        return self.answered - self.bought.calls


class Worklist:
    """One subject of a task, as the journal stands when this is made."""

    def __init__(self, catalog: Catalog, task: Task, subject: Subject) -> None:
        self.task, self.subject = task, subject
        self.place = Place(task.model, task.round, subject.name)
        self._journal = Journal(catalog.home)
        entries = self._journal.read(self.place, subject.role)
        self._plans, self._known = of_kind(entries, StoredPlan), outcomes(entries)
        self._attempts = of_kind(entries, StoredAttempt)
        setup = subject.setup(task.spec)
        alike = [plan.setup for plan in self._plans if is_same_setup(plan.setup, setup)]
        # The stored one, whose keys the replies have: 1 and 1.0 are equal, but hash differently.
        self.setup = next((own for own in alike if own == setup), alike[-1] if alike else setup)
        keyed = (
            (q.key(self.place, self.setup), q) for q in subject.questions(catalog, self.place, self.setup)
        )
        self.questions = {key: q for key, q in keyed if not q.is_held or self._is_stored(key)}

    @cached_property
    def variant(self) -> str:
        usual = usual_platform(self._journal, self.task.model) if self.subject.role == MODEL else None
        return variant_name(self.setup, usual)

    @property
    def outcomes(self) -> list[Outcome]:
        return [self._known[key] for key in self.questions if key in self._known]

    @property
    def pending(self) -> dict[str, Question]:
        return {key: question for key, question in self.questions.items() if not self._is_stored(key)}

    def held_by_other_variants(self, catalog: Catalog, ignored: Sequence[Setup]) -> dict[str, int]:
        """For each other variant, how many of the pending questions it has a reply to."""
        others = {
            plan.variant: plan.setup for plan in self._plans if plan.setup not in (self.setup, *ignored)
        }
        held = {}
        for variant, setup in others.items():
            own, theirs = (
                [q.key(self.place, s) for q in self.subject.questions(catalog, self.place, s)]
                for s in (self.setup, setup)
            )
            alike = {key for key, other in zip(own, theirs, strict=False) if self._is_stored(other)}
            held[variant] = len(alike & self.pending.keys())
        return {variant: count for variant, count in held.items() if count}

    @property
    def held_before_a_change(self) -> int:
        """How many of the pending questions this variant has answered with another prompt or clip."""
        if self.subject.role == READER:
            return 0
        own = self.variant, self.subject.edition == STARTER
        stored = of_kind(self._known.values(), StoredReply)
        replies = [reply for reply in stored if (reply.variant, reply.edition == STARTER) == own]
        if self.subject.role == JUDGE:
            # A verdict names no sample, so those on texts that are gone stand for the texts that are new.
            return min(sum(reply.key not in self.questions for reply in replies), len(self.pending))
        answered = {(reply.item, reply.repeat) for reply in replies}
        return sum((question.item, question.repeat) in answered for question in self.pending.values())

    def plan_entry(self, run: str, versions: dict[str, str]) -> StoredPlan:
        own: dict[str, Any] = {
            "role": self.subject.role,
            "variant": self.variant,
            "edition": self.subject.edition,
            "run": run,
            "model_id": self.task.spec.model_id,
        }
        return StoredPlan(**own, setup=self.setup, versions=versions, **self.subject.plan_fields())

    @property
    def lacks_plan(self) -> bool:
        """Stored replies may have been bought for another edition; only a plan shows them in this one too."""
        own = self.plan_entry("", {})
        alike = [
            plan
            for plan in self._plans
            if (plan.setup, plan.edition, plan.situation_source)
            == (own.setup, own.edition, own.situation_source)
        ]
        is_noted = (
            any(plan.repeats == own.repeats for plan in alike) and alike[-1].situations == own.situations
        )
        return not is_noted and any(map(self._is_stored, self.questions))

    def bought_by(self, run: str | None) -> list[Purchase]:
        attempts = (attempt for attempt in self._attempts if attempt.key in self.questions)
        return [call for call in (*of_kind(self.outcomes, StoredReply), *attempts) if call.run == run]

    def tally(self, run: str | None) -> Tally:
        failures = [failure for failure in of_kind(self.outcomes, StoredFailure) if failure.run == run]
        answered = len(of_kind(self.outcomes, StoredReply))
        return Tally(len(self.questions), answered, spending(self.bought_by(run)), failures)

    def problems(self, run: str) -> list[str]:
        by_status: dict[str, list[str]] = {}
        for failure in self.tally(run).failures:
            by_status.setdefault(failure.status, []).append(failure.error)
        return [
            f"{self.task.label}: {self.subject.name}: {len(errors)} of {len(self.questions)} ended in {status},"
            f" such as: {errors[0].rstrip('.')}. {_ADVICE[status]}"
            for status, errors in by_status.items()
        ]

    def warn_of_other_addresses(self) -> None:
        here = address(self.task.spec)
        if others := {str(r.address) for r in of_kind(self.outcomes, StoredReply) if r.address != here}:
            log.warning(
                "%s: reusing replies that came from another address (%s)."
                " If that was another model, use a new round.",
                self.subject.name,
                ", ".join(sorted(others)),
            )

    def _is_stored(self, key: str) -> bool:
        return isinstance(self._known.get(key), StoredReply)


def worklists(catalog: Catalog, task: Task) -> list[Worklist]:
    return [Worklist(catalog, task, subject) for subject in task.subjects]
