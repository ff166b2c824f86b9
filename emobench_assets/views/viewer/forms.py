"""A sample's form of readings, as corrections. Each reading's fields end in its side's letter and its number."""

from collections.abc import Iterator

from emobench_assets.datasets.corrections import as_label
from emobench_assets.datasets.datasets import Dataset
from emobench_assets.datasets.tasks.base import JOINT
from emobench_assets.errors import InputError
from emobench_assets.files.text import quoted
from emobench_assets.runs.correcting import Correction
from emobench_assets.views.viewer.address import Address, Query


def corrections_in(form: Query, address: Address, dataset: Dataset, id_: str) -> Iterator[Correction]:
    """Those that the person has changed, undone, or spread. `dataset` has the sample's own choices."""
    sides = {side.id.name: side for side in address.sides}
    numbers = [name.removeprefix("side-") for name in form if name.startswith("side-")]
    if not numbers or any(form[f"side-{n}"] not in sides for n in numbers):
        raise InputError("The form names no reply whose reading can be corrected.")
    for n in numbers:
        side, is_undone, for_all = sides[form[f"side-{n}"]], form.get("undo") == n, f"all-{n}" in form
        shown, halves = form.get(f"was-{n}", ""), form.getlist(f"label-{n}")
        # A reading that is left alone need not be one that could be chosen, as an import's may not.
        if is_undone or for_all or not halves or JOINT.join(filter(None, halves)) != shown:
            was, label = as_label(dataset, shown), None if is_undone else _chosen(dataset, halves)
            place = f"{side.id.model}, sample {quoted(id_)}"
            yield Correction(place, side.id, id_, form.get(f"reply-{n}", ""), was, label, is_undone, for_all)


def _chosen(dataset: Dataset, halves: list[str]) -> str | None:
    if halves and not any(halves):
        return None
    if not (halves and all(halves)):
        raise InputError("Choose a label in every list, or “no label” in every list.")
    if label := as_label(dataset, JOINT.join(halves)):
        return label
    if not dataset.task.has_one_label:
        raise InputError(f"{quoted(halves[0])} is no answer for {dataset.name}. {dataset.task.gold_advice}")
    raise InputError(f"{quoted(JOINT.join(halves))} is no label of this sample of {dataset.name}.")
