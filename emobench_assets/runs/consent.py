"""What a run does only with a yes: buy stored replies again, pool two servers, or go on with changed clips."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from emobench_assets.datasets.annotations import notice_changed_clips
from emobench_assets.datasets.study import Samples
from emobench_assets.errors import Confirm, Objection
from emobench_assets.questionnaires.situations import CONTROL
from emobench_assets.results.hidden_replies import replacements
from emobench_assets.runs.forecast import stored_worklists
from emobench_assets.runs.plan import ModelRun, Plan
from emobench_assets.runs.rounds import is_scheduled
from emobench_assets.runs.same_model import other_server
from emobench_assets.runs.worklists import Worklist
from emobench_assets.settings import Settings
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.journal import Journal, JournalFolder
from emobench_assets.store.journal_entries import MODEL, StoredPlan, StoredReply, of_kind
from emobench_assets.store.open_batches import open_batches
from emobench_assets.store.table import STARTER
from emobench_assets.study.prompts import StoredPrompt
from emobench_assets.study.selection import step_of
from emobench_assets.study.subjects import Subject
from emobench_assets.study.variants import RequestSettings, as_given, differences, is_same_setup
from emobench_assets.workspace import Workspace

log = logging.getLogger(__name__)


def objections(workspace: Workspace, plan: Plan) -> list[Objection]:
    return [
        found
        for model_run in plan.with_reviewers
        if not model_run.refusal
        for found in objections_to(workspace, model_run, plan.model_runs)
    ]


def objections_to(workspace: Workspace, model_run: ModelRun, work: Iterable[ModelRun]) -> list[Objection]:
    """A suggested command is narrowed to its model, as the same settings would be new to the others in the `work`."""
    several = any(other.model != model_run.model for other in work)
    return [
        _for_one_model(found, model_run.model) if several and found.instead else found
        for found in _objections(workspace, model_run)
    ]


def _for_one_model(found: Objection, model: str) -> Objection:
    purpose = f"{found.purpose}, in a command for this model alone, with a cap of its own if you give one"
    return Objection(found.text, purpose, {"models": [model], **found.instead})


def _objections(workspace: Workspace, model_run: ModelRun) -> Iterator[Objection]:
    if found := other_server(workspace, model_run):
        yield found
    if model_run.redo is None:
        yield from _step_left_out(workspace, model_run)
        yield from _round_left_out(workspace, model_run)
        yield from _settings_left_out(workspace, model_run)
        yield from _other_situations(workspace, model_run)


def _step_left_out(workspace: Workspace, model_run: ModelRun) -> Iterator[Objection]:
    """The model may by now have other weights than at its last step."""
    if model_run.names_round or model_run.role != MODEL or (step := step_of(model_run.round)) is None:
        return
    tallies = (Worklist(workspace, model_run, subject).tally(None) for subject in model_run.subjects)
    if any(tally.answered < tally.total for tally in tallies):
        yield Objection(
            f"{model_run.label}: this names no step, so its replies would count for training step {step}.",
            "If the model is still at that step",
            {"step": step},
        )


def _round_left_out(workspace: Workspace, model_run: ModelRun) -> Iterator[Objection]:
    """A subject is new to the default round, as when that was opened only to try another."""
    if model_run.names_round or model_run.role != MODEL:
        return
    journal, held = workspace.journal, dict[str, Counter[str]]()
    rounds = [
        name
        for name in reversed(journal.rounds(model_run.model))
        if not is_scheduled(workspace.settings, name)
    ]
    for subject, place in zip(model_run.subjects, model_run.places, strict=True):
        asked = (name for name in rounds if journal.signature(place._replace(round=name)))
        if journal.signature(place) or not (name := next(asked, None)):
            continue
        if count := Worklist(workspace, replace(model_run, round=name), subject).tally(None).answered:
            held.setdefault(name, Counter())[subject.name] += count
    for name, counts in held.items():
        yield Objection(
            f"{model_run.label}, round {model_run.round}: this buys {counts.total():,} replies again that round {name}"
            " holds.",
            "To go on with those",
            {"round": name, **_narrowed(model_run, counts)},
        )


def _other_situations(workspace: Workspace, model_run: ModelRun) -> Iterator[Objection]:
    """The home's situations for --induce have changed since the same command was last given."""
    for subject, place, setup in zip(model_run.subjects, model_run.places, model_run.setups, strict=True):
        stored = _stored_variants(workspace.journal, place, model_run.role) if "induce" in setup else []
        alike = [plan for plan in stored if as_given(plan.setup) == as_given(setup)]
        if alike and all(plan.setup["induce"] != setup["induce"] for plan in alike):
            again = Worklist(workspace, model_run, subject).held_under(alike[-1].setup)
            yield Objection(
                f'{model_run.label}, {subject.name}: the variant "{alike[-1].variant}" was asked after other'
                f" situations than the home has now. This starts another, and asks {again:,} of its samples again."
            )


class _Meant(NamedTuple):
    """A stored variant that a command would go on with, if it had more settings."""

    variant: str
    settings: RequestSettings
    bought_again: int


