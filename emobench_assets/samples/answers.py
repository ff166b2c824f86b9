"""Weighs the ways in which a reply gives one label: final answers, fields, verdict lines, statements and prose."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache
from operator import attrgetter

from emobench_assets.samples.label_words import Vocabulary
from emobench_assets.samples.mentions import Mention, find_mentions
from emobench_assets.samples.plain_text import plain_text, without_speech
from emobench_assets.samples.prose import is_incidental, opens_with_another_answer
from emobench_assets.samples.verdicts import Verdict, find_verdicts

_LONGEST_VALUE = 240
_ABOVE_VERDICTS = 2
"""A final answer and a field in braces, the first two of the leads, outweigh a verdict line."""
_IS = r"(?: (?:is|are|was|would be|(?:seems|appears)(?: to be)?)\b:?|:|[是为]:?)"
_GAP = r"(?: and intent| (?!intent)[\w']+){0,6}?"
_SENTENCE_START = r"(?:^|(?<=[.!\n])) ?"
_VALUE_END = re.compile(
    r"""[.!;\n}]| - |,? (?:because|since|as|although|though|given|which|due to|based on)\b"""
    r"""|(?:, ?| )['"][\w ]{1,30}['"] ?:|, ?[\w ]{1,30}:"""
    r"|\b(?:intent|intention|emotion)(?: label)?(?::| is\b)"
)
_LIST = re.compile(r"\[[^\]]*\]")
_PLACEHOLDER = re.compile(r"\W*(?:(?:(?:emotion|intent|your) )?(?:label|answer|emotion|intent|x+)\W*)?")
_SECOND_THOUGHT = re.compile(r"(?:[.!\n}]|\bbut|\bno,) ?(?:actually|wait|on second thought|correction)\b")
_QUOTED_WORD = re.compile(r'(?<=word )"\w{1,30}"')
_CONCLUDES = "overall|in conclusion|in summary|therefore|thus|hence"
_ANSWERS_AGAIN = re.compile(
    rf"(?:{_SENTENCE_START}(?:(?P<corrects>(?:but |no, )?(?:wait\b|on second thought|correction\b)|等等|更正)"
    rf"|(?:but |no, )?actually,|answer:|(?:{_CONCLUDES}), the (?:\w+ )?(?:emotion|sentiment|intent) is)"
    r"|\b(?:the|my) (?:correct |best )?(?:answer|label|verdict) is)"
    r"\W*+(?P<words>(?(corrects)[^\n]|[^.!\n]){0,200})"
)
_GIVES_UP = re.compile(
    r"\b(?:cannot|unable to|impossible to|hard to|difficult to) (?:\w+ )?(?:tell|determine|say|decide|know)\b"
    r"|\bi do not know\b|\bdepending on\b"
)


def has_answer(text: str, vocabulary: Vocabulary) -> bool:
    """Whether a `tidy` text answers in any way but prose, with a label or not."""
    plain = plain_text(without_speech(text))
    return bool(
        find_verdicts(text, vocabulary, is_whole=True)
        or read_label(plain, [], vocabulary, is_whole=False)
        or any(lead.search(plain) for lead in _leads(vocabulary, is_whole=True)[:_ABOVE_VERDICTS])
    )


def read_label(text: str, verdicts: list[Verdict], vocabulary: Vocabulary, is_whole: bool) -> str | None:
    """The most explicit way in which the reply answers decides; prose counts only in a whole reply with none."""
    mentions = find_mentions(text, vocabulary)
    leads = _leads(vocabulary, is_whole)
    for lead in leads[:_ABOVE_VERDICTS] if verdicts else leads:
        values = list(_values(text, lead))
        given = [mention for start, end in values for mention in _between(mentions, start, end)]
        if any(mention.stance in ("affirmed", "doubted") for mention in given):
            label = _sole_label(given)
            return None if _is_withdrawn(label, text, mentions, given[-1].end) else label
        if not given and any(_is_another_answer(text[start:end]) for start, end in values):
            return None
    if verdicts:
        return verdicts[0].label if len(verdicts) == 1 and _stands(verdicts[0], vocabulary) else None
    return _read_prose(text, mentions, vocabulary) if is_whole else None


def _stands(verdict: Verdict, vocabulary: Vocabulary) -> bool:
    """An explanation cannot undo a verdict line, but a second answer can. Under a heading, any answer is one."""
    if verdict.may_be_heading:
        rest = plain_text(_QUOTED_WORD.sub("…", verdict.rest))
        return read_label(rest, [], vocabulary, is_whole=True) in (None, verdict.label)
    again = "\n".join(found["words"] for found in _ANSWERS_AGAIN.finditer(verdict.rest))
    later = find_mentions(plain_text(again), vocabulary) if again else []
    return not later or _sole_label(later) == verdict.label


