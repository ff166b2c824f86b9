"""The caveats on a dataset's scores."""

from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl

from emobench_assets.datasets.datasets import Datasets
from emobench_assets.datasets.metrics import SCORED
from emobench_assets.datasets.predictions import every_reply
from emobench_assets.datasets.probabilities import count_impossible
from emobench_assets.datasets.schema import IS_SHOWN, METRICS
from emobench_assets.datasets.second_reader import BY_MODEL
from emobench_assets.llm.status import OK
from emobench_assets.stats.paired import ALPHA
from emobench_assets.stats.significance import hypergeometric_tail
from emobench_assets.store.journal_entries import Mark
from emobench_assets.store.sent import has_modality, has_setting, is_marked
from emobench_assets.store.table import RESULT_KEYS, Row
from emobench_assets.study.caveats import (
    Caveat,
    Kind,
    clip_times,
    mixture_caveats,
    note_of,
    noted,
    origins,
    procedure_caveats,
    request_caveats,
)
from emobench_assets.study.variants import RequestSettings, variant_name

_KEYS = [*RESULT_KEYS, "dataset"]
_LACKING: dict[str, tuple[Kind, str]] = {
    "predicted": (
        "unread_ratings",
        "{n:,} of {size:,} replies hold no rating on the scale, and are left out.",
    ),
    "probabilities": (
        "no_probabilities",
        "{n:,} of {size:,} replies give no probabilities, and their metrics leave them out.",
    ),
    "human_votes": ("no_human_votes", "{n:,} of {size:,} samples have no votes of people to be set against."),
}
"""By the column that a metric needs."""


def note_metrics(
    metrics: pl.DataFrame,
    predictions: pl.DataFrame,
    judgments: pl.DataFrame,
    annotations: pl.DataFrame,
    reader: RequestSettings | None,
    datasets: Datasets,
) -> pl.DataFrame:
    """The `metrics` table with its caveats."""
    by_evaluation = predictions.drop("reply").filter(SCORED).partition_by(_KEYS, as_dict=True)
    verdicts = judgments.partition_by(*_KEYS, "judge", as_dict=True)
    probes, rows = set(predictions.filter(~IS_SHOWN).select(_KEYS).unique().rows()), []
    for keys, scores in metrics.rows_by_key(_KEYS, named=True, include_key=True).items():
        scored, dataset = by_evaluation.get(keys, predictions.clear()), datasets[scores[0]["dataset"]]
        samples = annotations.filter(dataset=dataset.name, edition=scores[0]["edition"])
        replies = every_reply(scored)
        columns = origins(replies) | clip_times(replies) | {"is_probe": keys in probes or None}
        caveats = [
            *mixture_caveats([columns]),
            *procedure_caveats(replies),
            *request_caveats(replies),
            *_other_gold(scored, samples),
        ]
        if dataset.task.has_labels:
            caveats += _skew(scored, samples)
        if reader and not dataset.task.is_judged:
            caveats += _second_readings(scored, reader)
        if missing := dataset.task.missing:
            caveats.append(Caveat("not_scored", missing))
        caveats += _sound_after_pictures(replies)
        # Beside a score that counts them, one that leaves unread replies out says so by its name.
        needs = {
            each.name: each.needs for each in dataset.task.metrics if not each.name.endswith("_answered")
        }
        for row in scores:
            judging = _judging(verdicts[*keys, row["judge"]]) if row["judge"] else ()
            of_metric = _on_metric(row, needs.get(row["metric"], ()), scored)
            rows.append(row | columns | noted([*caveats, *judging, *of_metric]))
    return METRICS.frame(rows)


def note_breakdown(figures: pl.DataFrame, predictions: pl.DataFrame) -> pl.DataFrame:
    """A table that breaks scores down, with the caveats on the procedure as its `note`."""
    replies = every_reply(predictions.drop("reply").filter(SCORED)).partition_by(_KEYS, as_dict=True)
    notes = {keys: note_of(procedure_caveats(rows)) for keys, rows in replies.items()}
    return figures.with_columns(
        note=pl.Series(map(notes.get, figures.select(_KEYS).iter_rows()), dtype=pl.String)
    )


