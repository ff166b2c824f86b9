"""Clips as they are on the disk when a run begins. A clip's content is part of its questions' keys."""

import logging
from collections.abc import Iterable

from emobench_assets.errors import Confirm, Objection
from emobench_assets.runs.plan import ModelRun
from emobench_assets.runs.replacing import replacements
from emobench_assets.samples.annotations import notice_changed_clips
from emobench_assets.samples.study import Samples
from emobench_assets.store.catalog import Catalog

log = logging.getLogger(__name__)


def notice_clips(catalog: Catalog, tasks: Iterable[ModelRun], confirm: Confirm) -> None:
    def before_changing(before: Catalog, after: Catalog) -> None:
        confirm(
            [
                Objection(
                    f"Clips of {new.subject} have changed on the disk. Going on takes {hidden:,} paid replies out"
                    " of the tables, and buys them again. To keep them, put the earlier clips back."
                )
                for _, new, hidden in replacements(before, after)
                if hidden
            ]
        )

    shown = (
        s
        for task in tasks
        if task.spec.modalities != ("text",)
        for s in task.subjects
        if isinstance(s, Samples) and s.has_clips
    )
    for subject in {(subject.edition, subject.name): subject for subject in shown}.values():
        samples = subject.asked(notice_changed_clips(catalog, subject.edition, subject.name, before_changing))
        if missing := sum(sample.clip_hash is None for sample in samples if sample.clip):
            log.warning(
                "%s: %d of %d samples have no clip and cannot be asked. Text as the only modality needs none.",
                subject.name,
                missing,
                len(samples),
            )
