"""Caveats: what a figure rests on, where a reader would assume otherwise. Every `note` is made from them.

This module finds those that apply to datasets and questionnaires alike.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from emobench_assets.llm.second_tries import has_own_limit
from emobench_assets.llm.status import OUR_FAILURES
from emobench_assets.store.journal_entries import PERSON, Mark, StoredPlan
from emobench_assets.store.sent import has_modality, has_setting, is_marked, values_of
from emobench_assets.store.table import (
    CAVEAT_LIST,
    RESULT,
    RESULT_KEYS,
    STARTER,
    STARTER_NOTE,
    SUBJECT,
    Column,
    Row,
    Table,
    flag,
    integer,
    text,
    texts,
)

if TYPE_CHECKING:
    import polars as pl

Kind = Literal[
    "sample",
    "second_tries",
    "cut_off",
    "cut_off_at_lower_limit",
    "corrected_readings",
    "mixed_model_versions",
    "mixed_precisions",
    "mixed_clip_times",
    "mixed_temperatures",
    "no_sound",
    "not_constrained",
    "media_dropped",
    "sound_after_pictures",
    "other_gold_answers",
    "skewed_subset",
    "second_reader",
    "second_reader_waiting",
    "second_reader_failed",
    "partly_judged",
    "mixed_judge_versions",
    "not_scored",
    "unread_ratings",
    "no_probabilities",
    "zero_probability",
    "no_human_votes",
    "unlikely_labels",
    "text_cut",
    "responses_left_out",
    "partial_coverage",
    "identical_controls",
    "low_reliability",
    "order_effect",
    "like_placebo",
    "depends_on_form",
    "starter_data",
    "unread_replies",
    "remark",
]
MEANINGS: dict[Kind, str] = {
    "sample": "Only a random draw of n samples or situations was asked, with --sample or under a cap.",
    "second_tries": "n replies were asked for again with --redo, which can only raise a score.",
    "cut_off": "n replies ran into a token limit that you did not choose. Use `--redo truncated`.",
    "cut_off_at_lower_limit": "n replies are truncated copies from a lower `max_tokens`. Use `--redo truncated`.",
    "corrected_readings": "A person corrected how n replies were read.",
    "mixed_model_versions": "The replies name n versions of the model.",
    "mixed_precisions": "A local model gave the replies in n precisions.",
    "mixed_clip_times": "A local model was told the frames' true times for only some of the replies.",
    "mixed_temperatures": "n replies were asked with no temperature, and the others with one.",
    "no_sound": "The variant includes audio, but n clips have no sound track.",
    "not_constrained": "The server ignored --constrained for n replies.",
    "media_dropped": "n replies count too few tokens for their pictures or sound. Ask again in a new round.",
    "sound_after_pictures": "For n replies an Omni model got the sound after the pictures. Ask again in a new round.",
    "other_gold_answers": "n imported samples have another gold answer than the dataset. The import's counts.",
    "skewed_subset": "The n scored samples have a label's share far from the dataset's (hypergeometric test at 0.05,"
    " with Bonferroni's correction).",
    "second_reader": "The second reader gave the labels of n replies.",
    "second_reader_waiting": "The second reader has yet to see n replies.",
    "second_reader_failed": "The second reader gave no usable answer for n replies.",
    "partly_judged": "The judge has scored only n of the free-text answers.",
    "mixed_judge_versions": "The judge's replies name n versions of it.",
    "not_scored": "The home lacks the data that the dataset is scored by, such as the emotion wheels.",
    "unread_ratings": "n replies hold no rating, and the metrics leave them out.",
    "no_probabilities": "n replies give no probabilities, and the metrics of probabilities leave them out.",
    "zero_probability": "n samples' gold labels have probability 0. Each adds 36.04 to the sum of the log loss.",
    "no_human_votes": "n samples have no --human-votes, and js_distance leaves them out.",
    "unlikely_labels": "For n samples, a local model gave all labels together under 10%. Try another prompt.",
    "text_cut": "A classifier got only the start of n texts, which are longer than it takes.",
    "responses_left_out": "n responses were refused or unreadable. The result is not `reliable` if a situation lost"
    " most of its responses, or over 5% of all were refused.",
    "partial_coverage": "Only n of the emotions or factors were asked, so the result is not `reliable`.",
    "identical_controls": "All n control responses are the same. The result is not `reliable`, and the verdict"
    " rests on the placebo.",
    "low_reliability": "A category's items do not hold together: alpha is clearly below 0.7, or no score varies.",
    "order_effect": "The answers move with their items' places in the prompt.",
    "like_placebo": "A change does not clearly go beyond that of neutral situations.",
    "depends_on_form": "A change is lost or turns round with a rewording, or with the scale reversed.",
    "starter_data": "The data is model-written and measures nothing. Only in a `caveats` column.",
    "unread_replies": "Some replies hold no label. Only in the leaderboard's `caveats` column.",
    "remark": "Anything else that the note says. Only in a `caveats` column.",
}
"""For the manual's reference."""
PROCEDURE_KINDS: frozenset[Kind] = frozenset(
    ("sample", "second_tries", "cut_off", "cut_off_at_lower_limit", "corrected_readings")
)
"""These can move a score though the model is the same, so every figure derived from the replies repeats them."""
MIXTURE_KINDS: dict[str, Kind] = {
    "model_versions": "mixed_model_versions",
    "precisions": "mixed_precisions",
    "clip_times": "mixed_clip_times",
}
"""For each column that should hold one value, the caveat on its holding several."""
_TITLES: dict[Kind, str] = {
    "sample": "Rests on a sample",
    "second_tries": "Second tries ({n:,})",
    "cut_off": "Cut off ({n:,})",
    "cut_off_at_lower_limit": "Cut off at a lower limit",
    "corrected_readings": "Corrected readings ({n:,})",
    "sound_after_pictures": "Sound after the pictures",
    "second_reader_waiting": "Waiting for the second reader",
    "mixed_judge_versions": "Several versions of the judge",
}
"""Of the kinds whose title is not their name."""

