"""What video and sound add: each variant against those that differ only in having fewer modalities."""

from itertools import groupby, permutations

import polars as pl

from emobench_assets.analysis.evaluations import split_evaluations
from emobench_assets.analysis.rows import Row, correct_together, difference_row
from emobench_assets.analysis.sample_pairs import compare_metric, pair_samples
from emobench_assets.analysis.schema import ABLATIONS
from emobench_assets.emobench_m.datasets import DATASETS
from emobench_assets.emobench_m.leaderboard import headline_metric
from emobench_assets.llm.spec import MODALITIES

_VIDEO_SETTINGS = ("frames", "frame_size", "video_url")


def compute_ablations(predictions: pl.DataFrame, judgments: pl.DataFrame) -> pl.DataFrame:
    """The `ablations` table."""
    evaluations = split_evaluations(predictions, judgments, "dataset")
    families: dict[tuple[str, ...], list[Row]] = {}
    for _, keys in groupby(evaluations, lambda key: (key.model, key.round)):
        for base, key in permutations(keys, 2):
            same_data = (base.edition, base.subject) == (key.edition, key.subject)
            added = added_modalities(base.variant, key.variant) if same_data else None
            if not added:
                continue
            metric = headline_metric(DATASETS[key.subject])
            test = compare_metric(metric, pair_samples(key.subject, evaluations[base], evaluations[key]))
            if test:
                own = {"base_variant": base.variant, "added": "+".join(added), "base_value": test.first}
                family = families.setdefault(
                    (key.model, key.round, key.variant, key.edition, base.variant), []
                )
                family.append(difference_row(key, metric, test) | own | {"dataset": key.subject})
    return ABLATIONS.frame(row for _, family in sorted(families.items()) for row in correct_together(family))


def added_modalities(base_variant: str, variant: str) -> list[str]:
    """The modalities that `variant` adds to `base_variant`; none if the two differ in anything else."""
    (base, base_settings), (own, settings) = _parse(base_variant), _parse(variant)
    if "video" not in base:
        settings = {setting for setting in settings if setting.partition("=")[0] not in _VIDEO_SETTINGS}
    if base < own and settings == base_settings:
        return [modality for modality in MODALITIES if modality in own - base]
    return []


def _parse(variant: str) -> tuple[set[str], set[str]]:
    modalities, *settings = variant.split(",")
    return set(modalities.split("+")), set(settings)
