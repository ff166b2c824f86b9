"""Free text, such as an explanation, which a judge and the text metrics compare with a reference.

BLEU and ROUGE take each Chinese character as a token.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

from emobench_assets.datasets.gold import is_missing
from emobench_assets.datasets.tasks.base import ResultFormat, StandIn, UserTask
from emobench_assets.files.records import Record
from emobench_assets.files.text import quoted
from emobench_assets.llm.status import is_refusal

if TYPE_CHECKING:
    from emobench_assets.datasets.metrics import Metric


@dataclass(frozen=True)
class Generation(UserTask):
    is_judged = True
    stand_in = StandIn("avg_rouge", "Compared by ROUGE, as no judge has scored most pairs.")
    gold_title = "Reference"
    result_format = ResultFormat("free text", "video", ("reference",), ("prediction",))
    finished = re.compile(r"""(?s).*(?:[.!?]['"’”)]?(?=\s|\Z)|[。！？])""")
    kind = "free text"
    flag = "free_text"
    flag_options: ClassVar = {
        "action": "store_true",
        "help": "the model answers in its own words, and the label is a reference answer",
    }
    question = "What do the people in this {what} feel, and why? Answer in a few sentences."

    @property
    def metrics(self) -> Sequence[Metric]:
        from emobench_assets.datasets.metrics import JudgeScore, MeanScore, bert_scores, each_pair

        return (
            JudgeScore(),
            MeanScore("avg_bleu", each_pair(bleu)),
            MeanScore("avg_rouge", each_pair(rouge)),
            MeanScore("avg_bert", bert_scores, is_in_drift=False),
        )

    def gold(self, text: str) -> str:
        return text.strip()

    def gold_cell(self, record: Record, column: str) -> str:
        if is_missing(answer := record.text(column).strip()):
            raise record.error(
                f"{quoted(answer)} in {quoted(column)} stands for a missing answer. Fill it in, or remove the record."
            )
        return answer

    def read_answer(self, text: str, prompt: str, is_whole: bool) -> str | None:
        return text if re.search(r"\w", text) and not is_refusal(text) else None

    def shown_answer(self, predicted: str | None, reply: str | None) -> str | None:
        """A reply is its own answer. Only an import has an answer and no reply."""
        return None if reply else predicted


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
