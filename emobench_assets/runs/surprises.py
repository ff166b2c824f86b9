"""What a person should hear about a plan before its first call."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from emobench_assets.llm.spec import ModelSpec
from emobench_assets.runs.forecast import with_stored_explanations
from emobench_assets.runs.prompt_names import is_first_text
from emobench_assets.runs.rounds import is_scheduled
from emobench_assets.runs.tasks import Plan, Task
from emobench_assets.runs.worklists import Worklist, worklists
from emobench_assets.settings import Settings
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.journal import Journal
from emobench_assets.store.journal_entries import JUDGE, MODEL, StoredPlan, of_kind
from emobench_assets.study.prompts import text_hash
from emobench_assets.study.selection import Selection
from emobench_assets.study.variants import Setup

_FOR_SOME_SUBJECTS = {
    "votes": "datasets",
    "repeat": "questionnaires",
    "shuffle": "questionnaires",
    "no_wait": "batches",
    "seed": "shuffled questionnaires and --sample",
    "frames": "datasets asked with video",
    "frame_size": "datasets asked with video",
    "sound_in_video": "datasets asked with video",
}


def remarks(journal: Journal, settings: Settings, selection: Selection, plan: Plan) -> Iterator[str]:
    """Where a run may not do what was meant, at no extra cost."""
    tasks = [task for task in plan.tasks if task.role == MODEL and not task.refusal]
    for model, round_ in dict.fromkeys((t.model, t.round) for t in tasks if selection.round is None):
        if round_ != (latest := journal.latest_round(model)):
            why = "belongs to a schedule" if is_scheduled(settings, latest) else "holds only imports"
            yield f"{model}: asking in round {round_}, as the latest, {latest}, {why}. --round names another."
        elif is_scheduled(settings, round_):
            yield f"{model}: asking in round {round_}, which a schedule opened. --round names another."
    for spec in (task.spec for task in tasks if not task.spec.temperature):
        if idle := " and ".join(filter(spec.is_given, ("top_p", "top_k"))):
            yield f"{spec.name}: at temperature 0 a model does not sample, so {idle} will not matter."
    yield from dict.fromkeys(plan.skipped.values() if selection.robustness else ())
    yield from dict.fromkeys(remark for task in tasks for remark in task.remarks)
    for task in tasks:
        if (prompt := task.subjects[0].prompt) and not is_first_text(journal, prompt):
            yield (
                f'{task.model}: the prompt "{prompt["name"]}" had another text when it was first asked, so this'
                f" one's variants have prompt={prompt['name']}@{text_hash(prompt)}."
            )
    heeded = {name for task in tasks for setup in task.setups for name in setup}
    heeded |= {"sound_in_video"} if "video_url" in heeded else set()
    heeded |= {"repeat" for task in tasks for s in task.subjects if "repeats" in s.plan_fields()}
    heeded |= {"seed"} if selection.draw else set()
    heeded |= {"no_wait" for task in plan.with_reviewers if task.spec.batch}
    for judge in (task.spec for task in plan.with_reviewers if task.role == JUDGE and not task.spec.batch):
        if selection.batch or selection.overrides.get("batch"):
            yield f"The judge is asked by ordinary calls, as {judge.platform} has no batch API that emobench can use."
            break
    given = selection.model_dump(exclude_defaults=True) | selection.overrides
    for name, subjects in _FOR_SOME_SUBJECTS.items():
        is_usual = name in ModelSpec.model_fields and given.get(name) == ModelSpec.model_fields[name].default
        if plan.tasks and name in given and name not in heeded and not is_usual:
            yield f"--{name.replace('_', '-')} has no effect on this run: it is for {subjects}."


def second_purchases(catalog: Catalog, settings: Settings, plan: Plan) -> list[str]:
    """A sentence for each task that would buy what its round already holds in another form, or drop a cap."""
    sentences = []
    for task in (task for task in plan.with_reviewers if not task.refusal and task.redo is None):
        elsewhere, changed = Counter[str](), 0
        lists = [own for own in _worklists(catalog, task) if own.pending]
        for own in lists:
            # Variants that are listed side by side are meant to be asked side by side.
            listed = _listed(settings, plan, task, own.subject.name)
            elsewhere.update(own.held_by_other_variants(catalog, listed if own.setup in listed else []))
            changed += own.held_before_a_change
        opening = f"{task.label}, round {task.round}:"
        if not plan.names_round and task.role == MODEL:
            sentences += [
                f"{opening} this buys {count:,} replies again that round {name} holds. To go on with those,"
                f" give --round {name}."
                for name, count in _held_by_earlier_rounds(catalog, settings, task).items()
            ]
        if elsewhere:
            held = " and ".join(f'{count:,} under "{name}"' for name, count in elsewhere.most_common())
            variants = " and ".join(
                dict.fromkeys(f'"{own.variant}"' for own in lists if not own.subject.is_probe)
            )
            sentences.append(
                f"{opening} this buys replies again as {variants}. For the same questions the round holds {held}."
                " To go on with those, give their settings."
            )
        if more := _beyond_a_dropped_cap(catalog, task, lists):
            sentences.append(
                f"{opening} its open batches were sent under --max-cost, and with no cap this also buys {more:,} more"
                " replies. To collect them and no more, give --collect-batches."
            )
        if changed:
            what = "the explanation or its reference" if task.role == JUDGE else "their prompt or clip"
            sentences.append(f"{opening} this buys {changed:,} replies again, as {what} has changed since.")
    return sentences


def _beyond_a_dropped_cap(catalog: Catalog, task: Task, lists: Sequence[Worklist]) -> int:
    if (
        task.role != MODEL
        or task.cap
        or not any(batch.intent.payers for own in lists for batch in own.batches)
    ):
        return 0
    return len({key for own in worklists(catalog, task) for key in own.to_ask(None)})


def _held_by_earlier_rounds(catalog: Catalog, settings: Settings, task: Task) -> Counter[str]:
    """Of subjects that are new to the round, as when it was opened only to try another."""
    journal, held = Journal(catalog.home), Counter[str]()
    rounds = [name for name in reversed(journal.rounds(task.model)) if not is_scheduled(settings, name)]
    for subject, place in zip(task.subjects, task.places, strict=True):
        asked = (name for name in rounds if journal.signature(place._replace(round=name)))
        if not journal.signature(place) and (name := next(asked, None)):
            held[name] += Worklist(catalog, replace(task, round=name), subject).tally(None).answered
    return +held


def _listed(settings: Settings, plan: Plan, task: Task, subject: str) -> list[Setup]:
    if task.role != MODEL or len(settings.entries(task.model)) < 2:
        return []
    others = (other for other in plan.tasks if other.model == task.model)
    return [own.setup(other.spec) for other in others for own in other.subjects if own.name == subject]


def _worklists(catalog: Catalog, task: Task) -> list[Worklist]:
    """Of the subjects that have been asked before."""
    journal = Journal(catalog.home)
    asked = [
        subject
        for subject, place in zip(task.subjects, task.places, strict=True)
        if journal.signature(place, task.role)
        and (task.role == MODEL or of_kind(journal.read(place, task.role), StoredPlan))
    ]
    task = replace(task, subjects=tuple(asked))
    return worklists(
        catalog, with_stored_explanations(catalog, task) if asked and task.role == JUDGE else task
    )
