"""Reduces a reply to the model's own words, in one spelling. Every pattern is bounded, so the time is linear."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable

_CHARACTERS = str.maketrans(
    {"‘": "'", "’": "'", "_": " ", "。": ".", "、": ",", "—": " - ", "–": " - "}
    | dict.fromkeys("“”「」『』", '"')
    | dict.fromkeys("*`$~\u200b\ufeff")
    | dict(
        zip(
            "開興樂悅傷難過憤氣懼驚訝厭惡擔憂極負積諷緒靜沒強輕為",
            "开兴乐悦伤难过愤气惧惊讶厌恶担忧极负积讽绪静没强轻为",
            strict=True,
        )
    )
)
# Each pattern comes after a text without which it cannot match, since most replies need none of them.
_Rewrites = tuple[tuple[str, re.Pattern[str], str], ...]
_MARKUP: _Rewrites = (
    ("\\", re.compile(r"\\(?!boxed)[a-z]{2,12}\{([^{}]{0,80})\}(?!\{)"), r"\1"),
    ("\\", re.compile(r"\\boxed\{([^{}]{0,80})\}"), r"\nfinal answer: \1\n"),
    ("<", re.compile(r"<\|begin of box\|>([^<>]{0,80})<\|end of box\|>"), r"\nfinal answer: \1\n"),
    ("<", re.compile(r"</?(?:video|image|b|i|s|em|strong)>"), ""),
    ("<", re.compile(r"<(\w{1,20})>([^<>]{1,80})</\1>"), r"\n\1: \2\n"),
    ("<", re.compile(r"<(?:p|br ?/?)>"), "\n"),
    ("\\", re.compile(r"\\n"), "\n"),
    ("<", re.compile(r"<[|/][^<>\n]{1,30}>|<(?:eos|end of \w+)>"), ""),
    ("\\", re.compile(r"\\"), ""),
    ("", re.compile(r"[^\S\n ]"), " "),
    ("  ", re.compile(r" {2,}"), " "),
    ("\n", re.compile(r" \n\s*|\n\s+"), "\n"),
)
_WORDING: _Rewrites = (
    ("<", re.compile(r"<(\w{1,20}) \w{1,20}=[^<>\n]{1,80}>"), r"\n\1: "),
    # A table of two columns holds fields.
    ("|", re.compile(r"(?m)^\|[^|\n]*+\|[^|\n]*+\|\n\|[-:| ]*+$\n?"), ""),
    ("|", re.compile(r"(?m)^\| ([^|\n]{1,40}) \| ([^|\n]*) \|$"), r"\1: \2"),
    (" )", re.compile(r"(?<=\() | (?=\))"), ""),
    ("…", re.compile(r'"?…[.!?]"(?= is )'), "…"),  # What is left of a quotation that was an echo.
    ("can", re.compile(r"can(?:'t| not)\b"), "cannot"),
    ("n't", re.compile(r"n't\b"), " not"),
    ("'s ", re.compile(r"\b(it|that|he|she|there)'s "), r"\1 is "),
    ("-", re.compile(r"-(?<=[a-z]-)(?=[a-z])"), " "),
    ("e.g", re.compile(r"\be\.g\.,?"), "for example"),
    ("doubt", re.compile(r"\b(?:there is no|no|without a|without) doubt,? (?:that )?"), ""),
)
# Chinese has no spaces, so each of its characters is a word.
_WORD = re.compile(r"([a-z0-9]+(?:'[a-z]+)*|[^\W_])")
_PIECE = re.compile(r"[a-z0-9]+|[^\W_]")
_CLAUSE = re.compile(r"\w+(?:[ '-]\w+)*")
_NO_BREAK = ("", " ", "-")
_LONG = 5


FINAL = re.compile(
    r"\b(?:final (?:answer|rating|score|labels?)\b|(?:wait|actually|on reflection|on second thought|correction)[,:]"
    r"(?: no[,:.])?)"
)
"""In a `tidy` text, what follows this takes the place of what came before."""


def fold(text: str) -> str:
    """In lower case, with one spelling for each sign. Journal keys depend on this form, through `tidy`."""
    return unicodedata.normalize("NFKC", text).lower().translate(_CHARACTERS)


def tidy(text: str) -> str:
    """Folded, without markup or blank lines. A second reader's journal keys depend on this form."""
    return _rewritten(fold(text), _MARKUP).strip()


def spelled_out(text: str) -> str:
    """A `tidy` text without contractions and hyphens, and with the rest of its markup as fields."""
    return _rewritten(text, _WORDING)


def without_echoes(text: str, prompt: str, is_answer: Callable[[str], bool]) -> str:
    """Replace by "…" what the reply repeats of the prompt, from the start of a clause there to the end of a clause
    here.

    Both texts are folded. An answer is kept, although the prompt lists every label and may give examples.
    """
    if not _may_echo(text, prompt):
        return text
    pieces, theirs = _WORD.split(text), _WORD.split(prompt)
    words, gaps, prompt_words = pieces[1::2], pieces[::2], theirs[1::2]
    starts = defaultdict(list)
    for place, gap in enumerate(theirs[:-3:2]):
        if place == 0 or gap not in _NO_BREAK:
            starts[prompt_words[place], prompt_words[place + 1]].append(place)
    at = 0
    while at < len(words) - 1:
        places = starts.get((words[at], words[at + 1]), ())
        length = max((_echo_length(words, gaps, at, prompt_words, place) for place in places), default=0)
        span = slice(2 * at + 1, 2 * (at + length))
        shortest = 2 if at == 0 or gaps[at] not in _NO_BREAK else _LONG
        if length < shortest:
            length = 1
        elif not is_answer("".join(pieces[span])):
            pieces[span] = ["…", *[""] * (2 * length - 2)]
        at += length
    return "".join(pieces)


def _may_echo(text: str, prompt: str) -> bool:
    """Whether the prompt has the words with which some clause ends. It spares most replies the search."""
    before = ["\0"]
    for clause in _CLAUSE.findall(text):
        words = _PIECE.findall(clause)[-_LONG:]
        if all(map(prompt.__contains__, words if len(words) > 1 else before + words)):
            return True
        before = words[-1:]
    return False


def _echo_length(words: list[str], gaps: list[str], at: int, prompt_words: list[str], place: int) -> int:
    length = 0
    for step in range(min(len(words) - at, len(prompt_words) - place)):
        if words[at + step] != prompt_words[place + step]:
            break
        after = gaps[at + step + 1]
        # The prompt's words before a colon, with others after it, lead to an answer or to another sample.
        if at + step + 1 == len(words) or (after not in _NO_BREAK and ":" not in after):
            length = step + 1
    return length


def _rewritten(text: str, rewrites: _Rewrites) -> str:
    for needed, pattern, replacement in rewrites:
        if needed in text:
            text = pattern.sub(replacement, text)
    return text
