"""Reading a questionnaire's answers from a reply. A reply that can be read in two ways is not read.

The reply is first reduced to plain lines, in which every number is an item's number or a score: JSON, Markdown and
tables lose their syntax, and an echoed item becomes one character, its mark, so that its digits are gone and its
name is known. The patterns' repeats are bounded, to keep the time linear.
"""

import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from emobench_assets.llm.base import StopReason
from emobench_assets.llm.status import OK, failure_status, visible_text
from emobench_assets.questionnaires.keys import ScoringKey
from emobench_assets.questionnaires.questionnaires import Questionnaire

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


# A hyphen that touches the word before it is a dash, not a sign.
_SCORE = rf"(?:(?<![\w{MARKS}])-)?\d+"
_ITEM = r"(?:(?P<word>item|question|statement|emotion|answer|number|no\.|q) ?#? ?|[(#])?"
_FILLER = r"(?:(?:my|final|the) )?(?:score|rating|answer|response|choice)"

_MARK = re.compile(f"[{MARKS}]")
_NUMBER = re.compile(_SCORE)
_HUGE_NUMBER = re.compile(r"\d{100}")
# "1.", "1:", "1-", "1 Proud", "Item 1"
_ITEM_NUMBER = re.compile(
    rf"{_ITEM}(?P<number>\d{{1,4}})(?: ?(?P<separator>\.(?!\d)|[:)=|]|-(?!\d)|(?<! )-)"
    rf"|(?=[ ,;(]{{0,3}}[{MARKS}])|(?(word)(?= |$)|(?!)))"
)
# ", 2: " or ", Proud: 4" or " 2. 4", later in a line
_NEXT_ENTRY = re.compile(
    rf"(?:[,;|] ?(?:and )?| and )(?=[a-z #(]{{0,11}}\d{{1,4}} ?(?:[:=)]|[.-] ) ?[\d({MARKS}-]|[{MARKS}]\D{{0,12}}\d)"
    rf"| (?=\d{{1,4}}(?:[:=)]|\. ) ?[\d{MARKS}]|[{MARKS}](?: ?[:=-] ?\d| \d+(?: |$)))"
)
_BEFORE_SCORE = re.compile(
    rf"(?:[:=|(-]|[{MARKS}][.,;)?]?|\b(?:{_FILLER}|say|choose|option|a|as|is|of|at)) ?$"
)
_DENIAL = re.compile(r"\b(?:not|(?:ca|do|is|wo|would|could)nn?o?t) (?:\w+ ){1,3}$")
# The rest of "2.5", "3+", "2nd" or "3 or more"
_NOT_A_SCORE = re.compile(r"[.,]\d|[+a-z]|\W{1,2}(?:or|to)\b")
_CORRECTION = re.compile(
    r"\b(?:actually|correction|should be|instead|revise|i meant|change (?:item|question|\d+))\b"
)
_LEAD = re.compile(rf"[^\d{MARKS}]+(?:[:|]| are| is) ?")
_LONE_SCORE = re.compile(rf"(?:{_FILLER}\b[ :=-]*?)?\(?({_SCORE})\)?(\.?| ?[(-] ?[^\d{MARKS}]+)")
_ROW = re.compile(rf"{_SCORE}(?:(?: ?[,;|] ?| )(?:and )?{_SCORE})++\.?")
# Words that may stand before a score without naming an item
_NEUTRAL_WORDS = re.compile(
    rf"\b(?:{_FILLER}|i|id|would|say|rate|give|choose|option|it|this|a|as|is|of"
    r"|very|slightly|or|not|at|all|little|moderately|quite|bit|extremely)\b"
)
_PROSE = re.compile(rf"(?![{MARKS}] ?[:=|(\d-])[\W_]*+[^\W\d]")
_SCORE_IN_REMARK = re.compile(
    rf"([{MARKS}])(?: (?:{_FILLER}|is|as|at|of|to|a|would|be)\b)*+ ?[(:=]? ?(-?\d{{1,3}})(?![\w-]| \d)"
)


class _AmbiguousError(Exception):
    pass


