"""Judging explanations that come from a file, with the journal's guarantee that none is paid for twice."""

from __future__ import annotations

import uuid
from collections.abc import Sequence

from emobench_assets.emobench_m.judge import CRITERIA
from emobench_assets.evaluation.asking import add_lot, ask_missing
from emobench_assets.evaluation.data import CUSTOM
from emobench_assets.evaluation.entries import is_reply, outcomes
from emobench_assets.evaluation.lots import pairs_lot
from emobench_assets.evaluation.planning import platform_of
from emobench_assets.evaluation.recording import Recorder
from emobench_assets.evaluation.variants import judge_setup
from emobench_assets.llm.base import Failure, Reply
from emobench_assets.llm.registry import check_ready
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.settings import check_spec, load_settings
from emobench_assets.store.home import Home
from emobench_assets.store.journal import FIRST_ROUND, Entry, Journal, Place

JUDGED_FILES = "judge"
"""The subject under which these replies are kept, with the judge as the model."""


def judge_pairs(
    home: Home, judge: ModelSpec, pairs: Sequence[tuple[str, str]]
) -> list[dict[str, Reply | Failure]]:
    """For each explanation and its reference, the judge's outcome by criterion."""
    judge = check_spec(judge).model_copy(update={"modalities": ("text",)})
    check_ready(platform_of(home, load_settings(home), judge), judge)
    journal = Journal(home)
    # The first round, so that a judge which is also evaluated in later rounds still finds these replies.
    place = Place(judge.name, next(iter(journal.rounds(judge.name)), FIRST_ROUND), JUDGED_FILES)
    lot = pairs_lot(place, CUSTOM, judge_setup(judge), pairs)
    with journal.lock(place):
        recorder = Recorder(journal, judge, uuid.uuid4().hex)
        add_lot(recorder, lot, journal.read(place))
        ask_missing(home, recorder, budget=None, show_bar=True)
        known = outcomes(journal.read(place))
    answered = (_outcome(known[question.key]) for question in lot.questions)
    return [{criterion: next(answered) for criterion in CRITERIA} for _ in pairs]


def _outcome(entry: Entry) -> Reply | Failure:
    return (
        Reply(entry["text"], entry["stop"]) if is_reply(entry) else Failure(entry["status"], entry["error"])
    )
