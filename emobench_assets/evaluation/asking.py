"""Asks a model whatever the journal lacks, under the locks that keep two runs from buying one reply."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from emobench_assets.errors import EmobenchError, describe
from emobench_assets.evaluation.data import Data
from emobench_assets.evaluation.entries import REPLY, is_reply, outcomes
from emobench_assets.evaluation.lots import Lot, make_lot
from emobench_assets.evaluation.planning import LAST_RUN, Task, platform_of
from emobench_assets.evaluation.progress import progress
from emobench_assets.evaluation.recording import Recorder, Tally
from emobench_assets.llm.base import Failure, Reply, Request
from emobench_assets.llm.prices import Budget
from emobench_assets.llm.registry import address
from emobench_assets.llm.runner import ask
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.settings import load_settings
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Entry, Journal
from emobench_assets.store.journal_writer import JournalWriter

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cap:
    """A limit on what one run spends, or with no `run` on all that the rounds have cost."""

    dollars: float
    rounds: tuple[tuple[str, str], ...]
    run: str | None

    def spent(self, journal: Journal) -> float:
        """Read from the journal, so that it holds across steps, processes and restarts."""
        return sum(
            entry["cost"] or 0.0
            for model, round_ in self.rounds
            for place in journal.places(model)
            if place.round == round_
            for entry in journal.read(place)
            if entry["kind"] == REPLY and self.run in (None, entry["run"])
        )


@dataclass(frozen=True)
class Outcome:
    task: Task
    tallies: Sequence[Tally]
    stopped: str | None = None
    """Why the task ended early."""

    @property
    def problems(self) -> list[str]:
        found = [self.stopped] if self.stopped else [p for tally in self.tallies for p in tally.problems]
        role = f"judge {self.task.spec.name} on " if self.task.judging else ""
        return [
            f"{role}{self.task.model}: {problem.removeprefix(f'{self.task.spec.name}: ')}"
            for problem in found
        ]


def run_task(home: Home, task: Task, run: str, cap: Cap | None = None, show_bar: bool = False) -> Outcome:
    """A stop is returned, not raised, so that one model's trouble holds up no other."""
    journal = Journal(home)
    recorder = Recorder(journal, task.spec, run)
    try:
        with ExitStack() as locks:
            # Always in one order, or two runs could each wait for a lock that the other has.
            for place in sorted(task.place(subject) for subject in task.subjects):
                locks.enter_context(journal.lock(place))
            data = Data(home)
            for subject in task.subjects:
                entries = journal.read(task.place(subject))
                add_lot(recorder, make_lot(task, subject, data, entries), entries)
            budget = Budget(cap.dollars, cap.spent(journal)) if cap and not task.is_local else None
            try:
                ask_missing(home, recorder, budget, show_bar)
            finally:
                if not task.judging and task.model in journal.models():
                    _remember(journal, task)
    except (EmobenchError, OSError) as error:
        return Outcome(task, recorder.tallies, describe(error))
    return Outcome(task, recorder.tallies)


def add_lot(recorder: Recorder, lot: Lot, entries: Sequence[Entry]) -> None:
    """Leave out what `entries` already answer."""
    known = outcomes(entries)
    stored = {q.key: known[q.key] for q in lot.questions if is_reply(known.get(q.key))}
    here = address(recorder.spec)
    if elsewhere := {str(entry["address"]) for entry in stored.values() if entry["address"] != here}:
        log.warning(
            "%s: reusing replies that came from another address (%s). If that was another model, use a new --round.",
            lot.place.subject,
            ", ".join(sorted(elsewhere)),
        )
    recorder.expect(lot, stored.keys())


def ask_missing(home: Home, recorder: Recorder, budget: Budget | None, show_bar: bool) -> None:
    """All lots go to the runner at once, so that its workers stay busy from one subject to the next."""
    spec: ModelSpec = recorder.spec
    requests = recorder.requests
    platform = platform_of(home, load_settings(home), spec)
    with JournalWriter(Journal(home)) as writer, progress(recorder.label, len(requests), show_bar) as advance:

        def on_outcome(request: Request, outcome: Reply | Failure) -> None:
            recorder.record(writer, request.key, outcome)
            advance()

        recorder.note_reused_lots(writer)
        ask(platform, spec, requests, on_outcome, budget)


def _remember(journal: Journal, task: Task) -> None:
    """So that the UI can go on with a model that was named only on the command line."""
    spec = task.spec.model_dump(mode="json", exclude_defaults=True)
    if not any(subject.is_dataset for subject in task.subjects):
        earlier = journal.note(task.model, LAST_RUN) or {"spec": {}}
        spec["modalities"] = earlier["spec"].get("modalities")
    journal.set_note(task.model, LAST_RUN, {"spec": spec, "edition": task.subjects[0].edition})
