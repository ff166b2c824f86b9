"""The words that stand for each label, and the keys under which a reply gives one."""

import re
from dataclasses import dataclass
from functools import cache, cached_property

from emobench_assets.samples.datasets import Classification, Dataset, Joint

_STRONG = r"(?:strong(?:ly)?|very|extremely|highly|强烈?的?|非常|十分|极其|极度|高度)[ -]?"
_WEAK = r"(?:weak(?:ly)?|slight(?:ly)?|mild(?:ly)?|(?:微?弱|轻微|轻度|略微|稍微)的?|有点|略带)[ -]?"
POLES = {"negative": "negative|消极|负面|负向", "positive": "positive|积极|正面|正向"}
_HAPPY = "happy|happiness|joy|joyful|joyous|开心|高兴|快乐|喜悦|愉快"
_SAD = "sad|sadness|saddened|sorrow|sorrowful|悲伤|伤心|难过"
_ANGRY = "angry|anger|angered|愤怒|生气"
_FEARFUL = "fear|fearful|afraid|scared|frightened|恐惧|害怕"
_SURPRISED = "surprise|surprised|惊讶|吃惊|惊奇"

# In "no sign of it" and "her true feelings" these words answer nothing.
_ALONE = r"(?! (?!(?:because|since|as|given|or|and|but|based|due|for|in|with)\b)\w|-\w)"
_OPENS = (
    r"(?:(?<!\w )(?<!\w ['\"(])(?<!\(['\"])|(?<=answer is ['\"])"
    r"|(?<=answer is )|(?<=would be )|(?<=say )|(?<=think )|(?<=actually )|(?<=so ))"
)
_REPLIES = (
    r"(?! (?!(?:it|this|he|she|they|there|because|or)\b)\w|-\w)"
    r"(?!,? (?:i (?:can (?:help|do|assist)|cannot|will|am unable|do not know|understand)|i'll|here|sorry)\b)"
)

# Chinese says yes and no with its commonest verbs, so they answer only as a clause of their own.
_YES, _NO = "是的?|对|真", "否|不(?:是的?)?|没有|假"
_CLAUSE = r"(?:(?<!\w)|(?<=答案[是为]))(?:{})(?!\w)"

# Only forms of a label and its exact synonyms: "excited" and "anxious" lie between labels.
_FORMS = {
    "neutral": "neutral|neutrality|中性|中立",
    "calm": "calm|calmly|calmness|平静",
    "happy": _HAPPY,
    "joy": _HAPPY,
    "sad": _SAD,
    "sadness": _SAD,
    "angry": _ANGRY,
    "anger": _ANGRY,
    "fear": _FEARFUL,
    "fearful": _FEARFUL,
    "surprise": _SURPRISED,
    "surprised": _SURPRISED,
    "disgust": "disgust|disgusted|厌恶",
    "worried": "worried|worry|担心|担忧",
    "negative": "negativity|" + POLES["negative"],
    "positive": "positivity|" + POLES["positive"],
    **{
        f"{strength} {pole}": f"{degree}(?:{words})"
        for strength, degree in (("strong", _STRONG), ("weak", _WEAK))
        for pole, words in POLES.items()
    },
    "true": f"true{_ALONE}|{_OPENS}(?:yes|yep){_REPLIES}|{_CLAUSE.format(_YES)}",
    "false": f"false{_ALONE}|{_OPENS}(?:no|nope){_REPLIES}|{_CLAUSE.format(_NO)}",
    "questioning": f"questioning|(?<!the )(?<!your )(?<!this )question{_ALONE}|提问|询问|质疑",
    "agreeing": f"agreeing|agreement|(?<!i )agree{_ALONE}|同意|赞同",
    "acknowledging": "acknowledging|acknowledge?ment|(?<!i )acknowledge|确认|认可",
    "encouraging": "encouraging|encouragement|(?<!i )encourage|鼓励",
    "consoling": "consoling|consolation|console|安慰",
    "suggesting": f"(?<!, )(?<!voice is )(?<!tone is )suggesting|suggesting{_ALONE}|suggestion|suggest{_ALONE}|建议",
    "wishing": f"wishing|wish{_ALONE}|祝愿|祝福",
}

