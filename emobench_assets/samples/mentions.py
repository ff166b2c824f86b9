"""Finds the labels in a reply, and whether it affirms, denies or doubts each.

Every pattern is anchored or bounded, so that the time is linear in the reply's length.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Literal

from emobench_assets.samples.label_words import POLES, Vocabulary

Stance = Literal["affirmed", "denied", "doubted", "aside", "other"]
"""`other` is an affirmed feeling that is not among the labels."""


@dataclass(frozen=True)
class Mention:
    label: str
    start: int
    end: int
    stance: Stance


# Each of these sets the stance of the labels that follow it, until the next one.
_CUES = {
    "doubted": r"(?:sincere|literal|serious|genuine|confident|not \w+|non ?\w+)['\"]?:"
    r"|may or may not|cannot(?! be\b)|unable|whether|if|unless|either|between|mix|mixture|blend|enough"
    r"|unclear|unsure|uncertain|impossible|not (?:sure|certain|know|clear|necessarily)|(?:hard|difficult) to"
    r"|doubt|close to|similar to|such as|for example"
    r"|无法|可能是|是否|是不是|难以|很难(?![过受])|不(?:确定|清楚|知道|一定|好说)|如果|未必",
    "denied": r"not|no|non|never|neither|cannot|without|hardly|less|(?:rather )?than|instead of|anything but"
    r"|far from|lack\w*|absence|devoid|free of|opposite of|except|rul\w+ out|exclud\w+|unlikely|nothing|none"
    r"|nobody|little(?<!a little)|wrong to|incorrect to"
    r"|并非|不要|(?<![特告区个分类])别|没有?|毫无|并无|并?未|[看听谈算说称]不[出上到]|不太?(?:是|像|算|觉得|认为|可能|会|能|属于|应该)",
    "aside": r"(?:hints?|touch|traces?|tinge|undertones?) of|despite|(?<![\w,] )although|虽然|尽管",
    "affirmed": r"but|so|just|only|instead|rather|because|since|yet|however|while|when|and|therefore|thus"
    r"|而是|但是?|不过|却|只是|所以|因此|[也又](?=[不没])",
}
_CLAUSE_END = r"[,;:.!\n(){}]| - "
# 不 is part of many words, such as 忍不住 and 不耐烦, so otherwise it denies only a label that is next to it.
_DENIES_NEXT = r"(?:不(?![住禁由过停断仅但已得耐])(?:很|(?:(?!很|非常|十分)\w){{0,3}}?)|非(?!常)|无)(?={})"
# Chinese has no spaces, so a word's edge is wherever Latin letters stop.
_START, _END = r"(?:(?<![a-z0-9])|(?![a-z]))", r"(?:(?![a-z0-9])|(?<![a-z]))"

_DENIED_AFTER = re.compile(
    r"""['"]? ?(?:(?:is|are|was|seems|does|would|can be|has been) (?:\w+ly )?"""
    r"(?:not|absent|unlikely|ruled out|excluded|wrong|incorrect|gone|missing|lacking)\b"
    r"|not (?:detected|present|found)|-free|, no(?=[.!]|\Z)"
    r"""|[:=] ?['"]?(?:no|not|false|none|absent|0(?:\.0+)?(?![.\d]))\b)"""
)
_OR_AFTER = re.compile(r"""['"]?,? ?\(?(?:or\b|[/|](?![\w ]{1,20}:)|vs\b|或|还是)""")
_OR_BEFORE = re.compile(
    r"""(?:\bor(?:\s\w+)?|[/|](?: ?not)?|\b(?:weak|strong)(?:ly)? (?:to|and)|(?:或|还是)\w{0,4}) ?['"]?\Z"""
)
_BETWEEN_OPTIONS = re.compile(r"""[\s,;/|'"()\[\]]*+(?:(?:or|nor|and|[a-h]\)|\d[.)])[\s'"]*+)?""")
_AND = re.compile(
    r"""[\s,'"&+/]*+(?:(?:and|but|yet|with|[和又与且而]{1,2}) ?)?"""
    r"""(?:(?:also|both|very|quite|some(?:what)?|a bit|a little|\w{1,20}ly) ){0,2}['"]?"""
)
_CONJUNCTION = re.compile(r"\b(?:or|nor|and)\b|/")
_STATES_TOPIC = re.compile(
    r"(?:\b(?:is|are|was|being|seems?|sounds?|appears?|to be|it's|express\w+|contains?|conveys?|uses?|shows?"
    r"|detect|indicates?|(?:described|classified|label+ed|comes across) as|(?:example|case|instance|form) of)"
    r"(?: (?:\w+ly|indeed|quite|very|some)){0,2}|\bdoes \w+) \Z"
    r"|(?:[是有很在含挺]|非常|十分|属于|表达|表现出|充满|使用)(?:了|着|一种|一句|明显的?|强烈的?)*\Z"
)
_DENIES_TOPIC = re.compile(
    r"\b(?:not|no|non|never|without|lack\w*|absence|devoid|cannot|rather than)"
    r"(?: (?:be|being|to|seem|appear|sound|meant"
    r"|intended|express\w*|contain|convey|use|using|show|detect|indicate|think|believe|it's|it|is|this|that"
    r"|the|statement|speaker|he|she|any|an?|signs?|evidence|indications?|hint|of|as"
    r"|example|case|come|across|obvious|clear|very|\w+ly))*"
    r"[ -]\Z|[不没未非无]\w{0,6}\Z"
)
_TOPIC_ALONE = re.compile(
    r"""(?<![\w,] )(?<!\w)\w+(?:['"]? ?(?:[.!\n}]|\Z|- |,? (?:because|since|as)\b)|(?: is)? (?:present|detected))"""
)