def _on_metric(row: Row, needs: Sequence[str], scored: pl.DataFrame) -> Iterator[Caveat]:
    """What one metric leaves out, or rests on, and the evaluation's others do not."""
    for column, (kind, what) in _LACKING.items():
        if column in needs and (n := scored[column].null_count()):
            yield Caveat(kind, what.format(n=n, size=scored.height), n)
    if row["metric"] == "log_loss" and (n := count_impossible(scored)):
        sentence = (
            f"The gold label has probability 0 in {n:,} of {row['n']:,} samples, each a log loss of 36."
        )
        yield Caveat("zero_probability", sentence, n)


def _other_gold(scored: pl.DataFrame, samples: pl.DataFrame) -> Iterator[Caveat]:
    """An import keeps the gold answers that it came with, also when the dataset's are corrected later."""
    both = scored.select("sample_id", "expected").join(
        samples.select("sample_id", gold="expected"), on="sample_id"
    )
    if n := int((both["expected"] != both["gold"]).sum()):
        sentence = (
            f"For {n:,} of {scored.height:,} samples the import's gold answer counts,"
            " and the dataset has another."
        )
        yield Caveat("other_gold_answers", sentence, n)


def _sound_after_pictures(replies: pl.DataFrame) -> Iterator[Caveat]:
    """Finds an Omni model's older replies. They name no family, so the others that see and hear go by their ids."""
    sent = pl.col("sent")
    n = replies.filter(
        has_setting(sent, "device"),
        has_modality(sent, "video") & has_modality(sent, "audio"),
        ~(is_marked(sent, Mark.TRUE_TIMES) | is_marked(sent, Mark.SOUND_APART)),
        ~pl.col("model_id").str.contains("(?i)gemma|phi-?4"),
    ).height
    if n:
        sentence = (
            f"For {n:,} of {replies.height:,} replies the sound came after the pictures, at an assumed frame"
            " rate, where an Omni model expects the two interleaved. Ask again in a new round."
        )
        yield Caveat("sound_after_pictures", sentence, n)


def _skew(scored: pl.DataFrame, samples: pl.DataFrame) -> Iterator[Caveat]:
    """Whether a part of the dataset holds a gold label more or less often than a random draw would."""
    part = scored.filter(pl.col("sample_id").is_in(samples["sample_id"].implode()))
    if not 0 < part.height < samples.height:
        return
    drawn, every = Counter(part["expected"]), Counter(samples["expected"])
    p, label = min(
        (hypergeometric_tail(samples.height, marked, part.height, drawn[label]), label)
        for label, marked in every.items()
    )
    if 2 * p * len(every) <= ALPHA:
        sentence = (
            f"The {part.height:,} samples scored are unlike the whole {samples.height:,}:"
            f' "{label}" is the gold label of {drawn[label] / part.height:.0%} of them,'
            f" and of {every[label] / samples.height:.0%} of all."
        )
        yield Caveat("skewed_subset", sentence, part.height)


def _second_readings(scored: pl.DataFrame, reader: RequestSettings) -> Iterator[Caveat]:
    failed = scored["reader_failed"].count()
    if n := scored.filter(read_by=BY_MODEL, status=OK).height:
        sentence = f"The second reader, {variant_name(reader)}, read {n:,} of the labels."
        yield Caveat("second_reader", sentence, n)
    if n := scored["for_reader"].count() - failed:
        sentence = f"The second reader has yet to see {n:,} of the unparsed replies."
        yield Caveat("second_reader_waiting", sentence, n)
    if failed:
        sentence = (
            f'The second reader gave neither a label nor "none" for {failed:,} of the unparsed replies.'
        )
        yield Caveat("second_reader_failed", sentence, failed)


def _judging(verdicts: pl.DataFrame) -> Iterator[Caveat]:
    explained = verdicts.filter(pl.col("status") != "no_explanation")
    if (n := explained["total"].count()) < explained.height:
        yield Caveat("partly_judged", f"The judge has scored {n:,} of {explained.height:,} explanations.", n)
    versions = sorted({name for names in verdicts["model_versions"].to_list() for name in names or ()})
    if len(versions) > 1:
        sentence = f"Mixes the judge's model versions: {', '.join(versions)}."
        yield Caveat("mixed_judge_versions", sentence, len(versions))
