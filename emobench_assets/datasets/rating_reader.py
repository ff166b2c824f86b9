"""Reads a rating from a reply, and never one of the numbers with which the reply describes the scale.

Every pattern is bounded, so the time is linear.
"""

import re

from emobench_assets.datasets.plain_text import fold, tidy, without_echoes

_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_N = r"(?<![\w.])-?(?:\d{1,9}(?:\.\d{1,20})?|\.\d{1,20})(?!\w|\.\d)"
_NUMBER = re.compile(_N)
# "One" is a number in "a one out of five", and none in "the one who".
_IN_WORDS = re.compile(rf"\b({'|'.join(_WORDS)})\b(?= ?(?:[.,!\n]|\Z|out of|to\b|stars?\b|on a\b|point\b))")
_GLOSS = r"(?: ?\([^()\d]{1,60}\))?"
_RANGE = re.compile(rf"({_N}){_GLOSS}(?: ?- ?| (?:to|and|or|through) |\.\.+ ?)\+?({_N})")
_PAIR = re.compile(rf"[\[(]({_N}), ?\+?({_N})[\])]")
_OUT_OF = re.compile(rf"(?: ?/ ?| (?:stars? |points? )?(?:out of|of) (?:a (?:possible|maximum of) )?)({_N})")
_POINTS = re.compile(rf"({_N})[ -]point (?:\w+ )?scale")
_EXPLAINS = r"(?:=|(?:is|being|means|meaning|represent\w*|indicat\w*|denot\w*|as|for|would)\b)"
_ANCHOR = re.compile(rf"({_N}) ?{_EXPLAINS}")
_OPENS_ANCHORS = re.compile(rf"\b(?:where|with|if) (?:an? )?{_N} ?{_EXPLAINS}")
_NUMBERED = re.compile(r"(?m)^\d{1,2}[.)] (?=\D)")
_NAMED = re.compile(
    rf"""\b(?:(?:rating|score|answer|valence|arousal|dominance)["']?(?: ?[:=]| is| of| would be)"""
    rf"""|(?:rate|give|giving|score|say|assign)\b[^.:\n\d]{{0,50}}?)["'\s]{{0,3}}(?:an? |about |around )?\+?({_N})"""
)
_FINAL = re.compile(r"\bfinal (?:answer|rating|score)\b")
_OPENS = re.compile(rf"\W{{0,3}}?({_N}) ?(?:[\n(:]|[.,]?\Z|[.,] \D|- \D)")
_COUNTS_SOMETHING = re.compile(
    r" ?%|:\d| (?!(?:because|since|as|for|on|in|is|seems?|would|feels|fits|and|but|which|due|given|stars?|points?"
    r"|\w+ing|here|overall)\b)[a-z]"
)
_UNSURE = "<range>"


def read_rating(reply: str, low: float, high: float, prompt: str = "") -> float | None:
    """None if the reply gives no rating, several, or one on another scale."""
    text = tidy(reply.replace("\N{MINUS SIGN}", "-"))
    if prompt:
        text = without_echoes(text, fold(prompt), lambda part: bool(_NUMBER.search(part)))
    text = _IN_WORDS.sub(lambda found: str(_WORDS.index(found[1])), text)
    if len(_NUMBERED.findall(text)) > 1:
        text = _NUMBERED.sub("", text)
    text = _without_scale(_FINAL.split(text)[-1], low, high)
    opening = _OPENS.match(text)
    free = [found for found in _NUMBER.finditer(text) if not _COUNTS_SOMETHING.match(text, found.end())]
    places = {found.start() for found in free}
    named = [found[1] for found in _NAMED.finditer(text) if found.start(1) in places]
    given = [opening[1]] if opening else named or ([] if _UNSURE in text else [found[0] for found in free])
    values = set(map(float, given))
    return value if len(values) == 1 and low <= (value := values.pop()) <= high else None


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
    anchors = {float(number) for number in _ANCHOR.findall(text)}
    if {low, high} <= anchors or _OPENS_ANCHORS.search(text):
        text = _ANCHOR.sub(
            lambda found: "_" if float(found[1]) in (low, (low + high) / 2, high) else found[0], text
        )
    # As in "1 (sad) ... 5 (happy)", or a line for each end.
    glossed = re.compile(rf"({_N})(?= ?[(:] ?[a-z]| - [a-z])")
    if {low, high} <= set(map(float, glossed.findall(text))):
        text = glossed.sub(lambda found: "_" if float(found[1]) in (low, high) else found[0], text)
    return text


def _ends(found: re.Match[str]) -> tuple[float, float]:
    return float(found[1]), float(found[2])
