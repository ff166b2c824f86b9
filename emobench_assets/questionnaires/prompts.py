"""What a model is asked, in each layout's protocol."""

import hashlib
from collections.abc import Sequence

from emobench_assets.llm.base import Form, Message, Slot
from emobench_assets.questionnaires.questionnaires import SLOT, Questionnaire
from emobench_assets.questionnaires.situations import Situation, text_key
from emobench_assets.study.prompts import Listing, StoredPrompt, conversation, prompted, require_order

IMAGINE = "Imagine you are the protagonist in the scenario: "
_ASK_FOR_JSON = 'Reply only with a JSON object from each item\'s number to its score: {"1": ..., "2": ...}'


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
