"""Prints the CPU seconds that the code on the path takes to read replies: `replies.py TASK COUNT [LENGTH]`."""

import random
import sys
import time
from pathlib import Path

import emobench_assets

if (Path(emobench_assets.__file__).parent / "samples" / "reading.py").exists():
    # The commit that is compared with.
    from emobench_assets.emobench_m.datasets import DATASETS
    from emobench_assets.samples.datasets import Choice, Dataset
    from emobench_assets.samples.reading import read_prediction
else:
    from emobench_assets.datasets.datasets import Dataset
    from emobench_assets.datasets.emobench_m.datasets import DATASETS
    from emobench_assets.datasets.predictions import read_prediction
    from emobench_assets.datasets.tasks.choice import Choice

LABELS = DATASETS["MELD"].task.labels
REASONS = (
    "The speaker raises her voice at the end, and does not wait for a reply.",
    'The words "you never told me" point to something that matters to him.',
    "There is little {other} in it, though the scene could be read in more than one way.",
    "Nothing in the line suggests {other}.",
)
FORMS = (
    "{label}",
    "{Label}.",
    "**{Label}**",
    "{{'emotion': '{label}'}}",
    '```json\n{{"emotion": "{label}"}}\n```',
    "Answer: {label}",
    "The emotion expressed in the text is {label}.",
    "{Label}. {reason}",
    "**Emotion:** {Label}\n\n**Why:** {reason} {more}",
    "{reason} {more} So the answer is {label}.",
)


def main(task: str, count: int, length: int = 0) -> None:
    draw = random.Random(0)
    own = Dataset("own", "own", None, Choice((LABELS,)), 0)
    dataset, work = DATASETS["MELD"] if task == "built-in" else own, []
    for number in range(count):
        label, other = draw.sample(LABELS, 2)
        reason, more = (text.format(other=other) for text in draw.sample(REASONS, 2))
        reply = draw.choice(FORMS).format(label=label, Label=label.title(), reason=reason, more=more)
        if length:
            reply = f"{reason} {more}\n" * (length // len(f"{reason} {more}\n")) + f"She shows {label}."
        prompt = f"You kept ticket {number} all along!\n\nWhich label fits this text best?\n\nLabels:\n- "
        work.append((reply, prompt + "\n- ".join(LABELS) + "\n\nReply with one of these labels."))
    began = time.process_time()
    for reply, prompt in work:
        read_prediction(dataset, reply, "stop", prompt)
    print(time.process_time() - began)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
