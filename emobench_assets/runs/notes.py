"""What is noted beside the journal: a model's usual platform and last settings, and each prompt name's first text."""

from collections.abc import Collection
from typing import Any

from emobench_assets.datasets.study import Samples
from emobench_assets.llm.in_memory import IN_MEMORY
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.questionnaires.situations import CONTROL
from emobench_assets.runs.plan import ModelRun
from emobench_assets.store.damage import report_damage
from emobench_assets.store.digests import slug
from emobench_assets.store.journal import Journal
from emobench_assets.store.journal_entries import MODEL, StoredPlan, of_kind
from emobench_assets.store.table import STARTER
from emobench_assets.study.prompts import StoredPrompt, text_hash
from emobench_assets.study.selection import Selection
from emobench_assets.study.variants import VARIANT_SETTINGS, as_given

USUAL_PLATFORM = "platform"
"""The note's name."""


def usual_platform(journal: Journal, model: str) -> str | None:
    """If the note is lost, the plans tell: with another platform in its place, two variants would share a name."""
    if noted := _noted(journal, model):
        return noted
    plans = (plan for plan in journal.first_plans(model) if ",platform=" not in plan.variant)
    platform: str | None = next((plan.setup["platform"] for plan in plans), None)
    if platform:
        report_damage(
            f'{journal.note_path(model, USUAL_PLATFORM)} is missing or damaged. The plans give "{platform}", and the'
            f" next run of {model} writes it again."
        )
    return platform


def keep_usual_platform(journal: Journal, model: str, first: str | None = None) -> None:
    """Write the note if it is lost or, for a model that has never been asked, with `first`."""
    with journal.home.lock("platform", model):
        if not _noted(journal, model) and (platform := usual_platform(journal, model) or first):
            journal.set_note(model, USUAL_PLATFORM, platform)


def _noted(journal: Journal, model: str) -> str | None:
    noted: str | None = journal.note(model, USUAL_PLATFORM, lambda value: isinstance(value, str) and value)
    return noted


_NOTE = "prompts"


def is_first_text(journal: Journal, prompt: StoredPrompt) -> bool:
    """Whether no other text was asked under its name before it."""
    return first_texts(journal).get(prompt["name"]) in (None, text_hash(prompt))


def claim_name(journal: Journal, prompt: StoredPrompt) -> None:
    """Before the first plan with this prompt is written. The first to claim a name keeps it."""
    claim_names(journal, {prompt["name"]: text_hash(prompt)})


def claim_names(journal: Journal, hashes: dict[str, str]) -> None:
    with journal.home.lock("prompts"):
        claimed = hashes | first_texts(journal)
        if claimed != noted_texts(journal):
            journal.set_note(None, _NOTE, claimed)


def first_texts(journal: Journal) -> dict[str, str]:
    """The hash of each name's first text. Without the note, the plans show it: their variants name no hash."""
    if (noted := noted_texts(journal)) is not None:
        return noted
    plans = (plan for model in journal.models() for plan in journal.first_plans(model))
    return {
        prompt["name"]: text_hash(prompt)
        for plan in plans
        if (prompt := plan.setup.get("prompt")) and f"@{text_hash(prompt)}" not in plan.variant
    }


def noted_texts(journal: Journal) -> dict[str, str] | None:
    noted: dict[str, str] | None = journal.note(None, _NOTE, lambda value: isinstance(value, dict))
    return noted


_LAST_RUN = "last-run"
_ACCESS = ("platform", "model_id", "base_url", "api_key_env")
_ORDER = ("shuffle", "seed")


def remember(journal: Journal, model_run: ModelRun) -> None:
    """A note for the model, and one for each subject."""
    if model_run.model not in journal.models() or model_run.spec.platform in IN_MEMORY:
        return
    keep_usual_platform(journal, model_run.model)
    spec = model_run.spec.model_dump(mode="json", exclude_defaults=True)
    # Beside top_p, a platform may send a temperature of 0 only if it was given.
    if model_run.spec.top_p and "temperature" in model_run.spec.model_fields_set:
        spec["temperature"] = model_run.spec.temperature
    if not any(subject.has_clips for subject in model_run.subjects):
        earlier = _read(journal, model_run.model, _LAST_RUN)
        spec["modalities"] = earlier and earlier["spec"].get("modalities")
    notes = {_LAST_RUN: {"spec": spec, "edition": model_run.subjects[0].edition}}
    for subject in (subject for subject in model_run.subjects if subject.is_whole_protocol):
        order = {name: value for name, value in subject.setup(model_run.spec).items() if name in _ORDER}
        is_narrowed = isinstance(subject, Samples) and subject.lacks
        asked_with = (
            spec | {"modalities": subject.setup(model_run.spec)["modalities"]} if is_narrowed else spec
        )
        notes[_note_of(subject.name)] = {"spec": asked_with, "edition": subject.edition, "order": order}
    for name, note in notes.items():
        if note != _read(journal, model_run.model, name):
            journal.set_note(model_run.model, name, note)