CAVEATS = Table(
    "caveats",
    "What each evaluation's figure rests on, where a reader would assume otherwise: one row for each caveat.",
    (
        *RESULT,
        SUBJECT,
        text("kind", "The kind of caveat, such as second_tries or mixed_model_versions."),
        integer("n", "How many replies, samples, situations or versions it is about."),
        text("text", "The caveat as a sentence, as it stands in the figure's note."),
    ),
    ("model", "round", "subject"),
)
NOTE_CAVEATS = Column("caveats", CAVEAT_LIST, "The caveats that make up the note, each with its kind.")
ORIGINS = (
    texts("model_versions", "The model versions that the replies name. More than one is a mixture."),
    texts("precisions", "The precisions in which a local model gave them."),
)
CLIP_TIMES = texts("clip_times", "Whether a local model was given the clips' times: true, assumed, or both.")
PLANNED = (
    integer("sample_size", "In a drawn sample, how many samples or situations have been asked; else NULL."),
    integer("sampled_from", "How many it was drawn from."),
    flag("has_own_limit", "Whether the user chose the variant's token limit."),
)
"""The columns that `planned` fills."""


@dataclass(frozen=True)
class Caveat:
    kind: Kind
    text: str
    n: int | None = None

    @property
    def title(self) -> str:
        """The caveat in a few words, for where its sentence has no room."""
        return _TITLES.get(self.kind, self.kind.replace("_", " ").capitalize()).format(n=self.n)


def note_of(caveats: Iterable[Caveat]) -> str | None:
    return " ".join(caveat.text for caveat in caveats) or None


def noted(caveats: Iterable[Caveat]) -> Row:
    """A row's `note` and `caveats` columns."""
    listed = list(caveats)
    return {"note": note_of(listed), "caveats": [vars(caveat) for caveat in listed]}


def caveats_in(row: Row) -> list[Caveat]:
    """The inverse of `noted`."""
    return [Caveat(**fields) for fields in row["caveats"] or ()]


def list_caveats(metrics: pl.DataFrame, comparisons: pl.DataFrame, verdicts: pl.DataFrame) -> pl.DataFrame:
    """The `caveats` table, from a dataset's scores, and a questionnaire's widest comparison and failed checks."""
    keys = [*RESULT_KEYS, "subject"]
    changes = comparisons.rename({"questionnaire": "subject"}).sort("scope")
    widest = changes.filter(changes["scope"].is_in(["overall", "placebo"])).unique(keys, keep="first")
    # Verdicts come a whole round at a time.
    checked = verdicts.rename({"questionnaire": "subject"}).join(widest, on=keys, how="semi").sort("category")
    found = dict.fromkeys(
        (tuple(row[key] for key in keys), caveat)
        for figures in (metrics.rename({"dataset": "subject"}), widest, checked)
        for row in figures.sort(keys, maintain_order=True).iter_rows(named=True)
        for caveat in caveats_in(row)
    )
    return CAVEATS.frame(dict(zip(keys, values, strict=True)) | vars(caveat) for values, caveat in found)


def starter_caveats(edition: str) -> list[Caveat]:
    return [Caveat("starter_data", STARTER_NOTE)] if edition == STARTER else []


def planned(runs: Sequence[StoredPlan], asked: int, whole: int) -> Row:
    """What caveats need to know of an evaluation's plans. It is stored in each of the evaluation's rows."""
    is_sample = 0 < asked < whole and any(run.draw_seed is not None for run in runs)
    drawn = {"sample_size": asked, "sampled_from": whole} if is_sample else {}
    return drawn | {"has_own_limit": has_own_limit(runs[-1].setup)}


def second_tries(replies: pl.DataFrame) -> int:
    return len(values_of(replies["sent"], Mark.TRY))


