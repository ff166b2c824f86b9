"""What video and sound add: each variant against those that differ only in having fewer modalities."""

import json
from collections import defaultdict
from itertools import permutations

import polars as pl

from emobench_assets.datasets.datasets import Datasets
from emobench_assets.datasets.metrics import headline_metric
from emobench_assets.llm.spec import MODALITIES, settings_in_key
from emobench_assets.results.pairs import (
    ABLATIONS,
    Replies,
    caveats_of_sides,
    compare_metrics,
    corrected,
    difference_columns,
    pair_samples,
    remarks,
    result_row,
    split_replies,
)
from emobench_assets.results.records import EvaluationId
from emobench_assets.store.sent import modalities
from emobench_assets.store.table import Row
from emobench_assets.study.caveats import Caveat

_VIDEO_SETTINGS = settings_in_key("with video")


def compute_ablations(
    predictions: pl.DataFrame, judgments: pl.DataFrame, evaluations: pl.DataFrame, datasets: Datasets
) -> pl.DataFrame:
    """The `ablations` table. An import takes no part, since its settings are not known."""
    replies = split_replies(predictions, judgments)
    settings = {
        EvaluationId.of(row): json.loads(row["setup"]) for row in evaluations.drop_nulls("setup").to_dicts()
    }
    # Equal token counts show nothing where a server gives every request the same count.
    counts_vary = pl.col("input_tokens").drop_nulls().n_unique().over("model") > 1
    counting_models = set(predictions.filter(counts_vary)["model"].unique())
    by_variants: dict[tuple[EvaluationId, str], list[Row]] = defaultdict(list)
    for base, id_ in permutations(sorted(replies.keys() & settings.keys()), 2):
        is_same_data = base._replace(variant=id_.variant) == id_
        if not (added := is_same_data and added_modalities(settings[base], settings[id_])):
            continue
        dataset = datasets[id_.subject]
        metric, pairs = headline_metric(dataset), pair_samples(dataset, replies[base], replies[id_])
        if not (test := compare_metrics(dataset, pairs, metric).get(metric)):
            continue
        caveats = caveats_of_sides({side.variant: replies[side].procedure_caveats() for side in (base, id_)})
        if id_.model in counting_models and _has_same_token_counts(replies[base], replies[id_]):
            sentence = (
                f"The token counts show that the model did not receive the {' or '.join(added)}:"
                f" they are those of {base.variant}."
            )
            caveats.append(Caveat("media_dropped", sentence))
        by_variants[id_.across_subjects, base.variant].append(
            result_row(id_, [*caveats, *remarks(test.note)])
            | difference_columns(metric, test)
            | {"dataset": id_.subject, "added": "+".join(added)}
            | {"base_variant": base.variant, "base_value": test.first}
        )
    return ABLATIONS.frame(row for _, rows in sorted(by_variants.items()) for row in corrected(rows))


def _has_same_token_counts(base: Replies, more: Replies) -> bool:
    """Whether most requests that held more media than before were counted as no more tokens."""
    media = modalities(pl.col("sent"))
    before, after = (side.rows.select("sample_id", "input_tokens", media=media) for side in (base, more))
    pairs = before.join(after, on="sample_id").drop_nulls().filter(pl.col("media") != pl.col("media_right"))
    return bool((pairs["input_tokens"] == pairs["input_tokens_right"]).sum() > pairs.height / 2)


def added_modalities(base: Row, settings: Row) -> list[str]:
    """The modalities that `settings` add to `base`; none if the two differ in anything else."""
    fewer, more = set(base["modalities"]), set(settings["modalities"])
    differing = {name for name in {*base, *settings} if base.get(name) != settings.get(name)}
    may_differ = {"modalities", "sound_in_video", *(() if "video" in fewer else _VIDEO_SETTINGS)}
    if fewer < more and differing <= may_differ:
        return [modality for modality in MODALITIES if modality in more - fewer]
    return []