def last_access(journal: Journal, model: str) -> dict[str, Any]:
    """Where the model was reached; empty if it has never been asked."""
    last = _read(journal, model, _LAST_RUN)
    return {name: last["spec"][name] for name in _ACCESS if name in last["spec"]} if last else {}


def keep_id(journal: Journal, model: str) -> None:
    """Before the model gets another name: the service goes on knowing it by this one."""
    if (last := _read(journal, model, _LAST_RUN)) and not last["spec"].get("model_id"):
        journal.set_note(model, _LAST_RUN, last | {"spec": last["spec"] | {"model_id": model}})


def forget(journal: Journal, model: str, subjects: Collection[str], instead: StoredPlan | None) -> None:
    """Drop the notes of these subjects, lest a backfill buy a removed variant again.

    The model's own note, if it is that of such a run, takes the settings of the plan that is given `instead`.
    """
    last = _read(journal, model, _LAST_RUN)
    notes = [_read(journal, model, _note_of(subject)) for subject in subjects]
    if last and any(not note or _variant_of(note) == _variant_of(last) for note in notes):
        if instead and instead.setup["platform"] == last["spec"].get("platform"):
            spec = _spec_of(instead, last)
        else:
            spec = {} if instead else {n: v for n, v in last["spec"].items() if n not in VARIANT_SETTINGS}
        journal.set_note(model, _LAST_RUN, last | {"spec": spec | {"model_id": last["spec"].get("model_id")}})
    for subject in subjects:
        journal.delete_note(model, _note_of(subject))


def with_last_settings(journal: Journal, model: str, subject: str, selection: Selection) -> Selection:
    """The selection, over the settings with which the model was last asked this subject, or else anything."""
    last = _read(journal, model, _note_of(subject)) or _from_plans(journal, model, subject)
    order = last.get("order", {}) if selection.shuffle is None and not selection.seed else {}
    edition = selection.edition or (STARTER if last["edition"] == STARTER else None)
    # A round has one id for all subjects, so it is the model's last and not this subject's.
    spec = {name: value for name, value in last["spec"].items() if name != "model_id"}
    return selection.model_copy(update={**order, "edition": edition, "overrides": spec | selection.overrides})


def was_asked_about(journal: Journal, model: str, subject: str) -> bool:
    """From this home: imports and merged replies do not count."""
    places = (place for place in journal.places(model) if place.subject == subject)
    lines = (line for place in places for line in journal.lines(place, [MODEL]))
    return any(isinstance(line.entry, StoredPlan) and not line.is_merged for line in lines)


def check_notes(journal: Journal, model: str) -> None:
    """Reports each that is damaged."""
    for name in {_LAST_RUN, *(_note_of(place.subject) for place in journal.places(model))}:
        _read(journal, model, name)


def _read(journal: Journal, model: str, name: str) -> Any:
    return journal.note(model, name, _is_sound)


def _is_sound(note: Any) -> bool:
    match note:
        case {"spec": dict(), "edition": str()}:
            return isinstance(note.get("order", {}), dict)
    return False


def _note_of(subject: str) -> str:
    return f"{_LAST_RUN}-{slug(subject)}"


def _from_plans(journal: Journal, model: str, subject: str) -> Any:
    """For a subject with no note, as in a home whose runs kept only the model's."""
    last = _read(journal, model, _LAST_RUN) or {"spec": {}, "edition": None}
    places = [place for place in journal.places(model) if place.subject == subject]
    lines = [line for place in places[-1:] for line in journal.lines(place, [MODEL])]
    # Somebody else's settings must not be sent with this home's key.
    plans = of_kind((line.entry for line in lines if not line.is_merged), StoredPlan)
    plans = [plan for plan in plans if not plan.robustness]
    whole = [plan for plan in plans if plan.repeats is None or plan.repeats.keys() > {CONTROL}]
    if not plans:
        return last
    plan = (whole or plans)[-1]
    if plan.setup["platform"] != last["spec"].get("platform"):
        # Which key goes with its address is not known, and another must not be sent there.
        return {"spec": {}, "edition": None}
    return {
        "spec": _spec_of(plan, last),
        "edition": plan.edition,
        "order": {name: value for name, value in plan.setup.items() if name in _ORDER and whole},
    }


def _spec_of(plan: StoredPlan, last: Any) -> dict[str, Any]:
    spec = {name: value for name, value in last["spec"].items() if name not in VARIANT_SETTINGS}
    return spec | {
        name: value for name, value in as_given(plan.setup).items() if name in ModelSpec.model_fields
    }


def _variant_of(note: Any) -> dict[str, Any]:
    return {name: note["spec"].get(name) or None for name in {"platform", *VARIANT_SETTINGS} - {"model_id"}}
