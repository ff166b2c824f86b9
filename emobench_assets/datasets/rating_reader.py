"""Reads a rating from a reply, and never one of the numbers with which the reply describes the scale.

Every pattern is bounded, so the time is linear.
"""

import re
from collections.abc import Iterator

from emobench_assets.datasets.plain_text import FINAL, fold, tidy, without_echoes

_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_N = r"(?<![\w.])-?(?:\d{1,9}(?:\.\d{1,20})?|\.\d{1,20})(?!\w|\.\d)"
_NUMBER = re.compile(_N)
# "One" is a number in "a one" and "one out of five", and none in "a hard one" or "the one who".
_WORD = "|".join(_WORDS)
_IN_WORDS = re.compile(
    rf"(\A|(?:\b(?:an?|is|say|of|to)|[:,]) )({_WORD})(?= ?(?:[.,!\n]|\Z|on a\b|and a half))"
    rf"|()\b({_WORD})(?= (?:out of|to (?:{_WORD}|\d)|stars?\b|point\b))"
)
_FRACTIONS = re.compile(r"(?<![\d,(\[])(\d{1,3})(?:,(\d{1,2})(?![\d,])| and a half| 1/2| point five)")
_GLOSS = r"(?: ?\([^()\d]{1,60}\))?"
_RANGE = re.compile(rf"({_N}){_GLOSS}(?: ?- ?| (?:to|and|or|through) |\.\.+ ?)\+?({_N})")
_PAIR = re.compile(rf"[\[(]({_N}), ?\+?({_N})[\])]")
_OUT_OF = re.compile(
    rf"(?: ?/ ?|(?: (?:stars? |points? )?out|(?<=\d)) of (?:a (?:possible |maximum of )?)?)({_N})"
)
_POINTS = re.compile(rf"({_N})[ -]point (?:\w+ )?scale")
_EXPLAINS = r"(?:=|(?:is|being|means|meaning|represent\w*|indicat\w*|denot\w*|as|for|would)\b)"
_ANCHOR = re.compile(rf"({_N}) ?{_EXPLAINS}")
_OPENS_ANCHORS = re.compile(rf"\b(?:where|with|if) (?:an? )?{_N} ?{_EXPLAINS}")
_NUMBERED = re.compile(r"(?m)^\d{1,2}[.)] (?=\D)")
_NAMED = re.compile(
    r"""\b(?:rating|score|answer|valence|arousal|dominance)["']?(?: ?[:=]| is| of| would be)["'\s]{0,3}(?:an? )?\+?\Z"""
)
# What may lead to a rating. Any other word makes the number something else: "chapter 3", "GPT-4", "less than 2".
_LEADS = re.compile(
    r"(?:\A|[^\w\s'-]|\n|_|(?:\A|\s)-|\b(?:an?|is|it's|be|so|say|it|this|text|sentence|clip|with|like|about|around"
    r"|as|at|of|rating|rated?|score|assign|give|maybe|perhaps|probably))[ ']{0,2}\Z"
)
_DENIED = re.compile(
    r"(?:\bnot|n't|\bnever|\bcannot|\bthan|\b(?:short|instead) of)(?: (?!but\b|so\b)[a-z]{1,12}){0,5} \Z"
)
_AN_END = re.compile(r"\b(?:highest|lowest|maximum|minimum|midpoint)(?: \w{1,12}){0,2} (?:is|of) \Z")
_MINUS = re.compile(r"(?:\N{MINUS SIGN}|\b(?i:minus|negative)\b) ?(?=\d)")
_LEAD_LENGTH = 80
_OPENS = re.compile(rf"\W{{0,3}}?({_N}) ?(?:[\n(:]|[.,]?\Z|[.,] \D|- \D)")
_COUNTS_SOMETHING = re.compile(
    r" ?%|[: ]\d| (?!(?:because|since|as|for|on|in|is|seems?|would|feels|fits|and|but|which|due|given|stars?|points?"
    r"|\w+ing|here|overall|rather|instead)\b)[a-z]"
)
_UNSURE = "<range>"


def read_rating(reply: str, low: float, high: float, prompt: str = "") -> float | None:
    """None if the reply gives no rating, several, or one on another scale."""
    text = tidy(_MINUS.sub("-", reply) if low < 0 else reply.replace("\N{MINUS SIGN}", "-"))
    if low < 0 and re.match(r"- \d", text):
        return None  # A bullet, or a minus.
    if prompt:
        text = without_echoes(text, fold(prompt), lambda part: bool(_NUMBER.search(part)))
    text = _IN_WORDS.sub(lambda found: f"{found[1] or ''}{_WORDS.index(found[2] or found[4])}", text)
    text = _FRACTIONS.sub(lambda found: f"{found[1]}.{found[2] or 5}", text)
    if len(_NUMBERED.findall(text)) > 1 or (text.startswith(("1. ", "1) ")) and _NUMBER.search(text, 2)):
        text = _NUMBERED.sub("", text)
    text = _without_scale(FINAL.split(text)[-1], low, high)
    opening = _OPENS.match(text)
    stated = list(_stated(text))
    named = [number for lead, number in stated if _NAMED.search(lead)]
    given = (
        [opening[1]] if opening else named or ([] if _UNSURE in text else [number for _, number in stated])
    )
    values = set(map(float, given))
    return value if len(values) == 1 and low <= (value := values.pop()) <= high else None


def _stated(text: str) -> Iterator[tuple[str, str]]:
    """The numbers that stand where a rating would, each after the words that lead to it."""
    for found in _NUMBER.finditer(text):
        lead = text[max(found.start() - _LEAD_LENGTH, 0) : found.start()]
        is_other = _COUNTS_SOMETHING.match(text, found.end()) or _DENIED.search(lead) or _AN_END.search(lead)
        if not is_other and _LEADS.search(lead):
            yield lead, found[0]


def _without_scale(text: str, low: float, high: float) -> str:
    """With a mark for any other range, such as "3 or 4". Empty if the reply rates on another scale."""
    if any(float(end) != high for end in _OUT_OF.findall(_RANGE.sub(" ", text))[:1]):
        return ""
    if any(float(points) not in (high, high - low + 1) for points in _POINTS.findall(text)):
        return ""
    ranges = [found for pattern in (_RANGE, _PAIR) for found in pattern.finditer(text)]
    for found in ranges:
        is_scale = re.search(r"scale\W{1,2}(?:\w+ )?\Z", text[max(found.start() - 20, 0) : found.start()])
        if (is_scale or text.startswith(" scale", found.end())) and _ends(found) != (low, high):
            return ""
    for pattern in (_RANGE, _PAIR):
        text = pattern.sub(lambda found: "_" if _ends(found) == (low, high) else _UNSURE, text)
    text = _OUT_OF.sub("", _POINTS.sub("scale", text))

    def blank(found: re.Match[str]) -> str:
        return "_" if float(found[1]) in (low, (low + high) / 2, high) else found[0]

    anchors = {float(number) for number in _ANCHOR.findall(text)}
    if {low, high} <= anchors or _OPENS_ANCHORS.search(text):
        text = _ANCHOR.sub(blank, text)
    # As in "1 (sad) ... 5 (happy)", or a line for each end.
    glossed = re.compile(rf"({_N})(?= ?[(:] ?[a-z]| - [a-z])")
    if {low, high} <= set(map(float, glossed.findall(text))):
        text = glossed.sub(blank, text)
    return text


def _ends(found: re.Match[str]) -> tuple[float, float]:
    return float(found[1]), float(found[2])
