"""BLEU and ROUGE of an explanation against its reference, with each Chinese character as a token."""

import re
import warnings
from functools import cache
from typing import Any

_CHINESE = re.compile("([\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af])")


def bleu(prediction: str, reference: str) -> float:
    """NLTK's unsmoothed sentence BLEU-4 on whitespace tokens."""
    from nltk.translate.bleu_score import sentence_bleu

    predicted, expected = (_CHINESE.sub(r" \1 ", text).split() for text in (prediction, reference))
    if not predicted or not expected:
        return 0.0
    with warnings.catch_warnings():
        # NLTK recommends smoothing whenever no 4-gram matches; the benchmark is defined without it.
        warnings.filterwarnings("ignore", r"\s*The hypothesis contains 0 counts", UserWarning)
        return float(sentence_bleu([expected], predicted))


def rouge(prediction: str, reference: str) -> float:
    """The F measure of stemmed ROUGE-L."""
    return float(_rouge_scorer().score(reference, prediction)["rougeL"].fmeasure)


class _Tokenizer:
    """rouge-score's own tokens, and the Chinese characters that it drops."""

    def __init__(self) -> None:
        from rouge_score.tokenizers import DefaultTokenizer

        self._english = DefaultTokenizer(use_stemmer=True)

    def tokenize(self, text: str) -> list[str]:
        tokens: list[str] = []
        for part in _CHINESE.split(text):
            tokens += [part] if _CHINESE.match(part) else self._english.tokenize(part)
        return tokens


@cache
def _rouge_scorer() -> Any:
    from rouge_score.rouge_scorer import RougeScorer

    return RougeScorer(["rougeL"], tokenizer=_Tokenizer())
