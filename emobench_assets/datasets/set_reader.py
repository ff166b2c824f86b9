"""Reads a set of labels from a reply: the list that it gives, or else the labels that its sentences affirm.

A reply that wavers between labels gives none. Every pattern is bounded, so the time is linear.
"""

import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile

from emobench_assets.datasets.options import options_of
from emobench_assets.datasets.plain_text import fold, spelled_out, tidy, without_echoes
from emobench_assets.datasets.tasks.lists import NOTHING

# In the patterns below, each label has been replaced by its number between these two signs.
_OPEN, _CLOSE = "\ue000", "\ue001"
_LABEL = re.compile(rf"{_OPEN}(\d+){_CLOSE}")
_ANY = rf"{_OPEN}\d+{_CLOSE}"

_LEAD_IN = re.compile(r"""(?:\A|\W)(?:answers?|labels?|emotions?|is|are)\b[^:\n.]{0,60}:""")
_FINAL = re.compile(r"\bfinal (?:answer|labels?)\b[^:\n]{0,20}:")
_BULLET = re.compile(r"\A(?:[-•+#>]+|\d{1,2}[.)]) ?")
_BETWEEN = re.compile(r"[,;|/&+]|\band\b")
_STATEMENT_END = re.compile(r"(?<=\D)[.!?](?= |\Z)|\n")
_GLOSSED = re.compile(rf"""\W{{0,3}}({_ANY})["']? ?(?::|- |\()(.*)""")
_DENIAL = r"\b(?:no|not|neither|nor|never|without|cannot|rather than|instead of|except|lacks?|absent|false)\b"
_DENIED = re.compile(rf"\W{{0,3}}(?:{_DENIAL}|0(?:\.[0-4]\d*)?\b(?!\.))")
_CLAUSE_END = re.compile(r";| - |\b(?:but|while|whereas|(?:al)?though|however|so)\b")
_REASON = re.compile(r"\b(?:because|since|as (?:the|it|they|s?he)|which)\b")
_WAVERS = re.compile(rf"\b(?:or|either|maybe|perhaps|possibly)\b[^{_OPEN}]{{0,12}}{_OPEN}")
_MOST_THAT_ALL_FIT = 4


def read_set(reply: str, labels: tuple[str, ...], prompt: str, is_whole: bool) -> set[str] | None:
    """None if the reply gives no set. Unless it `is_whole`, a list counts only if something follows it."""
    options = options_of(labels)

    def marked(text: str) -> str:
        text, pieces, end = spelled_out(text).replace(_OPEN, "").replace(_CLOSE, ""), [], 0
        for start, name in options.names_in(text):
            label = options.names[name]
            pieces += [text[end:start], f"{_OPEN}{labels.index(label)}{_CLOSE}" if label else name]
            end = start + len(name)
        return "".join([*pieces, text[end:]])

    text = tidy(reply)
    if prompt:
        text = without_echoes(text, fold(prompt), lambda part: _only_lists(marked(part)))
    statements = _statements(_FINAL.split(marked(text))[-1])
    found = _first_list(statements, is_whole)
    if found is None and is_whole:
        found = _affirmed(statements)
    # A reply that names every one of many labels repeats the prompt.
    if found is None or len(found) == len(labels) > _MOST_THAT_ALL_FIT:
        return None
    return {labels[int(number)] for number in found}


def _statements(text: str) -> list[str]:
    """Its lines and sentences. A field of an object, and what a lead-in introduces, is one too."""
    text = _LEAD_IN.sub(
        lambda found: f"\n{found[0]}\n", re.sub(rf"""[,{{] ?(?=["']?{_ANY}["']?:)""", "\n", text)
    )
    parts = (_BULLET.sub("", part.strip()) for part in _STATEMENT_END.split(text))
    return [part for part in parts if re.search(rf"[\w{_OPEN}]|\[ ?\]", part)]


def _listed(statement: str) -> set[str] | None:
    """The labels of a statement that is a list, or one label with a remark. A list may hold other single words."""
    if (glossed := _GLOSSED.fullmatch(statement)) and not re.search(rf"\) ?(?:,|and) ?{_OPEN}", glossed[2]):
        return set() if _DENIED.match(glossed[2]) else set(_LABEL.findall(glossed[1]))
    if NOTHING.fullmatch(statement):
        return set()
    bare = re.sub(r"\([^()]{0,200}\)", "", statement) if statement[:1] != "(" else statement
    items = [item.strip(" []{}()\"'") for item in _BETWEEN.split(bare)]
    is_list = all(re.fullmatch(rf"{_ANY}(?: {_ANY})*|\w*", item) for item in items)
    return set(_LABEL.findall(bare)) or None if is_list and not re.search(_DENIAL, bare) else None


def _only_lists(text: str) -> bool:
    return all(_listed(statement) is not None for statement in _statements(text))


def _first_list(statements: Sequence[str], is_whole: bool) -> set[str] | None:
    """The first run of lists or, where a lead-in introduces one, the first such."""
    lists = list(map(_listed, statements))
    introduced = (at + 1 for at, text in enumerate(statements[:-1]) if _LEAD_IN.fullmatch(text))
    start = next((at for at in introduced if lists[at] is not None), 0)
    rest = list(dropwhile(lambda found: found is None, lists[start:]))
    run = list(takewhile(lambda found: found is not None, rest))
    if not run or (not is_whole and len(run) == len(rest)):
        return None
    # A list's items may have a sentence each between them.
    later = (
        found for text, found in zip(statements[start:], lists[start:], strict=True) if _GLOSSED.match(text)
    )
    is_glossed = _GLOSSED.match(statements[len(statements) - len(rest)])
    return set[str]().union(*filter(None, [*run, *(later if is_glossed else ())]))


def _affirmed(statements: Sequence[str]) -> set[str] | None:
    found = set[str]()
    for statement in statements:
        for clause in _CLAUSE_END.split(_REASON.split(statement)[0]):
            said, *denied = re.split(_DENIAL, clause, maxsplit=1)
            # "Anger does not fit" denies the label before it, and "joy, not anger" the one after it.
            if denied and not _LABEL.search(denied[0]):
                continue
            if _WAVERS.search(said):
                return None
            found.update(_LABEL.findall(said))
    return found or None
