"""The published figures: 22 models' PANAS scores, and people's (Huang et al., NeurIPS 2024)."""

from pathlib import Path

import polars as pl

from emobench_assets.emotionbench.schema import EMOTIONBENCH_PUBLISHED, HUMAN_PANAS
from emobench_assets.store.table import Table

_DATA = Path(__file__).parent / "data"


def published_scores() -> pl.DataFrame:
    """Mean scores from the EmotionBench website."""
    return _read("emotionbench_published.csv", EMOTIONBENCH_PUBLISHED)


def human_figures() -> pl.DataFrame:
    """1,266 people before and after a situation, recomputed from the authors' crowd study."""
    return _read("human_panas.csv", HUMAN_PANAS)


def _read(name: str, table: Table) -> pl.DataFrame:
    return pl.read_csv((_DATA / name).read_bytes(), schema=table.polars_schema)