def read_response(
    questionnaire: Questionnaire, order: Sequence[int], reply: str, stop: StopReason
) -> tuple[str, list[int] | None]:
    """A reply's status, and its answers in the questionnaire's own order. `order` is the order shown."""
    text = visible_text(reply)
    if stop == "length":
        # The last number may be the start of "10", "2.5" or "3-4".
        text = text.rstrip("0123456789.-/ ")
    try:
        shown = None if stop in ("refused", "blocked") else _read_shown(questionnaire, order, text)
    except _AmbiguousError:
        shown = None
    if shown is None or not all(score in questionnaire.key.valid_scores for score in shown):
        return failure_status(reply, stop), None
    return OK, [score for _, score in sorted(zip(order, shown, strict=True))]


def _read_shown(questionnaire: Questionnaire, order: Sequence[int], text: str) -> list[int] | None:
    """The scores in the order shown, or None.

    Where the other lines hold every answer, a sentence counts only if it contradicts them, and then nothing is read.
    """
    lines = plain_lines(text, questionnaire.items, questionnaire.key)
    remarks = dict.fromkeys(filter(_is_sentence, lines))
    shown = _Reading(questionnaire, order).read([line for line in lines if line not in remarks])
    if shown is None:
        return _Reading(questionnaire, order).read(lines) if remarks else None
    given = dict(zip(order, shown, strict=True))
    for remark in remarks:
        corrects = _CORRECTION.search(remark) and re.search(r"(?<![\d-])\d\d?(?![\d-])", remark)
        repeated = [(_item_of(mark), int(score)) for mark, score in _SCORE_IN_REMARK.findall(remark)]
        if corrects or any(
            given[item] != score and score in questionnaire.key.valid_scores for item, score in repeated
        ):
            return None
    return shown


def _is_sentence(line: str) -> bool:
    """Whether words come before the line's first number, and lead to no list of answers."""
    if _ITEM_NUMBER.match(line) or not _NUMBER.search(line) or _LONE_SCORE.fullmatch(line):
        return False
    rest = line[lead.end() :] if (lead := _LEAD.match(line)) else line
    return not (_ROW.fullmatch(rest) or _ITEM_NUMBER.match(rest)) and bool(_PROSE.match(line))