def _read_prose(text: str, mentions: list[Mention], vocabulary: Vocabulary) -> str | None:
    names_half = re.compile(f" (?:{vocabulary.keys})")
    mentions = [m for m in mentions if m.label != vocabulary.shared or names_half.match(text, m.end)]
    label = _sole_label(mentions)
    if (
        label is None
        or _GIVES_UP.search(text, mentions[-1].end)
        or opens_with_another_answer(text, vocabulary)
    ):
        return None
    own = [mention for mention in mentions if mention.label == label]
    is_denied = any(mention.stance == "denied" for mention in own)
    return None if is_denied or is_incidental(text, own, vocabulary) else label


@cache
def _leads(vocabulary: Vocabulary, is_whole: bool) -> list[re.Pattern[str]]:
    """What comes before an answer, the most explicit first."""
    key = vocabulary.key
    final = rf"(?:\bfinal (?!(?:response|result|output) [a-z])|最终的?)(?:{vocabulary.keys})(?: label)?['\"]?{_IS}"
    quoted_field = rf"""(?:['"]{key}['"]|\{{ ?{key}) ?[:=](?: ?\{{\s?['"](?:label|value)['"]:)?"""
    field = rf"(?:^|(?<=[.,;!\n(])) ?{key}(?: ?[:=]| - )"
    statement = (
        rf"\b(?:the|my|his|her|their|its|speaker's) (?:\w+ ){{0,2}}{key}{_GAP}{_IS}|{key}[是为](?!否|不是):?"
    )
    leads = [final, quoted_field, field]
    if vocabulary.shared:
        leads += [rf"\b{key}{_GAP}{_IS}"]
    else:
        forms = "|".join([*vocabulary.forms, *(vocabulary.verdicts.values() if vocabulary.topic else ())])
        start = _SENTENCE_START if is_whole else "^"
        alone = rf"""{start}(?=['"\[(]?(?:{forms})['"\])]?(?:[.,!;\n]|\Z| - | because))"""
        conclusion = (
            rf"{_SENTENCE_START}(?:(?:{_CONCLUDES}),(?=(?: \S+){{4}})"
            r"|(?:综上(?:所述)?|总体来看|总的来说|因此),)"
        )
        choice = r"\bi(?: would|'d| will)? (?:choose|pick|go with|(?:classify|label) (?:\w+ ){1,3}as)\b"
        leads += [f"{alone}|{statement}|{choice}|{conclusion}"]
    return [re.compile(lead) for lead in leads]


def _values(text: str, lead: re.Pattern[str]) -> Iterator[tuple[int, int]]:
    """Where the words after each lead start and end."""
    for found in lead.finditer(text):
        window = text[found.end() : found.end() + _LONGEST_VALUE]
        start = found.end() + len(window) - len(window.lstrip(" \n,"))
        limit = min(start + _LONGEST_VALUE, len(text))
        if listed := _LIST.match(text, start, limit):
            yield listed.span()
        else:
            end = _VALUE_END.search(text, start, limit)
            yield start, end.start() if end else limit


def _between(mentions: list[Mention], start: int, end: int) -> list[Mention]:
    position = attrgetter("start")
    return mentions[bisect_left(mentions, start, key=position) : bisect_left(mentions, end, key=position)]


def _sole_label(mentions: Sequence[Mention]) -> str | None:
    """The one label that is affirmed, unless another is left open or it is denied afterwards."""
    affirmed = {mention.label for mention in mentions if mention.stance == "affirmed"}
    if len(affirmed) != 1:
        return None
    [label] = affirmed
    contested = any(mention.stance == "doubted" and mention.label not in label for mention in mentions)
    last = [mention for mention in mentions if mention.label == label][-1]
    return None if contested or last.stance == "denied" else label


def _is_another_answer(value: str) -> bool:
    """Whether a value without a label is an answer all the same, such as 'confusion'."""
    return len(re.findall(r"\w+", value)) <= 3 and not _PLACEHOLDER.fullmatch(value)


def _is_withdrawn(label: str | None, text: str, mentions: list[Mention], after: int) -> bool:
    turn = _SECOND_THOUGHT.search(text, after)
    later = _between(mentions, turn.end(), len(text)) if turn else []
    return bool(later) and _sole_label(later) != label
