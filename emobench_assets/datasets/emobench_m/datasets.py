"""EmoBench-M's 13 datasets, with their labels and the other words for those."""

import re
from dataclasses import replace
from itertools import product

from emobench_assets.datasets.datasets import Dataset
from emobench_assets.datasets.tasks.classification import Classification
from emobench_assets.datasets.tasks.generation import Generation
from emobench_assets.datasets.tasks.joint import Joint

# The other words for a label are only its forms and exact synonyms: "excited" lies between two labels.
_POLES = {"negative": "negative|消极|负面|负向", "positive": "positive|积极|正面|正向"}
_DEGREES = {
    "strong": "strong |strongly |very |extremely |highly |强|强烈|强烈的|非常|十分|极其|极度|高度",
    "weak": "weak |weakly |slight |slightly |mild |mildly |弱|微弱|轻微|轻微的|轻度|略微|稍微|有点|略带",
}
_WORD_GROUPS = (
    "neutral|neutrality|中性|中立",
    "calm|calmly|calmness|平静",
    "happy|happiness|joy|joyful|joyous|开心|高兴|快乐|喜悦|愉快",
    "sad|sadness|saddened|sorrow|sorrowful|悲伤|伤心|难过",
    "angry|anger|angered|愤怒|生气",
    "fear|fearful|afraid|scared|frightened|恐惧|害怕",
    "surprise|surprised|惊讶|吃惊|惊奇",
    "disgust|disgusted|厌恶",
    "worried|worry|担心|担忧",
    f"{_POLES['negative']}|negativity",
    f"{_POLES['positive']}|positivity",
    *(
        "|".join([*map("".join, product(degrees.split("|"), words.split("|"))), f"{pole} ({degree})"])
        for (degree, degrees), (pole, words) in product(_DEGREES.items(), _POLES.items())
    ),
    "questioning|question|提问|询问|质疑",
    "agreeing|agreement|agree|同意|赞同",
    "acknowledging|acknowledgement|acknowledgment|acknowledge|确认|认可",
    "encouraging|encouragement|encourage|鼓励",
    "consoling|consolation|console|安慰",
    "suggesting|suggestion|suggest|建议",
    "wishing|wish|祝愿|祝福",
)
_YES, _NO = "true|yes|yep|是|是的|对|對|真", "false|no|nope|否|不|不是|不是的|没有|假"
_NOT = ("not ", "not a ", "no ", "non ", "non", "un", "不", "不是", "非", "无", "没有")
_SYNONYMS = tuple(tuple(group.split("|")) for group in _WORD_GROUPS)


def _one_of(*labels: str) -> Classification:
    return Classification(labels, _SYNONYMS)


def _true_or_false(asked: str) -> Classification:
    """`asked` has the words for what the dataset asks about: to name it is true, and to deny it is false."""
    denied = map("".join, product(_NOT, asked.split("|")))
    return Classification(("true", "false"), ((*f"{_YES}|{asked}".split("|"),), (*_NO.split("|"), *denied)))


_SONG = _one_of("neutral", "calm", "happy", "sad", "angry", "fearful")
_SPEECH = _one_of(*_SONG.labels, "surprised", "disgust")
_POLARITY = _one_of("neutral", "negative", "positive")
_STRENGTH = _one_of("strong negative", "weak negative", "neutral", "weak positive", "strong positive")
_MER = _one_of("happy", "sad", "neutral", "angry", "worried", "surprise")
_MELD = _one_of("neutral", "surprise", "fear", "sadness", "joy", "disgust", "anger")
_HUMOUR = _true_or_false("funny|humorous|humourous|humor|humour|幽默|幽默感|有幽默|好笑|搞笑")
_SARCASM = _true_or_false("sarcastic|sarcasm|讽刺|反讽")
_EMOTION_AND_INTENT = Joint(
    ("happy", "surprise", "sad", "disgust", "anger", "fear", "neutral"),
    (
        *("questioning", "agreeing", "acknowledging", "encouraging"),
        *("consoling", "suggesting", "wishing", "neutral"),
    ),
    _SYNONYMS,
)

_ACTOR = r"(?:^|/)(?:\d\d-){6}(\d\d)\.\w+$"
_DIALOGUE = r"(?:^|[/_])(dia_?\d+)_utt_?\d+\.\w+$"
_YOUTUBE_VIDEO = r"(?:^|/)([\w-]{11})(?:/|_|\$_\$)\d+\.\w+$"
_SOURCE_VIDEO = r"(?:^|/)([a-z]+\d*_\d{4})(?:/|_|\$_\$)\d+\.\w+$"

_USUAL_NAMES = {
    **{
        "RAVDSS_song": "RAVDESS song",
        "RAVDSS_speech": "RAVDESS speech",
        "MOSI": "CMU-MOSI",
        "MOSEI": "CMU-MOSEI",
    },
    **{"FGMSA": "FMSA-SC", "mer2023": "MER2023", "ch-simsv2s": "CH-SIMS v2", "SIMS": "CH-SIMS"},
    **{"funny": "UR-FUNNY", "MUSTARD": "MUStARD", "smile": "SMILE"},
}

DATASETS = {
    dataset.name: replace(dataset, usual_name=_USUAL_NAMES.get(dataset.name, ""))
    for dataset in (
        Dataset("RAVDSS_song", "SOER", "FER", _SONG, 500, _ACTOR),
        Dataset("RAVDSS_speech", "SPER", "FER", _SPEECH, 500, _ACTOR),
        Dataset("MOSI", "OSA", "FER", _POLARITY, 500, _YOUTUBE_VIDEO),
        Dataset("MOSEI", "EIA", "FER", _POLARITY, 500, _YOUTUBE_VIDEO),
        Dataset("FGMSA", "SEA", "FER", _STRENGTH, 250),
        Dataset("mer2023", "FGDEA", "CEU", _MER, 411),
        Dataset("ch-simsv2s", "PEA", "CEU", _POLARITY, 500, _SOURCE_VIDEO),
        Dataset("SIMS", "FCDEA", "CEU", _POLARITY, 457, _SOURCE_VIDEO),
        Dataset("MC-EIU", "CEIA", "CEU", _EMOTION_AND_INTENT, 500, _DIALOGUE),
        Dataset("MELD", "MPDER", "CEU", _MELD, 500, _DIALOGUE),
        Dataset("funny", "HU", "SCEA", _HUMOUR, 448, question="Is it humorous?"),
        # MUStARD's 1_ and 2_ prefixes name two sources of clips, not scenes, so its clips stand alone.
        Dataset("MUSTARD", "SD", "SCEA", _SARCASM, 500, question="Is it sarcastic?"),
        Dataset("smile", "LR", "SCEA", Generation(), 80),
    )
}


def clips_folder(dataset: Dataset) -> str:
    """The dataset's folder under the benchmark's dataset/."""
    return {"SIMS": "SIMS_test"}.get(dataset.name, dataset.name)


def datasets_named_in(text: str) -> list[Dataset]:
    """The datasets that a file's name or a path mentions, such as MOSI in MOSI_test_500.json."""
    words = f" {_words(text).replace('ravdess', 'ravdss')} "
    return [dataset for dataset in DATASETS.values() if f" {_words(dataset.name)} " in words]


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower()))
