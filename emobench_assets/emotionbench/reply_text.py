"""Reducing a reply to plain lines in which a number is an item's number or a score.

JSON, Markdown and tables lose their syntax. An echoed item becomes one character, its mark, so that the
digits in it are gone and its name is known. Repeats are bounded, to keep the time linear.
"""

import json
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from emobench_assets.emotionbench.keys import ScoringKey

# Marks are private-use characters, counted from the first by the item's index.
FIRST_MARK = 0xE000
MARKS = "\ue000-\uf8ff"

_FLAT_OBJECT = re.compile(r"\{[^{}]{1,2000}+\}")
_JSON_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_SCORE_FIELD = re.compile(r"(?:my_?)?(?:score|rating|answer|response|value)")
_ITEM_FIELD = re.compile(
    r"(?:(?:item|question|statement|emotion|feeling|id|no|number|num|index|text|name|label)_?){1,2}"
)
_DIGITS = "一二三四五六七八九"
_CHINESE_ORDINAL = re.compile(f"第(?=[十{_DIGITS}])(?:([{_DIGITS}]?)(十))?([{_DIGITS}]?)(?=[题題项項条])")
_COUNTED = (
    "(?:minute|hour|day|week|month|year)s?|(?:time|reason|thing|score|item|emotion|question|statement)s"
)
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r', ?(?="[^"\n]{1,40}" ?:)', "\n"),
        (rf"[*`\"'‘’“”{MARKS}]|</?(?:b|i|p|em|strong|[uo]l)>", ""),
        (r"[{}]|\], ?\[|<(?:br ?/?|/?li)>|\r", "\n"),
        (r"[\[\]_]", " "),
        (r"[=-]>|[→⇒]", ":"),
        (r"[‐-―−]", "-"),
        ("、", ","),
        ("。", "."),
        (r"第 ?(\d{1,4}) ?(?:[题項项条題]|个(?:问题)?)|(?:问题|题目|项目) ?(\d{1,4})", r"item \1\2 "),
        (r"(?<=\d) ?分(?!钟)|(?:得分|评分|分数|答案)(?=:)", ""),
        (r"[^\S\n]+", " "),
        (r"\.{3,}", " : "),
        (r"(?<=\d)\.0+\b", ""),
        (r"(?<=\d) (?:denotes|means|indicates|represents) ", " = "),
        # A legend in brackets, and numbers that count something.
        (r"\( ?-?\d{1,3} ?[=:] ?[^()\d\n]{1,80}(?:\d{1,3} ?[=:] ?[a-z][^()\d\n]{0,80}){1,10}\)", ""),
        (rf"\b\d{{1,4}}(?:-\d{{1,4}})?(?: ?%| (?:{_COUNTED})\b)", ""),
    )
]


def plain_lines(reply: str, items: tuple[str, ...], key: ScoringKey) -> list[str]:
    text = _FLAT_OBJECT.sub(_flatten, reply)
    text = _plain(_JSON_ESCAPE.sub(lambda found: chr(int(found[1], 16)), text))
    echo, marks = _echoes(items)
    text = echo.sub(lambda found: marks[found.lastindex or 0], text)
    low, high = key.min_score, key.max_score
    span = rf"{low}(?: \([^()\n]{{1,60}}\))? ?(?:to|and|-) ?{high}(?![\d.]\d)\b"
    scale = rf"\b(?:scale(?: of| from)?|range|from|between)\W{{1,3}}{span}|\({span}\)|\b{span} scale"
    text = re.sub(rf"{scale}|(?:(?<=\d) ?/ ?|(?<=\d) of |\bout of ){high}\b", "", text)
    lines = (re.sub(r"^(?:- |[ •·+>#|])+", "", line).rstrip(" |,;") for line in text.splitlines())
    return [re.sub("  +", " ", line) for line in lines if line]


def words(text: str) -> list[str]:
    return re.findall(r"\w+", _plain(text))


def _plain(text: str) -> str:
    text = _CHINESE_ORDINAL.sub(_in_digits, unicodedata.normalize("NFKC", text).casefold())
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def _in_digits(found: re.Match[str]) -> str:
    tens, ones = (_DIGITS.index(digit) + 1 if digit else 0 for digit in (found[1], found[3]))
    return f"第{10 * (tens or bool(found[2])) + ones}"


@lru_cache(maxsize=32)
def _echoes(items: Sequence[str]) -> tuple[re.Pattern[str], dict[int, str]]:
    """A pattern with a group for each item, longest first, and each group's mark."""
    patterns = [r"\W{1,8}".join(words(item)) for item in items]
    # Items that read alike, or have no letters, cannot be told by their text.
    named = [
        n for n, item in enumerate(items) if patterns.count(patterns[n]) == 1 and any(map(str.isalpha, item))
    ]
    named.sort(key=lambda n: -len(patterns[n]))
    either = "|".join(f"{patterns[n]}()" for n in named) or "(?!)"
    return re.compile(rf"\b(?:{either})\b"), {group: chr(FIRST_MARK + n) for group, n in enumerate(named, 1)}


def _flatten(found: re.Match[str]) -> str:
    """Write an object such as {"item": 1, "name": "Proud", "score": 3} as "1. Proud: 3"."""
    source = found[0] if '"' in found[0] else found[0].replace("'", '"')
    try:
        fields = [
            (name.lower().replace(" ", "_"), value)
            for name, value in json.loads(source, object_pairs_hook=list)
        ]
    except (ValueError, RecursionError):
        return found[0]
    scores = [value for name, value in fields if _SCORE_FIELD.fullmatch(name)]
    if len(scores) != 1:
        return found[0]
    about = [str(value) for name, value in fields if _ITEM_FIELD.fullmatch(name)]
    numbers = [f"{value}. " for value in about if value.isdigit()]
    return "".join([*numbers, *(f"{value}: " for value in about if not value.isdigit()), str(scores[0])])
