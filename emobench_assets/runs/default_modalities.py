"""With no --modalities, a run sends what the model and the data both have."""

from collections.abc import Sequence
from dataclasses import replace

from emobench_assets.llm.spec import Modality
from emobench_assets.runs.plan import ModelRun
from emobench_assets.samples.annotations import samples_of
from emobench_assets.samples.study import Samples
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.journal import Journal, Place
from emobench_assets.store.journal_entries import StoredPlan, StoredReply, of_kind
from emobench_assets.study.subjects import Subject


def with_what_it_has(
    catalog: Catalog, task: ModelRun, subject: Subject, taken: Sequence[Modality]
) -> Subject:
    """A round that has begun a dataset with a modality goes on with it."""
    if not (isinstance(subject, Samples) and subject.has_clips and "text" in subject.dataset.modalities):
        return subject
    if not (lacks := _lacking(catalog, subject, taken)):
        return subject
    entries = Journal(catalog.home).read(Place(task.model, task.round, subject.name))
    runs = [plan for plan in of_kind(entries, StoredPlan) if plan.edition == subject.edition]
    answered = {reply.variant for reply in of_kind(entries, StoredReply)}
    resumed = [plan for plan in runs if plan.variant in answered] or runs
    is_begun = any(modality in plan.setup["modalities"] for plan in resumed for modality in lacks)
    return subject if is_begun else replace(subject, lacks=lacks)


def _lacking(catalog: Catalog, subject: Samples, taken: Sequence[Modality]) -> tuple[Modality, ...]:
    """A clip that the home has seen counts, also while its disk is away."""
    samples, root = samples_of(catalog, subject.edition, subject.name), catalog.home.root
    clips = [
        root / sample.path
        for sample in samples
        if sample.clip_hash or (sample.clip and (root / sample.path).is_file())
    ]
    if not clips:
        return "video", "audio"
    if "audio" not in taken:
        return ()

    from emobench_assets.media.clips import may_have_sound

    return () if any(map(may_have_sound, clips)) else ("audio",)
