"""The tables of labelled datasets."""

import polars as pl

from emobench_assets.store.table import (
    CALL,
    EDITION,
    NOTE,
    REASONING,
    RESULT,
    STATUS,
    Table,
    flag,
    integer,
    number,
    text,
    texts,
)
from emobench_assets.study.caveats import CLIP_TIMES, NOTE_CAVEATS, ORIGINS, PLANNED

_BY_ROUND = ("model", "round", "dataset")
_DATASET = text("dataset", "The dataset's name, such as MELD.")
_SAMPLE_ID = text(
    "sample_id", "The sample's id; for an imported record that matches no sample, its clip's path."
)
_CLIP = text("clip", "The clip's path, as the annotation gives it; empty for a sample that is only text.")
_EXPECTED = text(
    "expected",
    "The gold answer: a label ('emotion + intent' for MC-EIU, 'emotion + cause' for EU), labels or words with"
    " commas between them ('(none)' for the empty set), a rating, four scores or a reference text.",
)
_CONTENT_HASH = text(
    "content_hash", "A hash of the sample's content. Two results are paired only if it is the same."
)
_GROUP = text("group_id", "Its value in the --group column of a dataset of your own, in lower case.")
_CHOICES = text("choices", "The sample's own choices, as JSON: a list for each question.")
_HUMAN_VOTES = text(
    "human_votes", "The share of people who chose each label, as JSON; NULL without --human-votes."
)
_READ_BY = text(
    "read_by",
    "Who read the label from the reply: rules, model for the second reader, or"
    " person for a correction. NULL for an uncorrected import and where there is no reply.",
)
_IS_PROBE = flag("is_probe", "True where only --robustness has asked for this variant; else NULL.")
_BREAKDOWN_NOTE = text(
    "note",
    "Where the evaluation rests on a sample, second tries or corrections. `metrics` has its other notes.",
)
IS_SHOWN = pl.col("is_probe").is_null()
"""Rows of `predictions` or `metrics` that are results in their own right."""
JUDGE = text("judge", "The model that judged the explanations.")

ANNOTATIONS = Table(
    "annotations",
    "The datasets' samples: one row for each sample of each edition.",
    (
        _DATASET,
        _SAMPLE_ID,
        EDITION,
        text("prompt", "What the model is asked."),
        _CLIP,
        _EXPECTED,
        text("clip_hash", "SHA-256 of the clip; NULL if it has never been found."),
        _CONTENT_HASH,
        NOTE,
        text("fields", "The record's other columns, as JSON."),
        _CHOICES,
        _GROUP,
        text("system", "The system message, where the dataset has one."),
        text("text", "The sample's words alone: its --text column, or the transcript in its prompt."),
        _HUMAN_VOTES,
    ),
    ("dataset",),
)

PREDICTIONS = Table(
    "predictions",
    "A model's reply to each sample that it was asked, and the label read from it.",
    (
        *RESULT,
        _DATASET,
        _SAMPLE_ID,
        STATUS,
        text(
            "reply",
            "The whole reply. With votes, the row describes the first reply that gave the winning label.",
        ),
        _EXPECTED,
        text(
            "predicted", "The answer read from the reply, spelled as expected is; NULL unless status is ok."
        ),
        flag(
            "correct",
            "Whether the label or the whole set is right. NULL for a failed call, and for the other kinds of answer.",
        ),
        _CLIP,
        _CONTENT_HASH,
        integer(
            "dataset_size",
            "How many samples the dataset has, asked or not; for official data at least as published.",
        ),
        *CALL,
        _READ_BY,
        REASONING,
        _GROUP,
        texts("for_reader", "What a second reader is shown of each unparsed reply, until it has read it."),
        flag("reader_failed", "True where the second reader's reply was no reading."),
        _CHOICES,
        text("votes", "The sample's rows of `votes`, as JSON; NULL where it was asked once."),
        texts("reply_ids", "For each vote, the id by which a correction names its reply."),
        _IS_PROBE,
        *PLANNED,
        text("model_id", "What the service, the Hub or the folder calls the model; NULL for an import."),
        text("probabilities", "The sample's rows of `probabilities`, as JSON; NULL where it has none."),
        _HUMAN_VOTES,
    ),
    _BY_ROUND,
)
FOR_METRICS = (
    *("sample_id", "status", "expected", "predicted", "clip", "group_id", "choices"),
    *("probabilities", "human_votes"),
)
"""The columns of `predictions` that metrics read."""

PROBABILITIES = Table(
    "probabilities",
    "A model's probability for each label of each sample, with --probabilities or --votes, or from a classifier.",
    (
        *RESULT,
        _DATASET,
        _SAMPLE_ID,
        text("label", "One of the sample's labels."),
        number("probability", "From 0 to 1. Those of a sample add up to 1."),
    ),
    _BY_ROUND,
)

CALIBRATION = Table(
    "calibration",
    "How often the likeliest label is right, in ten bins of its probability. An empty bin has no row.",
    (
        *RESULT,
        _DATASET,
        number("bin_low", "The bin holds the probabilities above this."),
        number("bin_high", "It holds those up to and including this."),
        integer("n", "The samples in the bin."),
        number("confidence", "The mean probability of their likeliest labels."),
        number("accuracy", "The share of those labels that are right."),
        number("ci_low", "The lower end of the 95% interval of accuracy."),
        number("ci_high", "The upper end of the 95% interval of accuracy."),
        _BREAKDOWN_NOTE,
    ),
    _BY_ROUND,
)

