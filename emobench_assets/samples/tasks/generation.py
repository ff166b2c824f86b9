"""Free text, such as an explanation, which a judge and the text metrics compare with a reference."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from emobench_assets.files.records import Record
from emobench_assets.files.text import quoted
from emobench_assets.llm.status import is_refusal
from emobench_assets.samples.gold import is_missing
from emobench_assets.samples.tasks.base import ResultFormat, UserTask
from emobench_assets.samples.text_overlap import bleu, rouge

if TYPE_CHECKING:
    from emobench_assets.samples.metrics import Metric


@dataclass(frozen=True)
class Generation(UserTask):
    is_free_text = True
    result_format = ResultFormat("free text", "video", ("reference",), ("prediction",))
    finished = re.compile(r"""(?s).*(?:[.!?]['"’”)]?(?=\s|\Z)|[。！？])""")
    kind = "free text"
    flag = "free_text"
    flag_options: ClassVar = {
        "action": "store_true",
        "help": "the label is a reference answer, and not a class",
    }
    question = "What do the people in this {what} feel, and why? Answer in a few sentences."

    @property
    def metrics(self) -> Sequence[Metric]:
        from emobench_assets.samples.metrics import BertScore, JudgeScore, MeanScore

        return JudgeScore(), MeanScore("avg_bleu", bleu), MeanScore("avg_rouge", rouge), BertScore()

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
