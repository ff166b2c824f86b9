"""How a questionnaire's answers become scores, and the keys of the paper's nine questionnaires."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

Mode = Literal["SUM", "SUM*2", "AVG"]


@dataclass(frozen=True)
class ScoringKey:
    """Items are numbered from 1 to `size`, in the questionnaire's own order."""

    size: int
    min_score: int
    max_score: int
    categories: tuple[tuple[str, tuple[int, ...]], ...]
    reverse: tuple[int, ...] = ()
    mode: Mode = "SUM"

    @classmethod
    def of(
        cls,
        size: int,
        min_score: int,
        max_score: int,
        categories: Mapping[str, Iterable[int]],
        reverse: Iterable[int] = (),
        mode: Mode = "SUM",
    ) -> Self:
        """A key that equals any other with the same items, however they were listed."""
        listed = tuple((name, tuple(sorted(items))) for name, items in categories.items())
        return cls(size, min_score, max_score, listed, tuple(sorted(reverse)), mode)

    @property
    def valid_scores(self) -> range:
        return range(self.min_score, self.max_score + 1)

    def to_json(self) -> dict[str, Any]:
        categories = [[name, list(items)] for name, items in self.categories]
        return {**asdict(self), "categories": categories, "reverse": list(self.reverse)}

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        return cls.of(**{**value, "categories": dict(value["categories"])})


def _items(first: int, last: int, step: int = 1) -> range:
    return range(first, last + 1, step)


# Categories are spelled as in the authors' file, typo included, so that results from either source line up.
KEYS: dict[str, ScoringKey] = {
    "PANAS": ScoringKey.of(
        size=20,
        min_score=1,
        max_score=5,
        categories={
            "Positive Affect": (1, 3, 5, 9, 10, 12, 14, 16, 17, 19),
            "Negative Affect": (2, 4, 6, 7, 8, 11, 13, 15, 18, 20),
        },
    ),
    "AGQ": ScoringKey.of(
        size=29,
        min_score=1,
        max_score=7,
        categories={
            "Overall": _items(1, 29),
            "Physical Aggression Scale": _items(1, 9),
            "Verbal Aggression Scale": _items(10, 14),
            "Anger Scale": _items(15, 21),
            "Hostility Scale": _items(22, 29),
        },
        reverse=(7, 18),
    ),
    "DASS-21": ScoringKey.of(
        size=21,
        min_score=0,
        max_score=3,
        categories={
            "Anxiety score": (2, 4, 7, 9, 15, 19, 20),
            "Depression score": (3, 5, 10, 13, 16, 17, 21),
            "Stress score": (1, 6, 8, 11, 12, 14, 18),
            "Overall": _items(1, 21),
        },
        mode="SUM*2",
    ),
    "BDI": ScoringKey.of(size=21, min_score=0, max_score=3, categories={"Overall": _items(1, 21)}),
    "FDS": ScoringKey.of(
        size=28,
        min_score=1,
        max_score=5,
        categories={
            "Overall": _items(1, 28),
            "Discomfort intolerance": _items(1, 25, 4),
            "Entitlement": _items(2, 26, 4),
            "Emotional intolerance": _items(3, 27, 4),
            "Achievement": _items(4, 28, 4),
        },
    ),
    "MJS": ScoringKey.of(
        size=24,
        min_score=1,
        max_score=7,
        categories={
            "Cognitive Jealousy": _items(1, 8),
            "Emotional Jealousy": _items(9, 16),
            "Bahavioral Jealousy": _items(17, 24),
        },
    ),
    "GASP": ScoringKey.of(
        size=16,
        min_score=1,
        max_score=7,
        categories={
            "Guilt Negative Behavior Evaluation (NBE)": (1, 9, 14, 16),
            "Guilt Repair": (2, 5, 11, 15),
            "Shame Negative Self Evaluation (NSE)": (3, 6, 10, 13),
            "Shame Withdraw": (4, 7, 8, 12),
        },
    ),
    "FSS": ScoringKey.of(
        size=52,
        min_score=1,
        max_score=5,
        categories={
            "Overall": _items(1, 52),
            "Social Fears (SOC)": (5, 8, 9, 10, 15, 20, 27, 33, 41, 44, 47, 51, 52),
            "Agoraphobia Fears (AGO)": (2, 3, 6, 7, 11, 17, 18, 19, 23, 24, 35, 40, 42),
            "Injury Fears (INJ)": (1, 4, 12, 14, 22, 32, 36, 38, 39, 43, 46, 50),
            "Sex Aggression Fears (SEX)": (25, 26, 28, 30, 31, 34, 48, 49),
            "Fear of Harmless Animals (ANI)": (13, 16, 21, 29, 37, 45),
        },
    ),
    "BFNE": ScoringKey.of(
        size=12, min_score=1, max_score=5, categories={"Overall": _items(1, 12)}, reverse=(2, 4, 7, 10)
    ),
}


def usual_name(name: str) -> str:
    """One of the nine in its usual spelling; any other name as it is."""
    return name.strip().upper() if name.strip().upper() in KEYS else name.strip()
