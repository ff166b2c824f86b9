"""The prompt for a sample of the user's own."""

from emobench_assets.own_data.definitions import CHOICES, FREE_TEXT, LABELS, Definition
from emobench_assets.samples.annotations import StoredSample
from emobench_assets.samples.options import letters_of, listed

_QUESTIONS = {
    LABELS: "Which label fits this {what} best?",
    CHOICES: "Which choice fits best?",
    FREE_TEXT: "What do the people in this {what} feel, and why? Answer in a few sentences.",
}


def prompt_for(sample: StoredSample, definition: Definition) -> str:
    question = definition.question or _QUESTIONS[definition.kind].format(
        what="clip" if sample.clip else "text"
    )
    parts = [sample.text, question]
    if sample.choices:
        letters = letters_of(sample.choices[0])
        parts += [
            f"Choices:\n{listed(sample.choices[0], letters)}",
            f"Reply with {'the letter of one choice' if letters else 'one of these choices'}, and nothing else.",
        ]
    elif definition.kind == LABELS:
        parts += [
            f"Labels:\n{listed(definition.labels)}",
            "Reply with one of these labels, exactly as it is written, and nothing else.",
        ]
    return "\n\n".join(filter(None, parts))
