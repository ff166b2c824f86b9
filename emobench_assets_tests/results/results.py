"""Result tables of simulated models."""

import json

import numpy as np
import polars as pl

from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.schema import JUDGMENTS, PREDICTIONS
from emobench_assets.questionnaires.schema import RESPONSES, SCORES
from emobench_assets.results.evaluations import EVALUATIONS
from emobench_assets.store.table import RESULT_KEYS

KEYS = {"model": "m", "round": "initial", "variant": "text", "edition": "custom"}
NO_PREDICTIONS, NO_JUDGMENTS = PREDICTIONS.frame(), JUDGMENTS.frame()
NO_RESPONSES, NO_SCORES = RESPONSES.frame(), SCORES.frame()


def table(schema, n, **columns):
    """`n` rows from columns that are each a list, or one value for all."""
    given = KEYS | columns
    values = {name: given.get(name) for name in schema.names}
    lists = {name: value if isinstance(value, list) else [value] * n for name, value in values.items()}
    return pl.DataFrame(lists, schema=schema.polars_schema)


def samples(n, dialogues=None):
    ids = [str(index) for index in range(n)]
    clips = [
        f"dia{group}_utt{index}.mp4"
        for index, group in enumerate(range(n) if dialogues is None else dialogues)
    ]
    return {"sample_id": ids, "content_hash": ids, "clip": clips}


def predictions(right, dataset="MELD", dialogues=None, **columns):
    """A model that gives the gold label where `right` says so, and else the next label."""
    task, n = DATASETS[dataset].task, len(right)
    labels = ("the joke lands", "a dog barks") if task.is_judged else task.labels
    own = {
        "dataset": dataset,
        "status": "ok",
        "expected": [labels[index % len(labels)] for index in range(n)],
        "predicted": [labels[(index + (not hit)) % len(labels)] for index, hit in enumerate(right)],
        "dataset_size": n,
    }
    return table(PREDICTIONS, n, **samples(n, dialogues) | own | columns)


def fail(frame, rows, status):
    hit = pl.int_range(pl.len()).is_in(list(rows))
    return frame.with_columns(
        status=pl.when(hit).then(pl.lit(status)).otherwise("status"),
        predicted=pl.when(~hit).then("predicted"),
    )


def judgments(totals, **columns):
    own = {"dataset": "smile", "judge": "j", "status": "ok", "total": list(totals)}
    return table(JUDGMENTS, len(totals), **samples(len(totals)) | own | columns)


def _answers(control, targets):
    situations = [f"s{index}" for index, own in enumerate(targets) for _ in own]
    ids = ["control"] * len(control) + situations
    return {
        "questionnaire": "PANAS",
        "variant": "shuffled",
        "situation_id": ids,
        "content_hash": ids,
        "emotion": [None] * len(control) + ["Anger"] * len(situations),
        "repeat": [repeat for own in (control, *targets) for repeat in range(len(own))],
    }


def scores(control, targets, **columns):
    """One category's scores: `targets` has a row of repeats for each situation."""
    values = [float(value) for own in (control, *targets) for value in own]
    own = {"category": "Negative", "score": values}
    return table(SCORES, len(values), **_answers(control, targets) | own | columns)


def responses(control, targets, **columns):
    """Responses with these statuses, shaped as for `scores`."""
    statuses = [str(status) for own in (control, *targets) for status in own]
    return table(RESPONSES, len(statuses), **_answers(control, targets) | {"status": statuses} | columns)


def evaluations(predictions):
    """Variants such as text+video differ only in modalities; an import has no settings."""
    return EVALUATIONS.frame(
        row | {"setup": None if row["variant"] == "imported" else settings(row["variant"])}
        for row in predictions.select(*RESULT_KEYS, subject="dataset").unique().to_dicts()
    )


def settings(modalities, **others):
    video = {"frames": 8, "frame_size": 512, "video_url": False} if "video" in modalities else {}
    usual = {"platform": "openai", "temperature": 0.0, "constrained": False}
    return json.dumps({"modalities": modalities.split("+")} | usual | video | others)


def results(predictions=NO_PREDICTIONS, judgments=NO_JUDGMENTS, scores=NO_SCORES):
    return predictions, judgments, scores


def noisy_scores(random, effects, controls, shift=0.0, **columns):
    """Whole-numbered scores of a model that each situation moves by its effect, plus `shift`."""
    control = np.round(random.normal(20, 4, controls))
    targets = np.round(random.normal(20 + shift + effects[:, None], 4, (len(effects), 2)))
    return scores(control, targets, **columns)
