"""Finds the lines that hold only a verdict, such as "**Joy**" or "Answer: not sarcastic"."""

import re
from dataclasses import dataclass
from functools import cache

from emobench_assets.samples.label_words import TOPIC_NOUNS, Vocabulary

_LONGEST_LINE = 100
_DECORATION = r"[^\w?:…]"
_SUBJECT = r"(?:it|this|(?:the|this) (?:statement|utterance|remark|sentence|clip|speaker))"
_HEDGE = r"(?:definitely|clearly|probably|(?:most )?likely|mostly|indeed) "
_CONFIDENCE = r"\((?:[\w ]{0,12}confiden\w+[\w :.]{0,12}|\d{2,3}%)"
_ALSO_IN_CLIPS = re.compile("response|回答")
"""An explanation may give a speaker's words under these keys."""
_BULLET = re.compile(r"[-•+] |\d{1,2}[.)] ")
_EXCLAIMED = re.compile(r"""['"].*!['"]""")
_ALTERNATIVE = re.compile(r"or\b|或")
_TOPIC = re.compile(TOPIC_NOUNS)
_YES_OR_NO = re.compile(r"\W*(?:yes|no|yep|nope|是的?|否|不是?|没有|对)\W*")


@dataclass(frozen=True)
class Verdict:
    label: str
    rest: str
    """What the reply says after it."""
    may_be_heading: bool
    """It only names the topic, as "Sarcasm" does."""


def verdict_of(line: str, vocabulary: Vocabulary, may_be_sentence: bool = False) -> str | None:
    """The label of a line that holds nothing else, with or without a key."""
    found = _line(vocabulary).fullmatch(line) if len(line) <= _LONGEST_LINE else None
    return _label(found, vocabulary) if found and (may_be_sentence or not found["subject"]) else None


def find_verdicts(text: str, vocabulary: Vocabulary, is_whole: bool) -> list[Verdict]:
    """The weightiest verdict lines of a `tidy` text, one for each label that they give.

    Those with a key, and bare ones that open or close the reply, outweigh bare ones within it, and those
    outweigh a short sentence at either end. Bare lines that differ within a reply are its headings, as the
    only one may be in a reply that was cut.
    """
    lines = text.split("\n")
    keyed: dict[str, int] = {}
    edges: dict[str, int] = {}
    within: dict[str, int] = {}
    sentences: dict[str, int] = {}
    for number, line in enumerate(lines):
        found = _line(vocabulary).fullmatch(line) if len(line) <= _LONGEST_LINE else None
        if not found or not (label := _label(found, vocabulary)):
            continue
        before, after = lines[number - 1] if number else "", "".join(lines[number + 1 : number + 2])
        is_edge = not before or not after
        if _ALTERNATIVE.match(after):
            return []
        if found["key"] and _ALSO_IN_CLIPS.search(found["key"]):
            sentences[label] = number
        elif found["key"]:
            keyed[label] = number
        elif found["subject"]:
            sentences |= {label: number} if is_edge else {}
        elif _stands_alone(line, before, after, vocabulary) and (is_edge or not _YES_OR_NO.fullmatch(line)):
            (edges if is_edge else within)[label] = number
    if len(edges | within) > 1 and (keyed or within):
        edges = within = sentences = {}
    weightiest = edges | keyed or ((within or sentences) if is_whole else {})
    return [
        Verdict(label, "\n".join(lines[number + 1 :]), bool(_TOPIC.fullmatch(lines[number])))
        for label, number in weightiest.items()
    ]


def _stands_alone(line: str, before: str, after: str, vocabulary: Vocabulary) -> bool:
    """It is no speech, no list's item, and no answer to something else."""
    if _EXCLAIMED.fullmatch(line):
        return False
    if _BULLET.match(line) and (after or _BULLET.match(before)):
        return False
    if before.endswith("?"):
        return not _YES_OR_NO.fullmatch(line)
    if before.endswith(":") and len(before.split()) <= 3:
        return bool(re.fullmatch(rf"\W*{vocabulary.key}:", before))
    return True


@cache
def _line(vocabulary: Vocabulary) -> re.Pattern[str]:
    word = "|".join(vocabulary.verdicts.values())
    subject = rf"(?:(?:so|thus|therefore|overall),? )?(?:{_SUBJECT}|{vocabulary.key})(?: is|'s) |(?={_HEDGE})"
    return re.compile(
        rf"(?:\d{{1,2}}[.)] )?{_DECORATION}*+"
        rf"(?:(?P<key>{vocabulary.key})['\"]? ?[:=]|(?P<subject>(?:{subject})(?:{_HEDGE})??))?"
        rf"{_DECORATION}*+(?P<first>{word})(?:(?:,| -)? ?\(?(?P<second>{word})| {_CONFIDENCE})?{_DECORATION}*+"
    )


def _label(found: re.Match[str], vocabulary: Vocabulary) -> str | None:
    """A verdict may be given twice, as in "No, not sarcastic"."""
    label = vocabulary.label_of(found["first"])
    if found["second"] and vocabulary.label_of(found["second"]) != label:
        return None
    return label if found["key"] or label != vocabulary.shared else None