@dataclass
class _Reading:
    """What a reply's lines say. A position is an item's number as it was shown."""

    questionnaire: Questionnaire
    order: Sequence[int]
    entries: list[tuple[int, int]] = field(default_factory=list)
    """A position and its score, from one line."""
    under_headings: list[tuple[int, int]] = field(default_factory=list)
    """The same, where the score is on a later line."""
    heading: tuple[int | None, str] | None = None
    lone: list[int] = field(default_factory=list)
    explained: list[int] = field(default_factory=list)
    """Scores with words after them, as in "3 (moderately)", which a legend has too."""
    rows: list[list[int]] = field(default_factory=list)
    echoed: dict[int, None] = field(default_factory=dict)
    """The items named without a score, in order."""
    has_stray_number: bool = False
    """Whether a line such as "2 or 3" may be a score that would shift the others."""

    def read(self, lines: list[str]) -> list[int] | None:
        """The scores in the order shown."""
        for line in lines:
            self._take(line)
        size = len(self.order)
        pairs = [(row[0], row[1]) for row in self.rows if len(row) == 2]
        by_position = self._complete(self.entries + self.under_headings) or self._complete(pairs)
        full_rows = [row for row in self.rows if len(row) == size]
        if len(full_rows) > 1 and full_rows[0] == list(range(1, size + 1)):
            del full_rows[0]
        if by_position:
            return by_position if all(row == by_position for row in full_rows) else None
        # A legend's last line looks like a heading, so one score under a heading means nothing.
        if self.entries or len(self.under_headings) > 1 or self._echo_is_reordered():
            return None
        if not full_rows and (self.has_stray_number or self.rows):
            return None
        lists = [*full_rows, *([self.lone] if self.lone else [])] or [self._explained_scores()]
        return lists[0] if len(lists[0]) == size and all(each == lists[0] for each in lists) else None

    def _take(self, line: str) -> None:
        if _HUGE_NUMBER.search(line):
            raise _AmbiguousError
        if lone := _LONE_SCORE.fullmatch(line):
            self._take_lone(int(lone[1]), lone[2], line)
            return
        if not _ITEM_NUMBER.match(line) and (lead := _LEAD.match(line)):
            if _CORRECTION.search(lead[0]) and _NUMBER.search(line):
                raise _AmbiguousError
            line = line[lead.end() :]
        if _ROW.fullmatch(line):
            self.rows.append([int(number) for number in _NUMBER.findall(line)])
            return
        start: int | None = 0
        while start is not None:
            start = self._take_entry(line, start)

    def _take_lone(self, score: int, after: str, line: str) -> None:
        if after == "." and line[0].isdigit() and score == len(self.lone) + 1 and not self.heading:
            # The list's own numbering, with the score, if any, on the next line.
            self.heading = (score, "")
            return
        if _NOT_A_SCORE.match(after):
            raise _AmbiguousError
        (self.explained if len(after) > 1 else self.lone).append(score)
        if self.heading:
            self.under_headings.append((self._position(*self.heading), score))
            self.heading = None

    def _take_entry(self, line: str, start: int) -> int | None:
        """Take the entry at `start`, and return where the line's next one starts."""
        numbered = _ITEM_NUMBER.match(line, start)
        number = int(numbered["number"]) if numbered else None
        start = numbered.end() if numbered else start
        score = _NUMBER.search(line, start)
        label = line[start : score.start() if score else None]
        names = _MARK.findall(label)
        if score is None:
            self.echoed.update(dict.fromkeys(map(_item_of, names)))
            if numbered or (len(names) == 1 and not any(map(str.isalpha, label))):
                self.heading = (number, label)
            return None
        # "1 = never | 5 = always" has the same sign after both numbers.
        sign = line[score.end() : score.end() + 2].strip()[:1]
        is_legend = (
            numbered and not names and label.strip() and sign in "=:-" and sign == numbered["separator"]
        )
        leads_to_score = not label.strip() or (
            _BEFORE_SCORE.search(label[-20:]) and not _DENIAL.search(label[-40:])
        )
        if is_legend or not leads_to_score or not (numbered or len(names) == 1):
            if _CORRECTION.search(line):
                raise _AmbiguousError
            self.has_stray_number |= not numbered and not label
            return None
        following = _NEXT_ENTRY.search(line, score.end())
        comment = line[score.end() : following.start() if following else None]
        if _NOT_A_SCORE.match(comment) or set(_NUMBER.findall(comment)) - {score[0]}:
            raise _AmbiguousError
        if not names and not any(map(str.isalpha, label + comment)):
            label = comment
        self.entries.append((self._position(number, label), int(score[0])))
        self.heading = None
        return following.end() if following else None

    def _position(self, number: int | None, label: str) -> int:
        """The position that an entry's number and words both point to."""
        if name := _MARK.search(label):
            position = self.order.index(_item_of(name[0])) + 1
            if number in (None, position):
                return position
        elif number is not None and not (1 <= number <= len(self.order) and self._misnames(number, label)):
            return number
        raise _AmbiguousError

    def _misnames(self, position: int, label: str) -> bool:
        """Whether an entry's words, though they are no whole item, suggest another item than the one at this
        position.
        """
        if not _NEUTRAL_WORDS.sub("", label).strip(" :=|(-.,;"):
            return False
        items = _item_words(self.questionnaire.items)
        expected, said = items[self.order[position - 1] - 1], re.findall(r"\w+", label)
        if len(expected) == 1 and expected[0].isalpha():
            return expected[0][:4] not in label
        return (
            len(said) > 2
            and expected[: len(said)] != said
            and any(each[: len(said)] == said for each in items)
        )

    def _complete(self, entries: list[tuple[int, int]]) -> list[int] | None:
        distinct = sorted(set(entries))
        positions = [position for position, _ in distinct]
        return [score for _, score in distinct] if positions == list(range(1, len(self.order) + 1)) else None

    def _echo_is_reordered(self) -> bool:
        return len(self.echoed) == len(self.order) and list(self.echoed) != list(self.order)

    def _explained_scores(self) -> list[int]:
        """The scores that have words after them; none if they count up, as in a legend or a numbered list."""
        length = min(len(self.order), len(self.questionnaire.key.valid_scores))
        counting = [list(range(first, first + length)) for first in (1, self.questionnaire.key.min_score)]
        return [] if self.explained[:length] in counting else self.explained


def _item_of(mark: str) -> int:
    return ord(mark) - FIRST_MARK + 1


@lru_cache(maxsize=32)
def _item_words(items: tuple[str, ...]) -> list[list[str]]:
    return [words(item) for item in items]
