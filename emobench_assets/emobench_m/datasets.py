"""EmoBench-M's 13 datasets, as rows."""

import re
from dataclasses import replace

from emobench_assets.emobench_m.synonyms import synonyms_for
from emobench_assets.samples.datasets import Classification, Dataset, Generation, Joint

_SONG = Classification(("neutral", "calm", "happy", "sad", "angry", "fearful"))
_SPEECH = Classification((*_SONG.labels, "surprised", "disgust"))
_POLARITY = Classification(("neutral", "negative", "positive"))
_STRENGTH = Classification(
    ("strong negative", "weak negative", "neutral", "weak positive", "strong positive")
)
_MER = Classification(("happy", "sad", "neutral", "angry", "worried", "surprise"))
_MELD = Classification(("neutral", "surprise", "fear", "sadness", "joy", "disgust", "anger"))
_TRUTH = Classification(("true", "false"))
_EMOTION_AND_INTENT = Joint(
    ("happy", "surprise", "sad", "disgust", "anger", "fear", "neutral"),
    (
        *("questioning", "agreeing", "acknowledging", "encouraging"),
        *("consoling", "suggesting", "wishing", "neutral"),
    ),
)

_ACTOR = r"(?:^|/)(?:\d\d-){6}(\d\d)\.\w+$"
_DIALOGUE = r"(?:^|[/_])(dia_?\d+)_utt_?\d+\.\w+$"
_YOUTUBE_VIDEO = r"(?:^|/)([\w-]{11})(?:/|_|\$_\$)\d+\.\w+$"
_SOURCE_VIDEO = r"(?:^|/)([a-z]+\d*_\d{4})(?:/|_|\$_\$)\d+\.\w+$"

DATASETS = {
    dataset.name: replace(dataset, synonyms=synonyms_for(dataset.name))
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
        Dataset("funny", "HU", "SCEA", _TRUTH, 448, question="Is it humorous?"),
        # MUStARD's 1_ and 2_ prefixes name two sources of clips, not scenes, so its clips stand alone.
        Dataset("MUSTARD", "SD", "SCEA", _TRUTH, 500, question="Is it sarcastic?"),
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
