"""A model run's questions set against the journal: what is stored, what is pending, and what a run has bought."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import groupby
from operator import attrgetter
from typing import Any

from emobench_assets.llm.second_tries import CUT_OFF
from emobench_assets.llm.services import address
from emobench_assets.results.records import EvaluationId
from emobench_assets.runs.notes import claim_name, is_first_text, usual_platform
from emobench_assets.runs.plan import ModelRun
from emobench_assets.store.journal import JournalFolder, keyed_place
from emobench_assets.store.journal_entries import (
    MODEL,
    Entry,
    Purchase,
    StoredAttempt,
    StoredCopy,
    StoredFailure,
    StoredOutcome,
    StoredPlan,
    StoredReply,
    of_kind,
    outcomes,
    purchases,
    tries,
)
from emobench_assets.store.open_batches import OpenBatch, open_batches
from emobench_assets.study.subjects import Question, Subject
from emobench_assets.study.variants import RequestSettings, is_same_setup, variant_name
from emobench_assets.workspace import Workspace

_ADVICE = {
    "error": "Running it again asks for these.",
    "media_error": "Mend the clips and run again, or ask by the text alone, if there is any, with --modalities text.",
}
_KEY = attrgetter("key")
_Read = Callable[[JournalFolder, str], list[Entry]]


@dataclass(frozen=True)
class Tally:
    """How one subject's questions stand after a run."""

    total: int
    answered: int
    failures: Sequence[StoredFailure]
    """Those of this run."""


