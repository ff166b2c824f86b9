"""What has to hold before a model's stored results are moved, changed or deleted."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from emobench_assets.errors import EmobenchError
from emobench_assets.store.damage import collecting_damage
from emobench_assets.store.journal import Journal, Place
from emobench_assets.store.open_batches import open_batches


def require_idle(journal: Journal, places: Sequence[Place]) -> None:
    for place in places:
        if journal.is_busy(place):
            raise EmobenchError(f"A run is asking {place.model} now. Stop it, or wait until it ends.")
    require_no_batch(journal, places)


def require_no_batch(journal: Journal, places: Sequence[Place]) -> None:
    for place in places:
        if open_batches(journal, place):
            raise EmobenchError(
                f"{place.model} has an open batch for {place.subject} in round {place.round}, and its replies would"
                " be lost. Collect it by repeating its run, or give it up with `emobench run --cancel-batches`."
            )


@contextmanager
def refusing_damage() -> Iterator[None]:
    """What is passed over in reading would be lost for good in rewriting."""
    with collecting_damage() as found:
        yield
    if found:
        raise EmobenchError(f"Nothing was done, as this has to be mended first. {found[0]}")


def require_no_copies(journal: Journal, model: str) -> None:
    if copies := journal.copies_of(model):
        raise EmobenchError(
            f"{copies[0]} is a copy of another folder of {model}. Move its files to the original, and delete it."
        )
