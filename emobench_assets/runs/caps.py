"""Keeping a cost cap across steps, processes and restarts."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from emobench_assets.llm.prices import Budget
from emobench_assets.runs.tasks import Cap
from emobench_assets.store.journal import Journal, Place
from emobench_assets.store.journal_entries import ROLES, purchases


@contextmanager
def budget_under(
    cap: Cap | None,
    journal: Journal,
    payer: str,
    runs_of_payer: Callable[[], Collection[str]],
    asked: Sequence[Place] = (),
) -> Iterator[Budget | None]:
    """What is left of the cap. Its holders take turns, since side by side each could spend all of it.

    It is worked out only once the places to be asked are locked: another run may still be spending there.
    """
    if cap is None:
        yield None
        return
    with (
        journal.home.lock(
            "cap", str(cap.rounds or payer), waiting="Waiting for a step with the same cost cap."
        ),
        journal.lock(*asked),
    ):
        if cap.rounds is None:
            calls = journal.bought_by(runs_of_payer())
        else:
            places = [p for model, round_ in cap.rounds for p in journal.places(model) if p.round == round_]
            entries = (entry for place in places for role in ROLES for entry in journal.read(place, role))
            calls = purchases(entries)
        yield Budget(cap.dollars, sum(call.cost or 0.0 for call in calls))
