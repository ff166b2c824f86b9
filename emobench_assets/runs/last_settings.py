"""How a model was last asked, so that one which was named only on the command line can be asked again."""

from typing import Any

from emobench_assets.llm.spec import ModelSpec
from emobench_assets.runs.tasks import Task
from emobench_assets.store.journal import Journal
from emobench_assets.store.journal_entries import StoredPlan, StoredReply, of_kind
from emobench_assets.store.table import STARTER
from emobench_assets.study.selection import Selection
from emobench_assets.study.variants import VARIANT_SETTINGS

_LAST_RUN = "last-run"
_ACCESS = ("platform", "base_url", "api_key_env")


def remember(journal: Journal, task: Task) -> None:
    spec, earlier = (
        task.spec.model_dump(mode="json", exclude_defaults=True),
        journal.note(task.model, _LAST_RUN),
    )
    if not any(subject.has_clips for subject in task.subjects):
        spec["modalities"] = earlier and earlier["spec"].get("modalities")
    note = {"spec": spec, "edition": task.subjects[0].edition}
    if note != earlier and task.model in journal.models():
        journal.set_note(task.model, _LAST_RUN, note)


def last_access(journal: Journal, model: str) -> dict[str, Any]:
    """Where the model was reached; empty if it has never been asked."""
    last = journal.note(model, _LAST_RUN)
    return {name: last["spec"].get(name) for name in _ACCESS} if last else {}


def with_last_settings(journal: Journal, model: str, subject: str, selection: Selection) -> Selection:
    """The selection, over the settings with which the model was last asked this subject, or else anything."""
    last = journal.note(model, _LAST_RUN) or {"spec": {}, "edition": None}
    spec, edition, order = last["spec"], last["edition"], dict[str, Any]()
    for place in reversed([place for place in journal.places(model) if place.subject == subject]):
        entries = journal.read(place)
        if plans := of_kind(entries, StoredPlan):
            setup, edition = plans[-1].setup, plans[-1].edition
            if setup["platform"] != spec.get("platform"):
                replies = [
                    reply for reply in of_kind(entries, StoredReply) if reply.variant == plans[-1].variant
                ]
                spec = {"base_url": replies[-1].address} if replies else {}
            spec = {name: value for name, value in spec.items() if name not in VARIANT_SETTINGS}
            spec |= {name: value for name, value in setup.items() if name in ModelSpec.model_fields}
            if selection.shuffle is None and not selection.seed:
                order = {name: setup[name] for name in ("shuffle", "seed") if name in setup}
            break
    edition = selection.edition or (STARTER if edition == STARTER else None)
    return selection.model_copy(update={**order, "edition": edition, "overrides": spec | selection.overrides})
