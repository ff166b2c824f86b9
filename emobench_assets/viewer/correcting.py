"""Carries out the form that corrects a reading, or undoes that."""

import json

from emobench_assets.analysis.records import EvaluationId
from emobench_assets.errors import InputError
from emobench_assets.files.text import quoted
from emobench_assets.samples.corrections import add_correction, as_label, standing
from emobench_assets.samples.datasets import Dataset
from emobench_assets.samples.predictions import for_sample, predictions_of
from emobench_assets.samples.tasks.base import JOINT
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.digests import digest
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal, Place
from emobench_assets.store.journal_entries import PERSON
from emobench_assets.viewer.address import Query


def correct(home: Home, dataset: Dataset, side: EvaluationId, id_: str, form: Query) -> None:
    """Writes to the journal, unless the reading would stay as it is."""
    journal, place = Journal(home), Place(side.model, side.round, dataset.name)
    uncorrected = predictions_of(Catalog(home), place, dataset, journal.read(place))
    rows = uncorrected.filter(variant=side.variant, edition=side.edition, sample_id=id_)
    # The form names the reply that was on the page, which a second try may have replaced since.
    found = [
        (row, key, vote["predicted"])
        for row in rows.iter_rows(named=True)
        for key, vote in zip(row["reply_ids"], json.loads(row["votes"] or "[]") or [row], strict=True)
        if key and digest(vote["reply"]) == form.get("reply")
    ]
    if not found:
        raise InputError("That reply is no longer there, so nothing was changed. Load the sample again.")
    (row, key, by_rules), earlier = found[0], standing(journal.read(place, PERSON))
    as_asked = for_sample(dataset, row)
    label = None if "undo" in form else _chosen(as_asked, form.getlist("label"))
    was = as_label(as_asked, form.get("was", ""))
    corrected_to = earlier.get(key, was)
    # A correction whose label the data has lost is on no page.
    now = corrected_to and (as_label(as_asked, corrected_to) or was)
    if "undo" not in form and now not in (was, label):
        raise InputError(
            f"Since that page was opened, the reading has been corrected to {quoted(now or 'no label')}, so nothing"
            " was changed. Load the sample again."
        )
    if "undo" in form or (label and label == by_rules):
        if key in earlier:
            add_correction(journal, place, side.edition, id_, key, None, undo=True)
    elif label != now:
        add_correction(journal, place, side.edition, id_, key, label)


def _chosen(dataset: Dataset, halves: list[str]) -> str | None:
    if halves and not any(halves):
        return None
    if not (halves and all(halves)):
        raise InputError("Choose a label in every list, or “no label” in every list.")
    if label := as_label(dataset, JOINT.join(halves)):
        return label
    raise InputError(f"{quoted(JOINT.join(halves))} is no label of this sample of {dataset.name}.")