class Worklist:
    """One subject of a model run, as the journal stands when this is made."""

    def __init__(
        self, workspace: Workspace, model_run: ModelRun, subject: Subject, read: _Read | None = None
    ) -> None:
        self.model_run, self.subject = model_run, subject
        self.place = JournalFolder(model_run.model, model_run.round, subject.name)
        self._journal, self._catalog = workspace.journal, workspace.catalog
        entries = (read or self._journal.read)(self.place, subject.role)
        self._plans, self._known = of_kind(entries, StoredPlan), outcomes(entries)
        self._attempts = of_kind(entries, StoredAttempt)
        self._first_tries = {(a.key, a.try_number or 1): a for a in self._attempts if a.reason == CUT_OFF}
        self._failures = {failure.key: failure for failure in of_kind(entries, StoredFailure)}
        self._held = _still_held(entries)
        self._in_keys = keyed_place(self.place, entries)
        setup = subject.setup(model_run.spec)
        alike = [plan.setup for plan in self._plans if is_same_setup(plan.setup, setup)]
        # The stored one, whose keys the replies have: 1 and 1.0 are equal, but hash differently.
        self.setup = next((stored for stored in alike if stored == setup), alike[-1] if alike else setup)
        keyed = ((self.key(q), q) for q in subject.questions(self._catalog, self.place, self.setup))
        self.questions = {key: q for key, q in keyed if not q.is_held or self._is_stored(key)}
        self._lower = [] if model_run.redo is None else self._runs_under_a_lower_limit()
        inherited = self._inherited(self._lower[-1]) if self._lower else {}
        self._known |= inherited
        self.copies = of_kind(inherited.values(), StoredCopy)
        """Those that --redo has yet to write. They already count as stored."""

    def key(self, question: Question) -> str:
        return question.key(self._in_keys, self.setup)

    @cached_property
    def variant(self) -> str:
        usual = usual_platform(self._journal, self.model_run.model) if self.subject.role == MODEL else None
        prompt = self.subject.prompt
        return variant_name(self.setup, usual, not prompt or is_first_text(self._journal, prompt))

    @property
    def evaluation(self) -> EvaluationId:
        return EvaluationId(
            self.place.model, self.place.round, self.variant, self.subject.edition, self.subject.name
        )

    @property
    def variants_held(self) -> list[str]:
        return [plan.variant for plan in self._plans if not plan.robustness]

    def claim_prompt_name(self) -> None:
        if self.subject.prompt:
            claim_name(self._journal, self.subject.prompt)
            # Another run may have claimed it since the variant was worked out.
            vars(self).pop("variant", None)

    @property
    def outcomes(self) -> list[StoredOutcome]:
        return [self._known[key] for key in self.questions if key in self._known]

    @property
    def pending(self) -> dict[str, Question]:
        return {
            key: question
            for key, question in self.questions.items()
            if tries(self._known.get(key)) < self.try_of(key)
        }

    def try_of(self, key: str) -> int:
        """The try that the model run wants a reply from; 0 if it wants none."""
        return 1 if self.model_run.redo is None else self.model_run.redo.get(key, 0)

    @property
    def has_cut_off(self) -> bool:
        """False spares working out each question's key."""
        return bool(self._first_tries or self.model_run.redo)

    def cut_off(self, key: str) -> Purchase | None:
        """The call that ran into its limit, if the next is to mend that."""
        found = self._first_tries.get((key, self.try_of(key))) or self._known.get(key)
        return found if isinstance(found, Purchase) and found.stop == "length" else None

    def held(self, key: str) -> StoredAttempt | None:
        """The reply that waits for a verdict on its media, if this server and model gave it."""
        found, spec = self._held.get((key, self.try_of(key))), self.model_run.spec
        is_ours = (
            found and found.address == address(spec) and (found.model_id or found.called_model) == spec.id
        )
        return found if is_ours else None

    @cached_property
    def batches(self) -> list[OpenBatch]:
        """The open ones that hold some of its questions."""
        return [
            batch
            for batch in open_batches(self._journal, self.place)
            if not batch.keys.isdisjoint(self.questions)
        ]

    def to_ask(self, run: str | None) -> dict[str, Question]:
        """What is pending, is in no open batch, and has not failed in this run."""
        taken = {key for batch in self.batches for key in batch.keys} | {
            failure.key for failure in self.tally(run).failures
        }
        return {key: question for key, question in self.pending.items() if key not in taken}

    def replies_of(self, is_wanted: Callable[[RequestSettings], bool]) -> list[StoredReply]:
        """All that the place holds under such setups, whichever questions the model run asks."""
        variants = {plan.variant for plan in self._plans if is_wanted(plan.setup)}
        return [reply for reply in of_kind(self._known.values(), StoredReply) if reply.variant in variants]

    def held_under(self, setup: RequestSettings) -> int:
        """How many of the questions still to be asked have been bought, or submitted, under another setup."""
        theirs, pending = self._keys(setup), self.to_ask(None)
        submitted = {key for batch in open_batches(self._journal, self.place) for key in batch.keys}
        others = (
            theirs.get(question, "") for question, key in self._keys(self.setup).items() if key in pending
        )
        return sum(self._is_stored(key) or key in submitted for key in others)

    def plan_entry(self, run: str, versions: dict[str, str]) -> StoredPlan:
        fields: dict[str, Any] = {
            "role": self.subject.role,
            "variant": self.variant,
            "edition": self.subject.edition,
            "run": run,
            "model_id": self.model_run.spec.model_id,
            "keyed_as": None if self._in_keys == self.place else self._in_keys.model,
        }
        for drawn in (plan for plan in self._lower if plan.draw_seed is not None):
            fields |= {"draw_seed": drawn.draw_seed, "draw_emotions": drawn.draw_emotions}
        fields |= self.subject.plan_fields()
        if self.model_run.redo is not None and "repeats" in fields:
            # A redo asks for no response that the runs it mends did not.
            mended = [p.repeats or {} for p in self._plans if p in self._lower or p.setup == self.setup]
            most = {item: max((run.get(item, 0) for run in mended), default=0) for item in fields["repeats"]}
            fields["repeats"] = {
                item: min(n, most[item]) for item, n in fields["repeats"].items() if most[item]
            }
        return StoredPlan(**fields, setup=self.setup, versions=versions)

    @property
    def lacks_plan(self) -> bool:
        """Stored replies may have been bought for another edition; only a plan shows them in this one too."""
        wanted = self.plan_entry("", {})
        alike = [
            plan
            for plan in self._plans
            if (plan.setup, plan.edition, plan.situation_source, plan.robustness)
            == (wanted.setup, wanted.edition, wanted.situation_source, wanted.robustness)
        ]
        is_noted = (
            any(plan.repeats == wanted.repeats for plan in alike)
            and alike[-1].situations == wanted.situations
        )
        return bool(self.copies) or (not is_noted and any(map(self._is_stored, self.questions)))

    def bought_by(self, run: str | None) -> list[Purchase]:
        attempts = (attempt for attempt in self._attempts if attempt.key in self.questions)
        return [call for call in (*purchases(self.outcomes), *attempts) if call.run == run]

    def tally(self, run: str | None) -> Tally:
        failures = [
            failure for key in self.pending if (failure := self._failures.get(key)) and failure.run == run
        ]
        answered = len(of_kind(self.outcomes, StoredReply))
        return Tally(len(self.questions), answered, failures)

    def problems(self, run: str) -> list[str]:
        by_status: dict[str, list[str]] = {}
        for failure in self.tally(run).failures:
            by_status.setdefault(failure.status, []).append(failure.error)
        return [
            f"{self.model_run.label}: {self.subject.label}: {len(errors)} of {len(self.questions)} ended in {status},"
            f" such as: {errors[0].rstrip('.')}. {_ADVICE[status]}"
            for status, errors in by_status.items()
        ]

    def _runs_under_a_lower_limit(self) -> list[StoredPlan]:
        """Those of the variant that differs only by the highest lower max_tokens, or else by having none."""
        limit = self.setup["max_tokens"] or 0
        alike = [
            plan
            for plan in self._plans
            if is_same_setup(plan.setup | {"max_tokens": limit}, self.subject.setup(self.model_run.spec))
        ]
        limits = (plan.setup["max_tokens"] for plan in alike)
        highest = max((other for other in limits if other and other < limit), default=None)
        lower = [plan for plan in alike if plan.setup["max_tokens"] == highest]
        # With none, the limit was as high as the longest reply.
        unlimited = [plan.setup for plan in lower if highest is None]
        lengths = (reply.output_tokens for reply in self.replies_of(lambda setup: setup in unlimited))
        return lower if max(filter(None, lengths), default=0) < limit else []

    def _inherited(self, start: StoredPlan) -> dict[str, StoredOutcome]:
        """What this variant lacks, from that one."""
        theirs, found = self._keys(start.setup), dict[str, StoredOutcome]()
        for question, key in self._keys(self.setup).items():
            earlier = self._known.get(theirs.get(question, ""))
            if isinstance(earlier, StoredReply) and not self._is_stored(key):
                changed: dict[str, Any] = {
                    "key": key,
                    "cost": 0.0,
                    "batch": None,
                    "copied_from": start.variant,
                }
                changed["is_promoted"] = None
                found[key] = StoredCopy(**vars(earlier) | changed)
            elif earlier and key not in self._known:
                found[key] = replace(earlier, key=key)
        return found

    def _keys(self, setup: RequestSettings) -> dict[tuple[str, int, int], str]:
        """Each question's key under a setup, by its item, its repeat and its place among those alike."""
        keys, places = {}, Counter[tuple[str, int]]()
        for question in self.subject.questions(self._catalog, self.place, setup):
            places[alike := (question.item, question.repeat or 0)] += 1
            keys[*alike, places[alike]] = question.key(self._in_keys, setup)
        return keys

    def _is_stored(self, key: str) -> bool:
        return isinstance(self._known.get(key), StoredReply)


