"""`responses`, from one place's journal entries and the current situations and questionnaires."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from emobench_assets.emotionbench.questionnaires import ScoringKey
from emobench_assets.emotionbench.reading import read_response
from emobench_assets.emotionbench.responses import valid_answers
from emobench_assets.emotionbench.situations import (
    CONTROL,
    Situation,
    match_situation,
    placebo_situations,
    text_key,
)
from emobench_assets.evaluation.data import Data
from emobench_assets.evaluation.entries import IMPORT, call_columns, is_reply, of_kind, outcomes, plans
from emobench_assets.evaluation.questions import situation_item, situation_question
from emobench_assets.evaluation.variants import IMPORTED
from emobench_assets.llm.status import OK
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import Entry, Place

Row = dict[str, Any]


def response_rows(place: Place, entries: Sequence[Entry], data: Data) -> list[Row]:
    rows = list(_imported_rows(place, entries, data))
    for (_, edition), runs in plans(entries).items():
        rows += asked_rows(place, entries, data, runs[-1], situations_of(runs, data, edition))
    return rows


def situations_of(runs: Sequence[Entry], data: Data, edition: str) -> list[Situation | None]:
    """Control, the home's situations, the placebo, and those that runs took from files of their own."""
    own = [*data.situations(edition), *placebo_situations()]
    items = {situation_item(situation) for situation in own}
    from_files = {run["source"]: run["situations"] for run in runs if "source" in run}
    others = {
        situation_item(s): s for listed in from_files.values() for s in (Situation(**f) for f in listed)
    }
    return [None, *own, *(match_situation(s, {}) for item, s in others.items() if item not in items)]


def asked_rows(
    place: Place, entries: Sequence[Entry], data: Data, plan: Entry, situations: Sequence[Situation | None]
) -> Iterator[Row]:
    """The responses of `plan`'s variant and edition to these situations."""
    questionnaire = data.questionnaire(plan["edition"], place.subject)
    if questionnaire is None:
        return
    known = outcomes(entries)
    repeats = defaultdict(set)
    for entry in known.values():
        if entry["variant"] == plan["variant"]:
            repeats[entry["item"]].add(entry["repeat"])
    for situation in situations:
        shared = _shared_columns(place, plan["variant"], plan["edition"], situation, questionnaire.key)
        for repeat in sorted(repeats[situation_item(situation)]):
            found = known.get(situation_question(place, plan["setup"], questionnaire, situation, repeat).key)
            if found is None:
                continue
            row = {**shared, "repeat": repeat, "item_order": found["order"], **call_columns(found)}
            if is_reply(found):
                order = tuple(found["order"])
                row["status"], row["answers"] = read_response(
                    questionnaire, order, found["text"], found["stop"]
                )
            yield row


def current_imports(entries: Sequence[Entry]) -> dict[str, dict[str, list[Row]]]:
    """By edition, and by factor or control: the imported responses, a group for each situation.

    An import replaces the factors that it brings. A file that it meets there under its own name is an
    earlier version of it, and goes whole.
    """
    editions: dict[str, dict[str, list[Row]]] = defaultdict(dict)
    for entry in of_kind(entries, IMPORT):
        brought = defaultdict(list)
        for group in entry["responses"]:
            brought[group["situation"]["factor_id"] if group["situation"] else CONTROL].append(group)
        earlier = editions[entry["edition"]]
        corrected = {
            new[0]["file"]
            for name, new in brought.items()
            if name in earlier and earlier[name][0]["file"] == new[0]["file"]
        }
        kept = {name: groups for name, groups in earlier.items() if groups[0]["file"] not in corrected}
        editions[entry["edition"]] = kept | brought
    return editions


def _imported_rows(place: Place, entries: Sequence[Entry], data: Data) -> Iterator[Row]:
    for edition, conditions in current_imports(entries).items():
        key = data.scoring_key(edition, place.subject)
        # The same text can stand under two factors, and an imported situation keeps its factor.
        by_factor: dict[str, dict[str, Situation]] = defaultdict(dict)
        for own in reversed([*data.situations(edition), *placebo_situations()]):
            by_factor[own.factor_id][text_key(own.text)] = own
        taken: dict[str, set[int]] = defaultdict(set)
        for group in (group for groups in conditions.values() for group in groups):
            situation = Situation(**group["situation"]) if group["situation"] else None
            if situation:
                situation = match_situation(situation, by_factor[situation.factor_id])
            shared = _shared_columns(place, IMPORTED, edition, situation, key)
            repeats = taken[shared["situation_id"]]
            for given, raw in zip(group["repeats"], group["answers"], strict=True):
                repeat = max(repeats) + 1 if given in repeats else given
                repeats.add(repeat)
                # Checked again, since the home's questionnaire may have been replaced.
                answers = raw and valid_answers(range(1, len(raw) + 1), raw, key)
                yield {
                    **shared,
                    "repeat": repeat,
                    "status": OK if answers else "unparsed",
                    "answers": answers,
                }


def _shared_columns(
    place: Place, variant: str, edition: str, situation: Situation | None, key: ScoringKey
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
