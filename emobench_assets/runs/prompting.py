"""A task's subjects under its prompt, label order, votes and --robustness, checked before any is paid for."""

from collections.abc import Iterator
from dataclasses import replace

from emobench_assets.errors import InputError
from emobench_assets.llm.in_memory import FUNCTION
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.runs.plan import ModelRun
from emobench_assets.settings import Settings
from emobench_assets.store.catalog import Catalog
from emobench_assets.study.selection import Selection
from emobench_assets.study.subjects import Subject
from emobench_assets.study.templates import NotListedError, PromptError


def why_skipped(subject: Subject, selection: Selection, spec: ModelSpec | None = None) -> str | None:
    """With no `spec`, an entry's label order is left to be refused."""
    flag = "--robustness" if selection.robustness else "label_order" if spec and spec.label_order else None
    return f"{subject.name} has no labels, so {flag} skips it." if flag and not subject.has_labels else None


def with_prompts(task: ModelRun, catalog: Catalog, settings: Settings, robustness: bool) -> ModelRun:
    spec, prompt = task.spec, settings.prompt_of(task.spec)
    if robustness and spec.label_order:
        raise InputError(
            f"{spec.name}: --robustness chooses the label orders itself. Leave --label-order out."
        )
    subjects, remarks = list[Subject](), list(_on_votes(task))
    for subject in (replace(subject, prompt=prompt) for subject in task.subjects):
        try:
            if spec.label_order and not subject.has_labels:
                raise NotListedError(f"{subject.name} has no labels to put in another order.")
            if prompt or spec.label_order:
                remarks += [f"{subject.name}: {remark}" for remark in subject.check(catalog, spec)]
            probes = subject.probes(catalog, spec) if robustness else []
        except NotListedError as error:
            raise InputError(
                f"{error} Leave --label-order out, or name other datasets with --dataset."
            ) from None
        except PromptError as error:
            raise InputError(f'The prompt "{spec.prompt}" cannot be used for {error}') from None
        if probes and not any("label_order" in probe.setup(spec) for probe in probes):
            remarks.append(
                f"{subject.name}: not every prompt lists the labels, so only the wording is varied."
            )
        subjects += [subject, *probes]
    return replace(task, subjects=tuple(subjects), remarks=tuple(remarks))


def _on_votes(task: ModelRun) -> Iterator[str]:
    spec = task.spec
    voted = [subject for subject in task.subjects if "votes" in subject.setup(spec)]
    for subject in (subject for subject in voted if not subject.has_labels):
        yield f"{subject.name} has no labels to vote on, and is asked once."
    if not any(subject.has_labels for subject in voted):
        return
    futile = f"a model mostly repeats itself, so {spec.votes} votes add little"
    if spec.platform == FUNCTION:
        yield f"{spec.name}: at temperature 0 {futile}. See to it that your function samples."
    elif not spec.temperature:
        yield f"{spec.name}: at temperature 0 {futile}. Give --temperature, such as 0.7."
    elif "seed" in spec.extra_body:
        yield f"{spec.name}: with one seed {futile}. Take the seed out of extra_body."
