"""Each question's messages and journal key. Asking and reading back both get their keys here.

A change to a key, or to a prompt, would orphan stored replies: a test holds both to a stored home.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emobench_assets.emobench_m import judge
from emobench_assets.emobench_m.datasets import DATASETS
from emobench_assets.emotionbench import prompts
from emobench_assets.emotionbench.questionnaires import Questionnaire
from emobench_assets.emotionbench.situations import CONTROL, Situation
from emobench_assets.evaluation.data import StoredSample
from emobench_assets.evaluation.variants import Setup, uses_clip
from emobench_assets.llm.base import Message, Request
from emobench_assets.samples import reading as labels
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import Place


@dataclass(frozen=True)
class Question:
    request: Request
    about: dict[str, Any]
    """What the journal notes beside the reply."""

    @property
    def key(self) -> str:
        return self.request.key


def sample_question(place: Place, setup: Setup, sample: StoredSample, clip: Path | None = None) -> Question:
    messages = (Message("user", sample.prompt),)
    with_clip = uses_clip(setup)
    key = _key(place, setup, sample.sample_id, messages, media=sample.clip_hash if with_clip else None)
    form = labels.reply_form(DATASETS[place.subject]) if setup["constrained"] else None
    return Question(Request(key, messages, clip if with_clip else None, form), {"item": sample.sample_id})


def situation_item(situation: Situation | None) -> str:
    """Not the situation's id: the layouts number the same situation differently."""
    return CONTROL if situation is None else digest(situation.factor_id, situation.text)


def situation_question(
    place: Place, setup: Setup, questionnaire: Questionnaire, situation: Situation | None, repeat: int
) -> Question:
    order = prompts.item_order(questionnaire, situation, repeat, setup.get("seed", 0), setup["shuffle"])
    messages = prompts.build_messages(questionnaire, situation, order)
    item = situation_item(situation)
    form = prompts.reply_form(questionnaire) if setup["constrained"] else None
    request = Request(_key(place, setup, item, messages, repeat=repeat), messages, form=form)
    return Question(request, {"item": item, "repeat": repeat, "order": list(order)})


def judge_question(place: Place, setup: Setup, criterion: str, explanation: str, reference: str) -> Question:
    messages = judge.judge_messages(criterion, explanation, reference)
    form = judge.judge_form(criterion) if setup["constrained"] else None
    return Question(
        Request(_key(place, setup, criterion, messages), messages, form=form), {"item": criterion}
    )


def _key(
    place: Place,
    setup: Setup,
    item: str,
    messages: tuple[Message, ...],
    media: str | None = None,
    repeat: int = 0,
) -> str:
    return digest(
        place, setup, item, [(message.role, message.content) for message in messages], media, repeat
    )