def find_mentions(text: str, vocabulary: Vocabulary) -> list[Mention]:
    """The labels in a `plain_text`, in order. An echoed list of all the options holds none."""
    mentions: list[Mention] = []
    for listed in _lists(text, _with_rivals(text, list(_scan(text, vocabulary)))):
        if len(listed) == len(vocabulary.labels) and listed[0].stance != "denied":
            continue
        mentions += [_doubt_alternative(text, mention) for mention in _spread_denial(text, listed)]
    return mentions


@cache
def _scanner(vocabulary: Vocabulary) -> re.Pattern[str]:
    groups = {f"label{index}": form for index, form in enumerate(vocabulary.forms)}
    if vocabulary.topic:
        groups["topic"] = rf"""(?:{vocabulary.topic})(?!(?: \w+)?['"]? ?[:=])"""
    # Half of a label, such as "negative" where its strength is asked, still contradicts the others.
    if halves := {label.split()[1] for label in vocabulary.labels if " " in label}:
        groups["half"] = "|".join(POLES[half] for half in sorted(halves))
    if vocabulary.feelings:
        groups["feeling"] = vocabulary.feelings
    cues = _CUES | {"denied": f"{_CUES['denied']}|{_DENIES_NEXT.format('|'.join(groups.values()))}"}
    words = "|".join(f"(?P<{name}>{pattern})" for name, pattern in (groups | cues).items())
    return re.compile(f"{_START}(?:{words}){_END}|{_CLAUSE_END}")


def _scan(text: str, vocabulary: Vocabulary) -> Iterator[Mention]:
    stance: Stance = "affirmed"
    for found in _scanner(vocabulary).finditer(text):
        match found.lastgroup:
            case "affirmed" | None:
                stance = "affirmed"
            case "doubted":
                stance = "doubted"
            case "denied":
                stance = "denied" if stance == "affirmed" else "doubted"
            case "aside":
                stance = "aside" if stance == "affirmed" else stance
            case kind:
                denied_after = stance == "affirmed" and _DENIED_AFTER.match(text, found.end())
                mention = Mention(found[0], *found.span(), "denied" if denied_after else stance)
                if kind == "topic":
                    yield from _topic_answer(text, mention)
                elif kind == "half":
                    yield replace(mention, stance="doubted") if mention.stance == "affirmed" else mention
                elif kind == "feeling":
                    if mention.stance == "affirmed":
                        yield replace(mention, stance="other")
                else:
                    yield replace(mention, label=vocabulary.labels[int(kind.removeprefix("label"))])


def _topic_answer(text: str, mention: Mention) -> Iterator[Mention]:
    """Both "it is sarcastic" and "no sarcasm" answer; "I have no opinion on sarcasm" does not."""
    before = text[max(0, mention.start - 80) : mention.start]
    if mention.stance == "denied":
        if _DENIES_TOPIC.search(before) or _DENIED_AFTER.match(text, mention.end):
            yield replace(mention, label="false", stance="affirmed")
    elif _STATES_TOPIC.search(before) or _TOPIC_ALONE.match(text, mention.start):
        yield replace(mention, label="true")


def _with_rivals(text: str, mentions: list[Mention]) -> Iterator[Mention]:
    """In "surprised and happy" a feeling that is no label contests the one that is. Elsewhere it is prose."""
    rivals = {
        mention
        for first, second in pairwise(mentions)
        if {first.stance, second.stance} == {"other", "affirmed"}
        and _AND.fullmatch(text, first.end, second.start)
        for mention in (first, second)
    }
    for mention in mentions:
        if mention.stance != "other":
            yield mention
        elif mention in rivals:
            yield replace(mention, stance="doubted")


def _lists(text: str, mentions: Iterator[Mention]) -> Iterator[list[Mention]]:
    """Runs of different labels with only commas and the like between them."""
    listed: list[Mention] = []
    for mention in mentions:
        if listed and (
            any(mention.label == earlier.label for earlier in listed)
            or not _BETWEEN_OPTIONS.fullmatch(text, listed[-1].end, mention.start)
        ):
            yield listed
            listed = []
        listed.append(mention)
    if listed:
        yield listed


def _spread_denial(text: str, listed: list[Mention]) -> list[Mention]:
    """In "not anger, fear or disgust, joy" the denial reaches as far as the label after "or"."""
    if listed[0].stance != "denied":
        return listed
    joined = [
        n for n in range(1, len(listed)) if _CONJUNCTION.search(text, listed[n - 1].end, listed[n].start)
    ]
    reach = max(joined, default=0) + 1
    return [replace(mention, stance="denied") for mention in listed[:reach]] + listed[reach:]


def _doubt_alternative(text: str, mention: Mention) -> Mention:
    """A reply such as "joy or confusion" chooses neither, although only one of them is a label."""
    if mention.stance == "affirmed" and (
        _OR_AFTER.match(text, mention.end)
        or _OR_BEFORE.search(text, max(0, mention.start - 20), mention.start)
    ):
        return replace(mention, stance="doubted")
    return mention
