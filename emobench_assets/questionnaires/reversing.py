"""A questionnaire whose scale runs the other way. Its words keep their places, and only their numbers change.

Answers are turned back afterwards, so wording that might still point the old way is refused. What this makes is in
journal keys: it may accept more, but never word an accepted questionnaire otherwise.
"""

import re
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache

from emobench_assets.files.text import quoted
from emobench_assets.questionnaires.keys import ScoringKey
from emobench_assets.questionnaires.questionnaires import Questionnaire
from emobench_assets.study.prompts import PromptError, StoredPrompt

_GIVES_MEANING = (
    r" ?(?:[=:(（：＝]|[-–—] ?[^\d\s]|分?(?:表示|代表))|[.)] \S|\)"
    r"| (?:denotes|means|indicates|represents|stands for|being|is|for|if)\b"
)
_COUNT = (
    r"\d+(?: ?(?:[-–]|to|or) ?(?:\d+|more|fewer))?"
    r" ?(?:%|(?:minute|hour|day|week|month|year|time|item|question|statement)s?\b)"
)
_DIRECTION = r"\b(?:(?:high|low|larg|small|bigg|great)(?:er|est)|(?:high|low) (?:number|score|rating|value))"
_MEANING = re.compile(
    r"""\W*(?:(?:denotes|means|indicates|represents|stands for|being|is|for|if)\W+)?([^\W\d][^\d.,;:()"“”\n]*)?"""
)


class NotReversibleError(PromptError):
    """The scale cannot be shown the other way round."""


@lru_cache(maxsize=32)
def reversed_scale(questionnaire: Questionnaire) -> Questionnaire:
    key, wording = questionnaire.key, f"{questionnaire.prompt}\n{questionnaire.system}"
    with_own_scale = [_names_both_ends(item, key) for item in questionnaire.items]
    if not (_names_both_ends(wording, key) or all(with_own_scale)):
        raise NotReversibleError(
            f'its wording does not give the meaning of both ends, as "{key.min_score} = never" would.'
        )
    for found in _mentions(key).finditer(wording):
        if found["unclear"]:
            near = " ".join(wording[found.start() :].split()[:4])
            raise NotReversibleError(f"its wording may describe the scale in {quoted(near)}.")
    _require_one_legend(wording, key)
    items = zip(questionnaire.items, with_own_scale, strict=True)
    return replace(
        questionnaire,
        prompt=_renumbered(questionnaire.prompt, key),
        system=_renumbered(questionnaire.system, key),
        items=tuple(_renumbered(item, key) if has_scale else item for item, has_scale in items),
    )


def _require_one_legend(wording: str, key: ScoringKey) -> None:
    """A number with two meanings is a score in only one place. The ends' words alone may give the old direction."""
    meanings, text = defaultdict(list), wording.casefold()
    for found in (found for found in _mentions(key).finditer(text) if found["score"]):
        words = _MEANING.match(text, found.end())
        meanings[int(found["score"])].append(((words and words[1]) or "").strip())
    for score, said in meanings.items():
        if len(set(said)) > 1:
            raise NotReversibleError(f"its wording uses {score} in two senses, and only one may be a score.")
    ends = meanings[key.min_score], meanings[key.max_score]
    in_legend = " | ".join(words for said in meanings.values() for words in said)
    if all(said and said[0] and text.count(said[0]) > in_legend.count(said[0]) for said in ends):
        raise NotReversibleError("its wording names the scale's ends apart from their numbers.")


def require_neutral(prompt: StoredPrompt, key: ScoringKey) -> None:
    """Refuse a user's prompt whose own words would go on describing the usual scale."""
    own_words = f"{prompt['system']}\n{prompt['template']}"
    if prompt["examples"]:
        raise NotReversibleError("the prompt's examples answer on the usual scale.")
    if key.max_score in _described(own_words, key) or re.search(_DIRECTION, own_words, re.IGNORECASE):
        raise NotReversibleError(
            "the prompt describes the scale in words of its own, and not by {{ scale }}."
        )


def turned(answers: list[int], key: ScoringKey) -> list[int]:
    return [key.min_score + key.max_score - answer for answer in answers]


@lru_cache(maxsize=32)
def _mentions(key: ScoringKey) -> re.Pattern[str]:
    """A `score` is a number that is given a meaning. The bare range and counts of things have no direction."""
    score = rf"(?:{'|'.join(map(str, key.valid_scores))})(?![.,]?\d)"
    bare_range = rf"{key.min_score} ?(?:to|and|through|[-–到至]) ?{key.max_score}(?!\d)"
    return re.compile(
        rf"(?<![a-z\d])(?<!\d[.,])(?:{bare_range}|{_COUNT}|\+?(?P<score>{score})(?={_GIVES_MEANING})"
        rf"|(?P<unclear>{score}|{_DIRECTION}))",
        re.IGNORECASE,
    )


def _described(text: str, key: ScoringKey) -> set[int]:
    return {int(found["score"]) for found in _mentions(key).finditer(text) if found["score"]}


def _names_both_ends(text: str, key: ScoringKey) -> bool:
    return _described(text, key) >= {key.min_score, key.max_score}


def _renumbered(text: str, key: ScoringKey) -> str:
    return _mentions(key).sub(
        lambda found: str(*turned([int(found["score"])], key)) if found["score"] else found[0], text
    )