def _settings_left_out(workspace: Workspace, model_run: ModelRun) -> Iterator[Objection]:
    journal, subjects = workspace.journal, [subject for subject in model_run.subjects if not subject.is_probe]
    stored = {
        s.name: _stored_variants(
            journal, JournalFolder(model_run.model, model_run.round, s.name), model_run.role
        )
        for s in subjects
    }
    meant = {s.name: found for s in subjects if (found := _meant(workspace, model_run, s, stored[s.name]))}
    round_ = f", round {model_run.round}" if len(journal.rounds(model_run.model)) > 1 else ""
    while meant:
        # The fullest settings first: a dataset's may have more than those that its run gave a questionnaire.
        left_out = max((found.settings for found in meant.values()), key=len)
        same = {
            name: meant.pop(name) for name in list(meant) if meant[name].settings.items() <= left_out.items()
        }
        variants = " and ".join(dict.fromkeys(f'"{found.variant}"' for found in same.values()))
        again = sum(found.bought_again for found in same.values())
        text = (
            f"{model_run.label}{round_}: this leaves out {' and '.join(left_out)} of the stored"
            f" variant {variants}, and so "
            + (f"buys {again:,} of its replies again." if again else "starts another.")
        )
        if model_run.role != MODEL:
            yield Objection(f"{text} To go on with it, put that back in the {model_run.role}'s entry.")
        elif (prompt := left_out.get("prompt")) and not _is_current(workspace.settings, prompt):
            yield Objection(f'{text} To go on with it, give the prompt "{prompt["name"]}" its earlier text.')
        else:
            spared = [s.name for s in subjects if not stored[s.name] or not _applies(model_run, s, left_out)]
            yield Objection(
                text, "To go on with it", as_given(left_out) | _narrowed(model_run, [*same, *spared])
            )


def _meant(
    workspace: Workspace, model_run: ModelRun, subject: Subject, stored: Sequence[StoredPlan]
) -> _Meant | None:
    """The one of which most would be bought again, and else the latest."""
    fuller = {plan.variant: plan for plan in reversed(stored) if _only_leaves_out(model_run, subject, plan)}
    if not fuller:
        return None
    (worklist,) = stored_worklists(workspace, replace(model_run, subjects=(subject,)))
    found = max(
        (
            _Meant(
                name,
                differences(p.setup, subject.setup(model_run.spec)),
                worklist.held_under(p.setup),
            )
            for name, p in fuller.items()
        ),
        key=lambda meant: meant.bought_again,
    )
    is_new = not any(is_same_setup(plan.setup, subject.setup(model_run.spec)) for plan in stored)
    return found if worklist.to_ask(None) and (found.bought_again or is_new) else None


def _stored_variants(journal: Journal, place: JournalFolder, role: str) -> list[StoredPlan]:
    """The plans of those that have a reply or an open batch, oldest first."""
    entries = journal.read(place, role)
    paid = {reply.variant for reply in of_kind(entries, StoredReply)}
    paid |= {batch.intent.variant for batch in open_batches(journal, place)}
    return [plan for plan in of_kind(entries, StoredPlan) if plan.variant in paid and not plan.robustness]


def _only_leaves_out(model_run: ModelRun, subject: Subject, stored: StoredPlan) -> bool:
    """Variants that are listed side by side are meant to be asked side by side."""
    listed = (
        theirs.setup(other.spec) for other in (model_run, *model_run.variants) for theirs in other.subjects
    )
    names = differences(stored.setup, subject.setup(model_run.spec)).keys()
    if "shuffle" in names:
        # Its default differs between the paper's protocol and a run of one condition, and the seed goes with it.
        is_whole = (stored.repeats or {}).keys() > {CONTROL}
        if is_whole != subject.is_whole_protocol:
            return False
    return (
        bool(names)
        and names <= model_run.left_out
        and (stored.edition == STARTER) == (subject.edition == STARTER)
        and not any(is_same_setup(stored.setup, setup) for setup in listed)
    )


def _is_current(settings: Settings, prompt: StoredPrompt) -> bool:
    name = prompt["name"]
    return name in settings.prompts and settings.prompts[name].stored(name) == prompt


def _applies(model_run: ModelRun, subject: Subject, settings: RequestSettings) -> bool:
    """Whether these settings would give the subject another variant."""
    setup = subject.setup(model_run.spec)
    of_order = "shuffle" in setup and not {"shuffle", "seed"}.isdisjoint(settings)
    has_texts = "prompt" in settings or ("induce" in settings and isinstance(subject, Samples))
    return has_texts or of_order or subject.setup(model_run.spec.model_copy(update=settings)) != setup


def _narrowed(model_run: ModelRun, names: Collection[str]) -> dict[str, Any]:
    """The settings that choose these subjects alone, unless they are all of the model run's."""
    if set(names) == {subject.name for subject in model_run.subjects}:
        return {}
    return {
        setting: list(
            dict.fromkeys(
                subject.name
                for subject in model_run.subjects
                if subject.name in names and subject.asset == asset
            )
        )
        for setting, asset in (("datasets", "replies"), ("questionnaires", "answers"))
    }


def notice_clips(catalog: Catalog, model_runs: Iterable[ModelRun], confirm: Confirm) -> None:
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
        for model_run in model_runs
        if model_run.spec.modalities != ("text",)
        for s in model_run.subjects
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
