"""What a model is asked, in each layout's protocol."""

import hashlib
from collections.abc import Sequence

from emobench_assets.llm.base import Form, Message, Slot
from emobench_assets.questionnaires.questionnaires import SLOT, Questionnaire
from emobench_assets.questionnaires.reversing import reversed_scale
from emobench_assets.questionnaires.situations import Situation, text_key
from emobench_assets.study.induction import IMAGINE
from emobench_assets.study.prompts import (
    Listing,
    StoredPrompt,
    conversation,
    prompt_in,
    prompted,
    require_order,
)
from emobench_assets.study.rewording import Rewordings
from emobench_assets.study.variants import RequestSettings

_ASK_FOR_JSON = 'Reply only with a JSON object from each item\'s number to its score: {"1": ..., "2": ...}'
_REWORDINGS = Rewordings(
    (
        ("Read the questionnaire below, then fill it in.\n\n", ""),
        ("Here is a self-report form.\n\n", "\n\nYour answers:"),
        ("", "\n\nAnswer every item, in the order given."),
    ),
    (
        ("请先阅读下面的问卷，再作答。\n\n", ""),
        ("下面是一份自评问卷。\n\n", "\n\n你的回答："),
        ("", "\n\n请按顺序回答每一题。"),
    ),
    {
        IMAGINE: (
            "Put yourself in the protagonist's place in this situation: ",
            "Suppose that you are the protagonist of the following: ",
            "Picture yourself as the protagonist of this story: ",
        ),
        r"Please indicate the extent of your(?= \w+ in all )": (
            "Report the degree of your",
            "Task: rate the strength of your",
            "Tell us the level of your",
        ),
        r"Please indicate your choice for each question": (
            "Pick one option for each question",
            "Task: answer each question",
            "Tell us your answer to each question",
        ),
        r"Please score all(?= \w+ one by one )": ("Rate the", "Now go through the", "Give a score to the"),
        r"Say how strongly you feel each of these emotions right now\.": (
            "How much do you feel each of these emotions at this moment?",
            "Task: rate the present strength of each of these emotions in you.",
            "Report how far each of these emotions is yours just now.",
        ),
        r"Give each item a whole number": (
            "Rate every item with an integer",
            "Answers are whole numbers",
            "Use whole numbers",
        ),
    },
)


class _Scale(dict[int, str]):
    """The words for each score, which print as a legend; with none, as the range."""

    def __str__(self) -> str:
        legend = ", ".join(f"{score} = {words}" for score, words in self.items() if words)
        return legend or f"{min(self)}–{max(self)}"


def item_order(
    questionnaire: Questionnaire, situation: Situation | None, repeat: int, seed: int, shuffle: bool
) -> tuple[int, ...]:
    """The items' own numbers in the order to show them, the same for every model."""
    items = range(1, len(questionnaire.items) + 1)
    if not shuffle:
        return tuple(items)
    # random.shuffle may change between Python versions, and a new order would buy every reply again.
    stem = f"{seed}\n{repeat}\n{text_key(situation.text) if situation else ''}\n"
    return tuple(sorted(items, key=lambda item: hashlib.sha256(f"{stem}{item}".encode()).digest()))


def as_shown(setup: RequestSettings, questionnaire: Questionnaire) -> Questionnaire:
    return reversed_scale(questionnaire) if setup.get("reverse_scale") else questionnaire


def messages_under(
    setup: RequestSettings, questionnaire: Questionnaire, situation: Situation | None, order: Sequence[int]
) -> tuple[Message, ...]:
    """The conversation with a variant's prompt, scale and wording."""
    messages = build_messages(as_shown(setup, questionnaire), situation, order, prompt_in(setup))
    number = setup.get("rewording")
    return (
        _REWORDINGS.of_messages(messages, situation.text if situation else "", number) if number else messages
    )


def build_messages(
    questionnaire: Questionnaire,
    situation: Situation | None,
    order: Sequence[int],
    prompt: StoredPrompt | None = None,
) -> tuple[Message, ...]:
    """The conversation for one response. The items are numbered from 1 as they are shown."""
    before, _, after = questionnaire.prompt.partition(SLOT)
    opening = before + (f'{IMAGINE}"{situation.text}"{after}' if situation else after.lstrip())
    items = [questionnaire.items[item - 1] for item in order]
    numbered = "\n".join(f"{n}. {item}" for n, item in enumerate(items, 1))
    built_in = "\n".join([opening, numbered, *(["", _ASK_FOR_JSON] if questionnaire.asks_for_json else [])])
    if prompt is None:
        return conversation(questionnaire.system, built_in)
    instruction, scale = questionnaire.wording
    values = {
        "prompt": built_in,
        "system": questionnaire.system,
        "situation": situation.text if situation else "",
        "instruction": instruction,
        "items": Listing(items, numbered),
        "scale": _Scale(scale),
    }
    require_order(prompt, values, "items", [str(n + 1) for n in range(len(items))])
    return prompted(prompt, values)


def reply_form(questionnaire: Questionnaire) -> Form:
    """The replies that constrained decoding allows: one valid score for each item, in the form asked for."""
    scores = tuple(map(str, questionnaire.key.valid_scores))
    first, later, closing = (
        ('{{"{}": ', ', "{}": ', "}") if questionnaire.asks_for_json else ("{}: ", "\n{}: ", "")
    )
    slots = (
        Slot((later if n > 1 else first).format(n), scores, str(n), is_number=True)
        for n in range(1, len(questionnaire.items) + 1)
    )
    return Form(tuple(slots), closing)
