import json

import numpy as np
import polars as pl
import pytest

from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.results.ablations import added_modalities, compute_ablations
from emobench_assets_tests.results.results import (
    NO_JUDGMENTS,
    NO_PREDICTIONS,
    evaluations,
    judgments,
    predictions,
    settings,
)


def ablations(frame, judged=NO_JUDGMENTS):
    return compute_ablations(frame, judged, evaluations(frame), DATASETS)


@pytest.mark.parametrize(
    ("base", "variant", "added"),
    [
        (settings("text"), settings("text+video"), ["video"]),
        (settings("text"), settings("text+video+audio", frames=4, frame_size=256), ["video", "audio"]),
        (settings("text", constrained=True), settings("text+video", frames=4, constrained=True), ["video"]),
        (settings("text+video", frames=4), settings("text+video+audio", frames=4), ["audio"]),
        (settings("video"), settings("audio+video"), ["audio"]),
        (settings("text"), settings("video"), []),
        (settings("text+video", frames=4), settings("text+video+audio"), []),
        (settings("text"), settings("text+video", temperature=0.7), []),
        (settings("text"), settings("text+video", platform="other"), []),
        (settings("text+video"), settings("text"), []),
        (settings("text+audio"), settings("text+video"), []),
        (settings("text+video"), settings("text+video", frames=4), []),
    ],
)
def test_variants_pair_only_where_modalities_alone_differ(base, variant, added):
    assert added_modalities(json.loads(base), json.loads(variant)) == added


def test_video_that_helps_is_found_and_video_that_is_ignored_is_not():
    def pair(dataset, gain):
        text, video = np.arange(100) < 50, np.arange(100) < 50 + gain
        return [predictions(text, dataset), predictions(video, dataset, variant="text+video")]

    frame = pl.concat([*pair("MELD", 20), *pair("MOSI", 0), *pair("smile", 0)])
    judged = pl.concat([judgments([5] * 100), judgments([5, 7] * 50, variant="text+video")])
    found = ablations(frame, judged)
    assert found.select("variant", "base_variant", "added", "pairs").unique().rows() == [
        ("text+video", "text", "video", 100)
    ]
    assert found.select(
        "dataset", "measure", pl.col("base_value", "diff").round(9), pl.col("p") < 0.05
    ).rows() == [
        ("MELD", "accuracy", 0.5, 0.2, True),
        ("MOSI", "accuracy", 0.5, 0.0, False),
        ("smile", "judge_score", 0.5, 0.1, True),
    ]
    alone = ablations(frame.filter(dataset="MELD"))
    assert found["p"][0] == pytest.approx(2 * alone["p"][0])


@pytest.mark.parametrize("key", ["model", "round", "edition", "content_hash"])
def test_nothing_pairs_across_models_rounds_or_data(key):
    frame = pl.concat([predictions([1, 0]), predictions([1, 1], variant="text+video", **{key: "other"})])
    assert ablations(frame).equals(ablations(NO_PREDICTIONS))


def test_an_import_pairs_with_nothing():
    assert ablations(pl.concat([predictions([1, 0], variant=own) for own in ("imported", "text")])).is_empty()
