"""Tells prose that says how the speaker feels from prose that only uses a feeling's word."""

import re
from collections.abc import Sequence

from emobench_assets.samples.label_words import Vocabulary
from emobench_assets.samples.mentions import Mention

_UNDECIDED = "mixed|ambiguous|unclear|uncertain|unknown|none|other"
_DEGREE = r"(?:(?:to be|very|quite|rather|more|a bit|a little|somewhat|\w{1,20}ly) ){0,3}+"
_SEEMS = r"\b(?:(?:seem|sound|look|appear|feel)(?:s|ed|ing)?|comes across as|(?:tone|voice|mood) is)"
_DESCRIBES = re.compile(
    rf"(?:(?P<seems>{_SEEMS})|\b(?:is|was|are)) {_DEGREE}(?!(?:to|at|like|as|that|of|an?|the|not)\b)(?=\w)"
    r"|(?:看起来|听起来|显得|感到|很)(?:很|有些|有点|非常|十分)?+"
)
_STATES = re.compile(
    rf"(?:{_SEEMS}|\b(?:is|was|are|be|it's|so|(?:show|convey|express|indicat|suggest|reflect|signal)\w*|points? to))"
    rf" (?:an? (?:\w+ of )?)?{_DEGREE}['\"]?\Z|(?:[是为很]|看起来|显得|感到|非常|十分|表现出|表达了)\Z"
)
_SUBORDINATE = re.compile(
    r"(?:\b(?:as|since|while|when|because|about|that|who|after|if)\b|[让想说因])[^,.;:\n]*\Z"
)
# What a feeling's word may qualify and still describe the speaker.
_MANNER = (
    r"(?:tone|voice|vocal|face|facial|expression|look|smile|mood|emotion|feeling|state|manner|demeanou?r|way|reaction"
    r"|response|outburst|attitude|sentiment|delivery|label|intent|moment|one|person|speaker|man|woman)"
)
_BEFORE_THING = re.compile(r"\ban? \w+\Z|\b(?:the|his|her|their) (?:happy|sad|angry|\w+ful|\w+ed)\Z")
_THING = re.compile(rf" (?!{_MANNER}|(?:and|or|but|with|in|is)\b)[a-z]")
_REPORTED = re.compile(
    r"(?:\b(?:about(?![^,.;:\n]* (?:is|are|was|were|seems?|sounds?) )|pretend\w*"
    r"|ask\w* why|mention\w*|discuss\w*|(?:say|said|tell|told|recall|explain|wish)\w* (?:\w+ )?(?:that|how))\b"
    r"|[祝劝]|让(?!人)|希望|[提谈]到)(?:(?! and | but | with )[^,.;:\n])*\Z|\b(?:for|at|of) the \Z"
)


def opens_with_another_answer(text: str, vocabulary: Vocabulary) -> bool:
    """Whether the first line is a verdict that is no label, such as "Frustration" or "Mixed"."""
    first = text.partition("\n")[0].strip(" .")
    others = "|".join(filter(None, (_UNDECIDED, vocabulary.feelings)))
    return bool(re.fullmatch(others, first)) and not vocabulary.label_of(first)


def is_incidental(text: str, mentions: Sequence[Mention], vocabulary: Vocabulary) -> bool:
    """Whether these uses of one label describe something else, or the speaker is described otherwise."""
    if all(_is_about_something_else(text, mention, vocabulary) for mention in mentions):
        return True
    if not vocabulary.feelings or any(_is_stated(_before(text, mention)) for mention in mentions):
        return False
    own, feeling = {mention.start for mention in mentions}, re.compile(vocabulary.feelings)
    # A word that is no known feeling, as in "sounds loud", outweighs only what a subordinate clause says.
    is_subordinate = all(_SUBORDINATE.search(_before(text, mention)) for mention in mentions)
    return any(
        found.end() not in own and (feeling.match(text, found.end()) or (found["seems"] and is_subordinate))
        for found in _DESCRIBES.finditer(text)
    )


def _is_about_something_else(text: str, mention: Mention, vocabulary: Vocabulary) -> bool:
    """As in "a sad film" and "she talks about her fear", but not "a sad voice" or "a negative review"."""
    before = _before(text, mention)
    if (
        vocabulary.feelings
        and _THING.match(text, mention.end)
        and _BEFORE_THING.search(before + text[mention.start : mention.end])
    ):
        return True
    return bool(_REPORTED.search(before)) and not re.match(
        rf" {_MANNER}", text[mention.end : mention.end + 20]
    )


def _before(text: str, mention: Mention) -> str:
    return text[max(0, mention.start - 80) : mention.start]


def _is_stated(before: str) -> bool:
    return bool(_STATES.search(before)) and not _SUBORDINATE.search(before)
