"""What each metric's number means, for everything that shows one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Measure:
    title: str
    is_share: bool = True
    """Whether it is shown in points, from 0 to 100."""
    is_loss: bool = False
    """Whether lower is better."""

    @property
    def factor(self) -> int:
        return 100 if self.is_share else 1

    @property
    def form(self) -> str:
        """The format of its value times `factor`."""
        return ".1f" if self.is_share else ".3f"

    @property
    def unit(self) -> str:
        return "%" if self.is_share else ""

    def merit(self, value: float) -> float:
        """Higher for the better value."""
        return -value if self.is_loss else value


_MEASURES = {
    "accuracy_answered": Measure("accuracy of the answered"),
    "f1_score": Measure("F1"),
    "macro_f1": Measure("macro F1"),
    "macro_precision": Measure("macro precision"),
    "macro_recall": Measure("macro recall (UAR)"),
    "micro_f1": Measure("micro F1"),
    "jaccard": Measure("Jaccard index"),
    "avg_bleu": Measure("BLEU"),
    "avg_rouge": Measure("ROUGE"),
    "avg_bert": Measure("BERTScore"),
    "judge_score": Measure("judge's score"),
    "failure_share": Measure("share of unreadable replies", is_loss=True),
    "eq_bench": Measure("EQ-Bench score"),
    "eq_bench_answered": Measure("EQ-Bench score of the answered"),
    "wheel_f1": Measure("wheel F1"),
    "wheel_precision": Measure("wheel precision"),
    "wheel_recall": Measure("wheel recall"),
    "pearson": Measure("Pearson's r", is_share=False),
    "spearman": Measure("Spearman's rho", is_share=False),
    "ccc": Measure("concordance (CCC)", is_share=False),
    "mae": Measure("mean absolute error", is_share=False, is_loss=True),
    "log_loss": Measure("log loss", is_share=False, is_loss=True),
    "brier": Measure("Brier score", is_share=False, is_loss=True),
    "ece": Measure("calibration error (ECE)", is_share=False, is_loss=True),
    "js_distance": Measure("distance from people's votes", is_share=False, is_loss=True),
}


def measure_of(metric: str) -> Measure:
    """One that is not listed is a share, of which more is better."""
    return _MEASURES.get(metric) or Measure(metric)
