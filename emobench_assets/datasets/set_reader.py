"""Reads a set of labels from a reply: the list that it gives, or else the labels that its sentences affirm.

A reply that wavers between labels gives none. Every pattern is bounded, so the time is linear.
"""

import re
from collections.abc import Sequence
from itertools import groupby

from emobench_assets.datasets.options import options_of
from emobench_assets.datasets.plain_text import FINAL, fold, spelled_out, tidy, without_echoes
from emobench_assets.datasets.tasks.lists import NOTHING

# In the patterns below, each label has been replaced by its number between these two signs.
_OPEN, _CLOSE = "\ue000", "\ue001"
_LABEL = re.compile(rf"{_OPEN}(\d+){_CLOSE}")
_ANY = rf"{_OPEN}\d+{_CLOSE}"

_HEADING = re.compile(rf"""(?m)(?:^|(?<=[.,{{\]]))[^:\n.,{{\]{_OPEN}]{{1,80}}:""")
_BULLET = re.compile(r"\A(?:[-•+#>]+|\d{1,2}[.)]) ?")
_BETWEEN = re.compile(r"[,;|/&+]|\b(?:and|also)\b")
_STATEMENT_END = re.compile(r"(?<=\D)[.!?](?= |\Z)|\n")
_GLOSSED = re.compile(rf"""\W{{0,3}}({_ANY})["']? ?(?::|- |\()(.*)""")
_DENIAL = r"\b(?:no|not|neither|nor|never|without|cannot|rather than|instead of|except|lacks?|absent|false)\b"
# A remark that rules its label out: "no", "low", "10%". "Not love" is about another label.
_DENIED = re.compile(
    rf"\W{{0,3}}(?:{_DENIAL}(?! doubt|(?: \w{{1,12}})? {_OPEN})|(?:none|unlikely|n/a|(?:very )?low)\W*\Z"
    r"|0(?:\.[0-4]\d*)?\b(?!\.)|[0-4]?\d(?:\.\d{1,9})? ?%)"
)
_REMARKED = re.compile(rf"(?!\A\()({_ANY})? ?\(([^()]{{0,200}})\)")
_TICKED = re.compile(rf"(\[[x ]?\]|[✅✓✔❌✗✘]) ?({_ANY})")
# "Labels that do not fit:", with the list on its line or under it.
_RULED_OUT = re.compile(
    rf"(?m)^[^:\n{_OPEN}]{{0,60}}?{_DENIAL}(?:(?!\bbut\b)[^:\n.,{_OPEN}]){{0,40}}:.*(?:\n[-•+] .*)*"
)
# A sentence gives labels only if it opens with one, or after such a word. "Sorry for the confusion" gives none.
_DESCRIBES = re.compile(
    rf"\A\W{{0,3}}(?={_OPEN})|\b(?:is|are|say|(?:express|show|convey|feel|suggest|indicat|reflect|contain|seem|sound|fit"
    r"|appl|emotion|label)\w*)\b"
)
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
        text = without_echoes(
            text, fold(prompt), lambda part: _only_lists(marked(re.sub(r"\Alabels\W*", "", part)))
        )
    text = _TICKED.sub(lambda box: f"{box[2]}: {'yes' if box[1] in '[x]✅✓✔' else 'no'}", marked(text))
    statements = _statements(_RULED_OUT.sub("", FINAL.split(text)[-1].replace("not only", "")))
    given = _lists(statements, is_whole)
    # Which of "considered" and "selected", or of "primary" and "secondary", is the answer?
    if any(other != given[0] for other in given):
        return None
    found = given[0] if given else None
    if found is None and is_whole:
        found = _affirmed(statements)
    # A reply that names every one of many labels repeats the prompt.
    if found is None or len(found) == len(labels) > _MOST_THAT_ALL_FIT:
        return None
    return {labels[int(number)] for number in found}


def _statements(text: str) -> list[str]:
    """Its lines and sentences. A field of an object, and what a heading introduces, is one too."""
    text = _HEADING.sub(
        lambda found: f"\n{found[0]}\n", re.sub(rf"""[,{{] ?(?=["']?{_ANY}["']?:)""", "\n", text)
    )
    parts = (_BULLET.sub("", part.strip()) for part in _STATEMENT_END.split(text))
    return [part for part in parts if re.search(rf"[\w{_OPEN}]|\[ ?\]", part)]


def _listed(statement: str) -> set[str] | None:
    """The labels of a statement that is a list, or one label with a remark. A list may hold other single words."""
    if (glossed := _GLOSSED.fullmatch(statement)) and not re.search(rf"\) ?(?:,|and) ?{_OPEN}", glossed[2]):
        return (
            set() if _DENIED.match(glossed[2].replace(glossed[1], "it")) else set(_LABEL.findall(glossed[1]))
        )
    if NOTHING.fullmatch(statement):
        return set()
    bare = _REMARKED.sub(lambda found: "" if _DENIED.match(found[2]) else found[1] or "", statement)
    items = [item.strip(" []{}()\"'") for item in _BETWEEN.split(bare)]
    is_list = all(re.fullmatch(rf"{_ANY}(?: {_ANY})*|\w*", item) for item in items)
    return set(_LABEL.findall(bare)) or None if is_list and not re.search(_DENIAL, bare) else None


def _only_lists(text: str) -> bool:
    return all(_listed(statement) is not None for statement in _statements(text))


def _lists(statements: Sequence[str], is_whole: bool) -> list[set[str]]:
    """Each run of lists. Labels with remarks are one list, whatever sentences stand between them."""
    runs: list[list[str]] = []
    for is_list, group in groupby(statements, lambda text: _listed(text) is not None):
        run = list(group)
        if is_list and runs and _GLOSSED.match(run[0]):
            # After a plain list, they only explain it.
            runs[-1] += run if _GLOSSED.match(runs[-1][0]) else ()
        elif is_list:
            runs.append(run)
    if runs and not is_whole and runs[-1][-1] is statements[-1]:
        runs.pop()
    return [set[str]().union(*filter(None, map(_listed, run))) for run in runs]


def _affirmed(statements: Sequence[str]) -> set[str] | None:
    found = set[str]()
    for statement in statements:
        if not (cue := _DESCRIBES.search(statement := _REASON.split(statement)[0])):
            continue
        for clause in _CLAUSE_END.split(_LABEL.sub("", statement[: cue.start()]) + statement[cue.start() :]):
            said, *denied = re.split(_DENIAL, clause, maxsplit=1)
            # "Anger does not fit" denies the label before it, and "joy, not anger" the one after it.
            if denied and not _LABEL.search(denied[0]):
                continue
            if _WAVERS.search(said):
                return None
            found.update(_LABEL.findall(said))
    return found or None
