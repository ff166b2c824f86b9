"""Carries out the form that corrects a reading, or undoes that."""

from emobench_assets.errors import InputError
from emobench_assets.samples.corrections import add_correction, require_label
from emobench_assets.samples.datasets import JOINT
from emobench_assets.store.journal import Journal, Place
from emobench_assets.viewer.address import Address, Query
from emobench_assets.viewer.sample import read_sample
from emobench_assets.viewer.sample_list import list_samples
from emobench_assets.viewer.tables import Tables


def correct(tables: Tables, address: Address, id_: str, form: Query) -> str:
    """Writes to the journal. Returns the side's letter."""
    if address.dataset is None:
        raise InputError("Only the reading of a label can be corrected.")
    list_samples(tables, address, address.dataset).around(id_)
    sample = read_sample(tables, address, address.dataset, id_)
    for side, answer in zip(address.sides, sample.answers, strict=True):
        # The form names the reply that was on the page, which a second try may have replaced since.
        if (
            answer
            and side["name"] == form.get("side")
            and form.get("reply", "") in (own.id for own in answer.replies)
        ):
            break
    else:
        raise InputError(
            "That reply is no longer in the tables, so nothing was changed. Load the sample again."
        )
    halves, is_undone = form.getlist("label"), "undo" in form
    label = None if is_undone or (halves and not any(halves)) else JOINT.join(halves)
    if label is not None:
        if not (halves and all(halves)):
            raise InputError("Choose a label in every list, or “no label” in every list.")
        require_label(sample.dataset, label)
    place = Place(side["model"], side["round"], address.subject)
    add_correction(Journal(tables.home), place, address.edition, id_, form["reply"], label, is_undone)
    return str(side["letter"])