# Any of these that is not one of a dataset's labels can still be half of a reply's answer.
_FEELINGS = "|".join(
    (
        *(_HAPPY, _SAD, _ANGRY, _FEARFUL, _SURPRISED, _FORMS["disgust"], _FORMS["worried"]),
        "calm(?:ness)?|confus(?:ed|ion)|excite(?:d|ment)|frustrat(?:ed|ion)|anxious|anxiety|nervous(?:ness)?",
        "relie(?:f|ved)|embarrass(?:ed|ment)|disappoint(?:ed|ment)|annoy(?:ed|ance)|amuse(?:d|ment)|bored(?:om)?",
        "shock(?:ed)?|contempt(?:uous)?|ashamed|shame|guilty?|jealousy?|proud|pride|curious|curiosity",
        "困惑|疑惑|无聊|尴尬|失望|兴奋|激动|紧张|焦虑|沮丧|无奈|烦躁|震惊|羞愧|内疚|嫉妒|自豪|好奇",
    )
)

# What a true-or-false dataset asks about: to affirm it is true, and to deny it is false.
_TOPICS = {
    "funny": "funny|humou?rous|humou?r|幽默|好笑|搞笑",
    "MUSTARD": "sarcastic|sarcasm|讽刺|反讽",
}
TOPIC_NOUNS, TOPIC_ADJECTIVES = "humou?r|sarcasm", "funny|humou?rous|sarcastic"

_EMOTION_KEYS = "emotions?|sentiment|feeling|mood|polarity|(?:情绪|情感)(?:倾向|极性|类别|标签)?"
_INTENT_KEYS = "intents?|intention|意图"
_ANSWER_KEYS = (
    "answer|label|prediction|classification|class|category|result|output|response|verdict|conclusion"
    "|assessment|decision|judge?ment|答案|回答|标签|结论|判断|结果"
)
ASKED = "|".join((*_TOPICS.values(), _ANSWER_KEYS, _EMOTION_KEYS, "true"))
"""A pattern for the words that show a question or a heading to be about what the prompt asked."""
_QUALIFIER = (
    r"(?:(?:the|my|is|predict|predicted|detected|primary|main|dominant|overall|correct|best|likely|most|final) "
    r"|最终的?|主要|整体|总体)"
)


@dataclass(frozen=True)
class Vocabulary:
    """`keys` and `topic` are patterns, and `forms` holds one for each of `labels`."""

    labels: tuple[str, ...]
    keys: str
    topic: str | None = None
    shared: str | None = None
    """A label that both halves of a joint answer have, so that alone it says nothing of either."""

    @property
    def forms(self) -> list[str]:
        return [_FORMS[label] for label in self.labels]

    @property
    def feelings(self) -> str | None:
        """A pattern for feelings, if the labels are feelings; "happy" does not contradict "positive"."""
        return _FEELINGS if _HAPPY in self.forms else None

    @cached_property
    def key(self) -> str:
        """A pattern for a key with the words that may stand around it: "the predicted emotion label"."""
        return rf"{_QUALIFIER}{{0,3}}(?:{self.keys})(?: ?(?:label|detected|conveyed|expressed))?"

    @cached_property
    def verdicts(self) -> dict[str, str]:
        """For each label, a pattern for words that give it and say nothing else."""
        if not self.topic:
            return dict(zip(self.labels, self.forms, strict=True))
        topic = f"(?:{self.topic})(?:的| (?:remark|statement|utterance|detected))?"
        return {
            "true": f"true|yes|yep|{_YES}|[是有]?{topic}",
            "false": f"false|no|nope|{_NO}|(?:not a |no[nt]?[ -]?|un|不是?|非|无|没有){topic}",
        }

    def label_of(self, words: str) -> str | None:
        """The label that `words` are, whole."""
        return next((label for label, pattern in self.verdicts.items() if re.fullmatch(pattern, words)), None)


@cache
def vocabularies(dataset: Dataset) -> tuple[Vocabulary, ...]:
    """One for each label that an answer holds: two for the joint task, none for an explanation."""
    match dataset.task:
        case Classification(labels):
            topic = _TOPICS.get(dataset.name)
            keys = "|".join(filter(None, (_EMOTION_KEYS, _ANSWER_KEYS, topic)))
            return (Vocabulary(labels, keys, topic=topic),)
        case Joint(emotions, intents):
            return (
                Vocabulary(emotions, _EMOTION_KEYS, shared="neutral"),
                Vocabulary(intents, _INTENT_KEYS, shared="neutral"),
            )
        case _:
            return ()
