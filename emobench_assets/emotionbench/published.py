"""The published figures: 22 models' PANAS scores, and people's (Huang et al., NeurIPS 2024)."""

from pathlib import Path

import polars as pl

from emobench_assets.emotionbench.schema import EMOTIONBENCH_PUBLISHED, HUMAN_PANAS
from emobench_assets.store.table import Table

_DATA = Path(__file__).parent / "data"


def published_scores() -> pl.DataFrame:
    """Mean scores from the EmotionBench website."""
    return _read(EMOTIONBENCH_PUBLISHED)


def human_panas() -> pl.DataFrame:
    """1,266 people before and after a situation, recomputed from the authors' crowd study."""
    return _read(HUMAN_PANAS)


def _read(table: Table) -> pl.DataFrame:
    return pl.read_csv((_DATA / f"{table.name}.csv").read_bytes(), schema=table.polars_schema)
