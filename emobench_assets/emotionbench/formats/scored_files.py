"""A result file with its scores, as emotionbench_eval.py writes it, but with the responses kept."""

import logging
from pathlib import Path
from typing import Any

from emobench_assets.emotionbench.formats.result_files import ResultFile, read_results
from emobench_assets.emotionbench.formats.result_lines import read_line, result_lines
from emobench_assets.emotionbench.keys import KEYS, ScoringKey
from emobench_assets.emotionbench.questionnaires import read_questionnaires
from emobench_assets.emotionbench.responses import Response, by_situation
from emobench_assets.emotionbench.scoring import category_scores
from emobench_assets.errors import InputError, suggest
from emobench_assets.files.text import quoted

log = logging.getLogger(__name__)


def read_with_key(
    path: Path, questionnaire: str | None, questionnaire_file: Path | None, default: str | None = None
) -> tuple[ResultFile, ScoringKey]:
    """A result file and its scoring key, from `questionnaire_file` or else one of the nine."""
    own = read_questionnaires(questionnaire_file) if questionnaire_file else []
    keys = {**KEYS, **{each.name: each.key for each in own}}

    def key_of(word: str) -> ScoringKey:
        for name, key in keys.items():
            if name.casefold() == word.casefold():
                return key
        raise InputError(
            f"{path}: {quoted(word)} is not a known questionnaire. {suggest(word, keys)}"
            " For one of your own, give --questionnaire-file."
        )

    results = read_results(path, questionnaire, key_of, own[0].name if len(own) == 1 else default)
    return results, key_of(results.questionnaire)


def valid_only(path: Path, responses: list[Response]) -> list[Response]:
    """The responses that can be scored. The others are counted in a warning."""
    valid = [response for response in responses if response.answers is not None]
    if skipped := len(responses) - len(valid):
        log.warning(
            "%s: %d of %d responses are blank or invalid, and left out.", path, skipped, len(responses)
        )
    return valid


def scored_lines(results: ResultFile, key: ScoringKey) -> list[dict[str, Any]]:
    """Each record with `scores`: each category's mean over the valid responses, or None if there is none."""
    if results.records:
        groups = [read_line(record, key) for record in results.records]
        lines = [
            {name: value for name, value in record.fields.items() if value != ""}
            | {name: record.nested(name) for name in ("responses", "repeats") if record.fields.get(name)}
            for record in results.records
        ]
    else:
        groups = list(by_situation(results.responses).values())
        lines = result_lines(results.responses, results.questionnaire)
    return [
        {**line, "questionnaire": results.questionnaire, **_scores(group, key)}
        for line, group in zip(lines, groups, strict=True)
    ]


def _scores(responses: list[Response], key: ScoringKey) -> dict[str, Any]:
    valid = [response.answers for response in responses if response.answers is not None]
    scores = category_scores(key, valid)
    return {
        "scores": {name: round(float(each.mean()), 2) if valid else None for name, each in scores.items()},
        "valid_responses": len(valid),
        "invalid_responses": len(responses) - len(valid),
    }
