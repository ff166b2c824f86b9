"""The words that stand for each label, and the keys under which a reply gives one."""

import re
from dataclasses import dataclass
from functools import cache

from emobench_assets.samples.datasets import Classification, Dataset, Joint

_STRONG = r"(?:strong(?:ly)?|very|extremely|highly)[ -]?"
_WEAK = r"(?:weak(?:ly)?|slight(?:ly)?|mild(?:ly)?)[ -]?"
_HAPPY = "happy|happiness|joy|joyful|joyous|开心|高兴|快乐|喜悦"
_SAD = "sad|sadness|saddened|sorrow|sorrowful|悲伤|伤心|难过"
_ANGRY = "angry|anger|angered|愤怒|生气"
_FEARFUL = "fear|fearful|afraid|scared|frightened|恐惧|害怕"
_SURPRISED = "surprise|surprised|惊讶"

# In "no sign of it" and "her true feelings" these words answer nothing.
_ALONE = r"(?! (?!(?:because|since|as|given|or|and|but|based|due|for|in|with)\b)\w|-\w)"
_OPENS = r"(?:(?<!\w )|(?<=answer is )|(?<=would be )|(?<=say )|(?<=think )|(?<=actually )|(?<=so ))"
_REPLIES = (
    r"(?! (?!(?:it|this|he|she|they|there|because|or)\b)\w|-\w)"
    r"(?!,? (?:i (?:can (?:help|do|assist)|cannot|will|am unable|do not know|understand)|i'll|here|sorry)\b)"
)

# Only forms of a label and its exact synonyms: "excited" and "anxious" lie between labels.
_FORMS = {
    "neutral": "neutral|neutrality|中性|中立",
    "calm": "calm|calmly|calmness",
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
    "negative": "negative|negativity|消极|负面",
    "positive": "positive|positivity|积极|正面",
    "strong negative": _STRONG + "negative",
    "weak negative": _WEAK + "negative",
    "weak positive": _WEAK + "positive",
    "strong positive": _STRONG + "positive",
    "true": f"true{_ALONE}|{_OPENS}(?:yes|yep){_REPLIES}",
    "false": f"false{_ALONE}|{_OPENS}(?:no|nope){_REPLIES}",
    "questioning": f"questioning|(?<!the )(?<!your )(?<!this )question{_ALONE}",
    "agreeing": f"agreeing|agreement|(?<!i )agree{_ALONE}",
    "acknowledging": "acknowledging|acknowledge?ment|(?<!i )acknowledge",
    "encouraging": "encouraging|encouragement|(?<!i )encourage",
    "consoling": "consoling|consolation|console",
    "suggesting": f"(?<!, )suggesting|suggesting{_ALONE}|suggestion|suggest{_ALONE}",
    "wishing": f"wishing|wish{_ALONE}",
}

# Any of these that is not one of a dataset's labels can still be half of a reply's answer.
_FEELINGS = "|".join(
    (
        *(_HAPPY, _SAD, _ANGRY, _FEARFUL, _SURPRISED, _FORMS["disgust"], _FORMS["worried"]),
        "calm(?:ness)?|confus(?:ed|ion)|excite(?:d|ment)|frustrat(?:ed|ion)|anxious|anxiety|nervous(?:ness)?",
        "relie(?:f|ved)|embarrass(?:ed|ment)|disappoint(?:ed|ment)|annoy(?:ed|ance)|amuse(?:d|ment)|bored(?:om)?",
        "shock(?:ed)?|contempt(?:uous)?|ashamed|shame|guilty?|jealousy?|proud|pride|curious|curiosity",
    )
)

# What a true-or-false dataset asks about: to affirm it is true, and to deny it is false.
_TOPICS = {"funny": "funny|humou?r|humou?rous", "MUSTARD": "sarcasm|sarcastic"}

_EMOTION_KEYS = "emotions?|sentiment|feeling|mood|polarity|情绪|情感"
_INTENT_KEYS = "intents?|intention|意图"
_ANSWER_KEYS = (
    "answer|label|prediction|classification|class|category|result|output|response|verdict|conclusion|答案"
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

    def label_of(self, words: str) -> str | None:
        """The label that `words` are, whole."""
        return next((label for label in self.labels if re.fullmatch(_FORMS[label], words)), None)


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
