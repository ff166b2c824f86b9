"""Recomputes a place's journal keys from its plans and the data, as the tables do."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from emobench_assets.datasets.annotations import samples_of
from emobench_assets.datasets.datasets import Dataset
from emobench_assets.datasets.emobench_m.judge import CRITERIA
from emobench_assets.datasets.emobench_m.judgments import judge_question
from emobench_assets.datasets.predictions import for_sample, predictions_of
from emobench_assets.datasets.questions import pose
from emobench_assets.datasets.second_reader import reader_question
from emobench_assets.llm.status import OK
from emobench_assets.questionnaires.materials import Materials
from emobench_assets.questionnaires.situations import Situation, placebo_situations
from emobench_assets.questionnaires.study import situation_item, situation_question
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.journal import JournalFolder, keyed_place
from emobench_assets.store.journal_entries import (
    JUDGE,
    MODEL,
    READER,
    ROLES,
    Call,
    Entry,
    StoredPlan,
    StoredReply,
    of_kind,
    of_role,
    plans,
)
from emobench_assets.store.stored_form import from_stored
from emobench_assets.study.prompts import PromptError
from emobench_assets.study.subjects import Question
from emobench_assets.workspace import known_datasets


def keyed_names(place: JournalFolder, entries: Sequence[Entry]) -> dict[str, str]:
    """For each role that has been asked, the model's name in its keys."""
    asked = {role: of_kind(of_role(entries, role), StoredPlan) for role in ROLES}
    return {role: keyed_place(place, runs).model for role, runs in asked.items() if runs}


def shown_keys(catalog: Catalog, place: JournalFolder, entries: Sequence[Entry]) -> dict[str, StoredPlan]:
    """The keys that the tables look up with this data, each with the plan of a variant that does."""
    names = keyed_names(place, entries)
    return {
        question.key(place._replace(model=names[plan.role]), plan.setup): plan
        for plan, question in _questions(catalog, place, entries)
    }


def replies_shown(catalog: Catalog, place: JournalFolder, entries: Sequence[Entry]) -> int:
    """How many of the model's replies the tables show with this data."""
    of_model = of_role(entries, MODEL)
    return len(
        {reply.key for reply in of_kind(of_model, StoredReply)} & shown_keys(catalog, place, of_model).keys()
    )


def rekeyed(
    catalog: Catalog, place: JournalFolder, entries: Sequence[Entry], names: dict[str, str]
) -> list[Entry]:
    """The entries with keys as if these roles had been asked under these names. Keys of replaced data stay."""
    old = keyed_names(place, entries)
    new = {role: name for role, name in names.items() if old.get(role, name) != name}
    keys = {
        question.key(place._replace(model=old[plan.role]), plan.setup): question.key(
            place._replace(model=new[plan.role]), plan.setup
        )
        for plan, question in (_questions(catalog, place, entries) if new else ())
        if plan.role in new
    }

    def changed(entry: Entry) -> Entry:
        if isinstance(entry, StoredPlan) and entry.role in new:
            # Where a plan has no id, the name in the keys stands for it.
            id_ = entry.model_id or (old[MODEL] if entry.role == MODEL else None)
            name = new[entry.role]
            return replace(entry, keyed_as=None if name == place.model else name, model_id=id_)
        return replace(entry, key=keys.get(entry.key, entry.key)) if isinstance(entry, Call) else entry

    return list(map(changed, entries))


def _questions(
    catalog: Catalog, place: JournalFolder, entries: Sequence[Entry]
) -> Iterator[tuple[StoredPlan, Question]]:
    dataset = known_datasets(catalog.home).get(place.subject)
    for runs in plans(of_role(entries, MODEL)).values():
        questions = (
            _samples(catalog, dataset, runs[-1]) if dataset else _situations(catalog, place, runs, entries)
        )
        yield from ((runs[-1], question) for question in questions)
    judges, readers = ([runs[-1] for runs in plans(of_role(entries, r)).values()] for r in (JUDGE, READER))
    if not (dataset and (judges or readers)):
        return
    for row in predictions_of(catalog, place, dataset, of_role(entries, MODEL)).iter_rows(named=True):
        for plan in judges if row["status"] == OK else ():
            for criterion in CRITERIA:
                yield plan, judge_question(place, plan.setup, criterion, row["predicted"], row["expected"])
        for text in row["for_reader"] or ():
            yield from ((plan, reader_question(for_sample(dataset, row), text)) for plan in readers)


def _samples(catalog: Catalog, dataset: Dataset, plan: StoredPlan) -> Iterator[Question]:
    for sample in samples_of(catalog, plan.edition, dataset.name):
        with suppress(PromptError):
            yield from pose(plan.setup, dataset, vars(sample)).questions


def _situations(
    catalog: Catalog, place: JournalFolder, runs: Sequence[StoredPlan], entries: Sequence[Entry]
) -> Iterator[Question]:
    plan, materials, repeats = runs[-1], Materials.from_catalog(catalog), defaultdict(set)
    questionnaire = materials.questionnaire(plan.edition, place.subject)
    if questionnaire is None:
        return
    for call in (entry for entry in entries if isinstance(entry, Call)):
        repeats[call.item].add(call.repeat or 0)
    from_files = (from_stored(Situation, fields) for run in runs for fields in run.situations or ())
    for situation in {None, *materials.situations(plan.edition), *placebo_situations(), *from_files}:
        for repeat in repeats[situation_item(situation)]:
            with suppress(PromptError):
                yield situation_question(plan.setup, questionnaire, situation, repeat)