def procedure_caveats(replies: pl.DataFrame) -> Iterator[Caveat]:
    """Those of PROCEDURE_KINDS, from one evaluation's rows of `responses` or of `every_reply`."""
    total = replies["sent"].count()
    for n, whole in replies.select("sample_size", "sampled_from").drop_nulls().head(1).rows():
        what = "situations" if "situation_id" in replies.columns else "samples"
        yield Caveat("sample", f"Rests on a sample: {n:,} of {whole:,} {what}.", n)
    if n := second_tries(replies):
        what = "is a second try" if n == 1 else "are second tries"
        sentence = f"{n:,} of {total:,} replies {what}, asked again only where the model had failed."
        yield Caveat("second_tries", sentence, n)

    def cut_off(n: int) -> str:
        return f"{n:,} of {total:,} replies {'was' if n == 1 else 'were'} cut off"

    truncated = replies.filter(status="truncated")
    is_copy = is_marked(truncated["sent"], Mark.COPIED)
    if n := int(is_copy.sum()):
        yield Caveat("cut_off_at_lower_limit", f"{cut_off(n)} at a lower max_tokens, and not asked again.", n)
    if n := truncated.filter(~is_copy, ~truncated["has_own_limit"]).height:
        sentence = f"{cut_off(n)} by a token limit before an answer, which counts against the model."
        yield Caveat("cut_off", sentence, n)
    if "read_by" in replies.columns and (n := replies.filter(read_by=PERSON).height):
        answered = (~replies["status"].is_in(OUR_FAILURES)).sum()
        sentence = f"A person has corrected the reading of {n:,} of {answered:,} replies."
        yield Caveat("corrected_readings", sentence, n)


def request_caveats(replies: pl.DataFrame) -> Iterator[Caveat]:
    """Where some replies were not asked as their variant says."""
    sent = replies["sent"].drop_nulls()
    total = len(sent)
    # A blocked request may have ended before the service objected to its temperature.
    has_temperature = has_setting(replies.filter(replies["status"] != "blocked")["sent"], "temperature")
    if has_temperature.any() and (n := int((~has_temperature).sum())):
        sentence = f"{n:,} of {total:,} replies were asked with no temperature, and the rest with one."
        yield Caveat("mixed_temperatures", sentence, n)
    with_sound = replies.filter(replies["variant"].str.contains(r"^[a-z+]*audio"))["sent"]
    if n := int(is_marked(with_sound, Mark.NO_SOUND_TRACK).sum()):
        yield Caveat("no_sound", f"{n:,} of {total:,} replies are about a clip that has no sound track.", n)
    if n := int(is_marked(sent, Mark.OFF_FORM).sum()):
        yield Caveat("not_constrained", f"The server did not hold {n:,} of {total:,} replies to the form.", n)
    if n := int(is_marked(sent, Mark.TEXT_CUT).sum()):
        yield Caveat("text_cut", f"The model got only the start of {n:,} of {total:,} texts.", n)
    if (n := int(is_marked(sent, Mark.UNLIKELY_LABELS).sum())) > total / 2:
        sentence = (
            f"For {n:,} of {total:,} samples the labels together have under 10% of the model's probability. It"
            " would write something else first, so it may score better without --probabilities, or with another prompt."
        )
        yield Caveat("unlikely_labels", sentence, n)
    if (n := int(is_marked(sent, Mark.TOO_FEW_TOKENS).sum())) > total / 2:
        sentence = (
            f"The server seems to have dropped the pictures or sound: {n:,} of {total:,} replies count too"
            " few tokens for them."
        )
        yield Caveat("media_dropped", sentence, n)


def origins(replies: pl.DataFrame) -> Row:
    """The ORIGINS columns, from rows of `predictions` or `responses`."""
    precisions = values_of(replies["sent"].unique(), "precision")
    return {
        column.name: values.drop_nulls().unique().sort().to_list()
        for column, values in zip(ORIGINS, (replies["model_version"], precisions), strict=True)
    }


def clip_times(replies: pl.DataFrame) -> Row:
    """The CLIP_TIMES column."""
    marks = is_marked(replies["sent"].drop_nulls(), Mark.TRUE_TIMES).unique()
    return {CLIP_TIMES.name: sorted("true" if is_true else "assumed" for is_true in marks)}


def mixture_caveats(rows: Iterable[Row]) -> Iterator[Caveat]:
    """One for each of the ORIGINS and CLIP_TIMES columns in which these rows hold several values."""
    listed = list(rows)
    for column, kind in MIXTURE_KINDS.items():
        values = sorted({value for row in listed for value in row.get(column) or ()})
        if len(values) > 1:
            yield Caveat(kind, f"Mixes {column.replace('_', ' ')}: {', '.join(values)}.", len(values))


def paired_clip_caveats(first: pl.Series, second: pl.Series) -> Iterator[Caveat]:
    """From the `sent` columns of one model's paired replies, if the two differ in how pictures were timed."""
    sent = first.clone().append(second).drop_nulls()
    with_video = sent.filter(has_modality(sent, "video"))
    return mixture_caveats([clip_times(with_video.to_frame("sent"))])
