"""The `responses` table: the one place where a reply to a questionnaire is read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import polars as pl

from emobench_assets.llm.status import OK, reasoning_text
from emobench_assets.questionnaires.importing import current_imports
from emobench_assets.questionnaires.keys import ScoringKey
from emobench_assets.questionnaires.materials import Materials
from emobench_assets.questionnaires.result_files import valid_answers
from emobench_assets.questionnaires.schema import RESPONSES
from emobench_assets.questionnaires.situations import (
    CONTROL,
    Situation,
    match_situation,
    placebo_situations,
    text_key,
)
from emobench_assets.questionnaires.study import read_reply, situation_item, situation_question
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import Entries, JournalFolder, keyed_place
from emobench_assets.store.journal_entries import (
    Entry,
    StoredImport,
    StoredPlan,
    StoredReply,
    of_kind,
    outcomes,
    plans,
)
from emobench_assets.store.stored_form import from_stored
from emobench_assets.store.table import Row
from emobench_assets.study.caveats import planned
from emobench_assets.study.prompts import PromptError
from emobench_assets.study.variants import IMPORTED, keyed_settings


def compute_responses(answers: Entries, materials: Materials) -> pl.DataFrame:
    rows: list[Row] = []
    for place, entries in answers.items():
        rows += _imported_rows(place, entries, materials)
        for runs in plans(entries).values():
            asked = list(_asked_rows(place, entries, materials, runs))
            listed = {
                (situation.factor_id, situation.text)
                for run in runs
                for situation in _drawn_from(run, materials)
            }
            reached = listed & {(row.get("factor_id"), row.get("situation")) for row in asked}
            of_plans = planned(runs, len(reached), len(listed))
            rows += [row | of_plans for row in asked]
    return RESPONSES.frame(rows)


def _drawn_from(run: StoredPlan, materials: Materials) -> list[Situation]:
    listed = [
        from_stored(Situation, situation) for situation in run.situations or ()
    ] or materials.situations(run.edition)
    return [situation for situation in listed if situation.emotion in (run.draw_emotions or ())]


def responses_planned(runs: Sequence[StoredPlan], materials: Materials) -> int:
    """How many responses the runs of one variant and edition have asked for, about the current situations."""
    items = map(situation_item, _situations(runs, materials))
    return sum(max((run.repeats or {}).get(item, 0) for run in runs) for item in items)


def _situations(runs: Sequence[StoredPlan], materials: Materials) -> list[Situation | None]:
    """Control, the home's situations, the placebo, and those that runs took from files of their own."""
    at_home = [*materials.situations(runs[-1].edition), *placebo_situations()]
    items = {situation_item(situation) for situation in at_home}
    files = {run.situation_source: run.situations or () for run in runs}
    others = {
        situation_item(s): s for listed in files.values() for s in (from_stored(Situation, f) for f in listed)
    }
    return [None, *at_home, *(match_situation(s, {}) for item, s in others.items() if item not in items)]


def _asked_rows(
    place: JournalFolder, entries: Sequence[Entry], materials: Materials, runs: Sequence[StoredPlan]
) -> Iterator[Row]:
    plan, known, in_keys = runs[-1], outcomes(entries), keyed_place(place, entries)
    questionnaire = materials.questionnaire(plan.edition, place.subject)
    if questionnaire is None:
        return
    repeats, keyed = defaultdict(set), keyed_settings(plan.setup)
    sharing = {run.variant for run in of_kind(entries, StoredPlan) if keyed_settings(run.setup) == keyed}
    for entry in known.values():
        if entry.variant in sharing:
            repeats[entry.item].add(entry.repeat or 0)
    for situation in _situations(runs, materials):
        shared = _shared_columns(place, plan.variant, plan.edition, situation, questionnaire.key)
        for repeat in sorted(repeats[situation_item(situation)]):
            try:
                question = situation_question(plan.setup, questionnaire, situation, repeat)
            except PromptError:
                # The questionnaire has changed since the variant was asked.
                continue
            if (found := known.get(question.key(in_keys, plan.setup))) is None:
                continue
            row = {**shared, "repeat": repeat, "item_order": found.item_order, **found.columns}
            if isinstance(found, StoredReply):
                row["status"], row["answers"] = read_reply(plan.setup, questionnaire, found)
                row["reasoning"] = reasoning_text(found.text, found.reasoning)
            yield row


def _imported_rows(place: JournalFolder, entries: Sequence[Entry], materials: Materials) -> Iterator[Row]:
    for edition, conditions in current_imports(of_kind(entries, StoredImport)).items():
        key = materials.scoring_key(edition, place.subject)
        # The same text can stand under two factors, and an imported situation keeps its factor.
        by_factor: dict[str, dict[str, Situation]] = defaultdict(dict)
        for known in reversed([*materials.situations(edition), *placebo_situations()]):
            by_factor[known.factor_id][text_key(known.text)] = known
        taken: dict[str, set[int]] = defaultdict(set)
        for group in (group for groups in conditions.values() for group in groups):
            situation = from_stored(Situation, group["situation"]) if group["situation"] else None
            if situation:
                situation = match_situation(situation, by_factor[situation.factor_id])
            shared = _shared_columns(place, IMPORTED, edition, situation, key)
            repeats = taken[shared["situation_id"]]
            orders = group.get("orders") or [None] * len(group["answers"])
            for given, raw, order in zip(group["repeats"], group["answers"], orders, strict=True):
                repeat = max(repeats) + 1 if given in repeats else given
                repeats.add(repeat)
                # Checked again, since the home's questionnaire may have been replaced.
                answers = raw and valid_answers(range(1, len(raw) + 1), raw, key)
                yield {
                    **shared,
                    "repeat": repeat,
                    "status": OK if answers else "unparsed",
                    "answers": answers,
                    "item_order": order,
                }


def _shared_columns(
    place: JournalFolder, variant: str, edition: str, situation: Situation | None, key: ScoringKey
) -> Row:
    row: Row = {
        "model": place.model,
        "round": place.round,
        "variant": variant,
        "edition": edition,
        "questionnaire": place.subject,
        "situation_id": CONTROL,
        "content_hash": digest(
            situation and (situation.factor_id, text_key(situation.text) or situation.situation_id),
            key.to_json(),
        ),
    }
    if situation:
        row |= {name: getattr(situation, name) for name in ("situation_id", "emotion", "factor_id", "factor")}
        row["situation"] = situation.text
    return row
