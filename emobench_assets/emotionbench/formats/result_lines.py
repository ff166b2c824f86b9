"""The 2026 result file: a record for each situation, with a list of its responses."""

import logging
from collections.abc import Sequence
from typing import Any

from emobench_assets.emotionbench.keys import ScoringKey
from emobench_assets.emotionbench.responses import Response, by_situation, valid_answers, whole_number
from emobench_assets.emotionbench.situations import CONTROL, Situation, situation_from_record
from emobench_assets.files.records import Record, require_field
from emobench_assets.files.text import quoted

log = logging.getLogger(__name__)

FIELDS = ("situation_id", "emotion", "factor", "text", "questionnaire", "responses")


def read_line(record: Record, key: ScoringKey) -> list[Response]:
    listed = _listed(record)
    repeats = record.nested("repeats")
    if (
        repeats is None
        or len(repeats) != len(listed)
        or not all(type(r) is int and 0 <= r < 1e9 for r in repeats)
    ):
        repeats = range(len(listed))
    situation = _situation(record)
    return [
        Response(situation, repeat, valid_answers(list(map(whole_number, given)), given.values(), key))
        for repeat, given in zip(repeats, listed, strict=True)
    ]


def check_lines(records: Sequence[Record], name: str, key: ScoringKey) -> None:
    """Refuse the answers to another questionnaire, and warn of a situation that is there twice."""
    sizes = [(record, len(given)) for record in records for given in _listed(record) if given]
    if sizes and all(size != key.size for _, size in sizes):
        record, size = sizes[0]
        raise record.error(
            f"a response has {size} items, and none has the {key.size} of {name}."
            " Check the questionnaire's name."
        )
    seen = set()
    for record in records:
        if (situation := _situation(record)) in seen:
            id_ = quoted(situation.situation_id if situation else CONTROL)
            log.warning("%s: %s is here again. Its responses count as further repeats.", record.place, id_)
        seen.add(situation)


def result_lines(responses: Sequence[Response], name: str) -> list[dict[str, Any]]:
    """A record for each situation, with the authors' fields. Others are added only where something would be lost."""
    lines = []
    for situation, group in by_situation(responses).items():
        line: dict[str, Any] = {"situation_id": CONTROL}
        if situation:
            line = {
                field: getattr(situation, field) for field in ("situation_id", "emotion", "factor", "text")
            }
            if situation.situation_id.rpartition("/")[0] != situation.factor_id.lower():
                line["factor_id"] = situation.factor_id
        line["questionnaire"] = name
        line["responses"] = [{str(n): a for n, a in enumerate(each.answers or (), 1)} for each in group]
        repeats = [response.repeat for response in group]
        lines.append(line if repeats == list(range(len(group))) else {**line, "repeats": repeats})
    return lines


def score_fields(responses: Sequence[Response], key: ScoringKey) -> dict[str, Any]:
    """Each category's mean over the valid responses, or None if there is none."""
    from emobench_assets.emotionbench.scoring import category_scores

    valid = [response.answers for response in responses if response.answers is not None]
    scores = category_scores(key, valid)
    return {
        "scores": {name: round(float(each.mean()), 2) if valid else None for name, each in scores.items()},
        "valid_responses": len(valid),
        "invalid_responses": len(responses) - len(valid),
    }


def _listed(record: Record) -> list[dict[Any, Any]]:
    """Each response as a map from item to answer, which is empty for a blank one."""
    responses = record.nested("responses")
    if responses is None and "scores" in record.fields:
        raise record.error(
            'it has "scores" but no "responses", which emotionbench_eval.py drops.'
            " Give the file that was scored."
        )
    require_field([record], "responses")
    if isinstance(responses, dict):
        raise record.error('"responses" is an object. Give a list, with one object for each response.')
    numbered = (dict(enumerate(each, 1)) if isinstance(each, list) else each for each in responses or ())
    return [each if isinstance(each, dict) else {} for each in numbered]


def _situation(record: Record) -> Situation | None:
    id_ = record.text("situation_id", "id").strip()
    if id_.lower() == CONTROL:
        return None
    return situation_from_record(record, record.optional_text("text") or "")