VOTES = Table(
    "votes",
    "Each reply of a variant that asks a sample several times.",
    (
        *RESULT,
        _DATASET,
        _SAMPLE_ID,
        integer("vote", "Which of the sample's votes, from 0."),
        STATUS,
        text("reply", "The whole reply."),
        text("predicted", "The label read from the reply; NULL unless status is ok."),
        *CALL,
        _READ_BY,
        REASONING,
    ),
    _BY_ROUND,
)

JUDGMENTS = Table(
    "judgments",
    "A judge's two scores for each explanation.",
    (
        *RESULT,
        _DATASET,
        _SAMPLE_ID,
        JUDGE,
        text(
            "status",
            "ok; no_explanation (the model gave none: total is 0); unparsed (the judge's reply has no score);"
            " or error (not judged yet, or the call failed).",
        ),
        integer("logic", "The score for the answer's logic, from 1 to 5."),
        integer(
            "multimodal",
            "The score for its use of speech, picture and sound (or of the reference's details), 1 to 5.",
        ),
        integer("total", "The sum of the two; NULL while either is unscored."),
        text("logic_reply", "The judge's reply on logic."),
        text("multimodal_reply", "The judge's reply on speech, picture and sound."),
        _CLIP,
        _CONTENT_HASH,
        texts("model_versions", "The judge's versions that its service named."),
    ),
    _BY_ROUND,
)

METRICS = Table(
    "metrics",
    "A model's scores on each dataset, with 95% intervals. Shares run from 0 to 1.",
    (
        *RESULT,
        _DATASET,
        text(
            "metric",
            "The metric's name, such as accuracy or macro_f1. Which ones a dataset has depends on its kind of"
            " answer; every one has coverage.",
        ),
        number("value", "The score; NULL where no sample could be scored, or where `method` says why not."),
        number("ci_low", "The lower end of the 95% interval."),
        number("ci_high", "The upper end of the 95% interval."),
        integer("n", "The samples that the score is taken over."),
        integer("groups", "The independent groups among them, such as dialogues or actors."),
        number("std_error", "The score's standard error."),
        text("method", "How the interval was made."),
        number(
            "chance", "The score of guessing one label, or a rating, at random; or of equal probabilities."
        ),
        number(
            "majority",
            "The score of always giving the most common answer, the letter that is most often right, or the"
            " median rating.",
        ),
        JUDGE,
        NOTE,
        text("sample_hash", "Equal where the same samples, with the same gold answers, were scored."),
        NOTE_CAVEATS,
        *ORIGINS,
        CLIP_TIMES,
        _IS_PROBE,
    ),
    _BY_ROUND,
)

LABEL_METRICS = Table(
    "label_metrics",
    "Precision, recall and F1 for each label.",
    (
        *RESULT,
        _DATASET,
        text("label", "A gold or predicted label."),
        number("precision", "The share of this label's predictions that are right; 0 if it has none."),
        number("recall", "The share of this label's samples that were found; 0 if it has none."),
        number("f1_score", "The harmonic mean of the two."),
        integer("support", "The samples with this gold label."),
        _BREAKDOWN_NOTE,
    ),
    _BY_ROUND,
)

SLICES = Table(
    "slices",
    "A model's score for each value of the columns that a dataset is sliced by.",
    (
        *RESULT,
        _DATASET,
        text("field", "A column that --slice named."),
        text("value", "One of its values; NULL for the samples that have none."),
        integer("n", "The samples with this value that were scored."),
        number(
            "accuracy", "Their share of right answers, from 0 to 1; NULL where the dataset has no accuracy."
        ),
        number("ci_low", "The lower end of the 95% interval of score."),
        number("ci_high", "The upper end of the 95% interval of score."),
        _BREAKDOWN_NOTE,
        text("metric", "The dataset's main metric."),
        number("score", "Its value on these samples; NULL where it is undefined."),
    ),
    _BY_ROUND,
)

CONFUSION = Table(
    "confusion",
    "How often each gold label was given each prediction.",
    (
        *RESULT,
        _DATASET,
        _EXPECTED,
        text("predicted", "The predicted label; NULL where the model gave none."),
        integer("n", "The number of samples."),
        _BREAKDOWN_NOTE,
    ),
    _BY_ROUND,
)

ERRORS = Table(
    "errors",
    "Where a model goes wrong on sets, ratings, open vocabulary and EQ-Bench, which have no confusion matrix.",
    (
        *RESULT,
        _DATASET,
        text(
            "expected", "A label, or a class of the first emotion wheel; for numbers, the gold one, rounded."
        ),
        text(
            "predicted",
            "found, missed or added; for numbers, the model's, rounded, or NULL where it gave none.",
        ),
        integer("n", "The number of samples; for EQ-Bench, of emotions."),
        _BREAKDOWN_NOTE,
    ),
    _BY_ROUND,
)