def _still_held(entries: Iterable[Entry]) -> dict[tuple[str, int], StoredAttempt]:
    """By key and try. A verdict against a held reply is stored as its request's failure."""
    held: dict[tuple[str, int], StoredAttempt] = {}
    for entry in entries:
        if isinstance(entry, StoredAttempt) and entry.held_by:
            held[entry.key, entry.try_number or 1] = entry
        elif isinstance(entry, StoredFailure) and entry.status != "media_error":
            held.pop((entry.key, entry.try_number or 1), None)
    return held


def worklists(workspace: Workspace, model_run: ModelRun) -> list[Worklist]:
    read = cache(workspace.journal.read)
    return [Worklist(workspace, model_run, subject, read) for subject in model_run.subjects]


def bought_in(lists: Iterable[Worklist], run: str | None) -> list[Purchase]:
    """Each call once, though variants may share it."""
    calls: dict[str, list[Purchase]] = {}
    for worklist in lists:
        calls |= {key: list(same) for key, same in groupby(sorted(worklist.bought_by(run), key=_KEY), _KEY)}
    return [call for same in calls.values() for call in same]


def in_batches(lists: Iterable[Worklist]) -> int:
    """How many of their questions wait in open batches."""
    return len(
        {
            key
            for worklist in lists
            for batch in worklist.batches
            for key in batch.keys & worklist.pending.keys()
        }
    )


def reused_in(lists: Iterable[Worklist], run: str | None) -> int:
    """How many of their replies the run found in the journal."""
    replies = (reply for worklist in lists for reply in of_kind(worklist.outcomes, StoredReply))
    return len({reply.key for reply in replies if reply.run != run or isinstance(reply, StoredCopy)})
