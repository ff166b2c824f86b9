"""Cancelling a batch. What it has finished is billed, so it stays open until that has been collected."""

from datetime import UTC, datetime, timedelta

from emobench_assets.errors import EmobenchError
from emobench_assets.llm.base import CallError
from emobench_assets.runs.collecting import InDoubtError, close, collect, reaching, spec_of
from emobench_assets.store.journal import Journal
from emobench_assets.store.open_batches import OpenBatch, still_open
from emobench_assets.store.withdrawals import withdraw

GIVEN_UP = "given up"
_LONGEST_BATCH = timedelta(days=3)


def cancel(journal: Journal, batch: OpenBatch, run: str) -> None:
    """Raises InDoubtError where only giving the batch up is left, and else an EmobenchError."""
    withdraw(journal.home, [batch.place], "a batch was cancelled")
    try:
        _cancel(journal, batch, run)
    except InDoubtError:
        raise
    except (CallError, EmobenchError) as error:
        # A missing key or another project's would make a sound batch look lost.
        if datetime.now(UTC) - datetime.fromisoformat(batch.intent.began) < _LONGEST_BATCH:
            raise EmobenchError(f"{batch} could not be cancelled, and stays open: {error}") from None
        raise InDoubtError(f"{batch} could not be cancelled: {error}") from None


def _cancel(journal: Journal, batch: OpenBatch, run: str) -> None:
    if collect(journal, batch, run) or not (current := still_open(journal, batch)):
        return
    if current.id is None:
        raise InDoubtError(
            f"until it ends, the provider does not show which batch is {batch}, and another's must not be cancelled."
        )
    with reaching(spec_of(current)) as service:
        service.cancel(current.id)


def give_up(journal: Journal, batch: OpenBatch, run: str) -> None:
    """Its requests may be bought again, whatever becomes of it at the provider."""
    with journal.lock(batch.place):
        if current := still_open(journal, batch):
            close(journal, None, current, run, GIVEN_UP, None)
