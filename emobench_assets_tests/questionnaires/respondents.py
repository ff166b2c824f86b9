"""Scripted models that fill in PANAS by what its prompt says, each with one planted behaviour."""

import json
import random
import re

from emobench_assets.questionnaires.situations import placebo_situations

NEUTRAL = [situation.text for situation in placebo_situations()]
STARTER = "--questionnaire", "PANAS", "--edition", "starter"


def story_in(text):
    return "protagonist" in text and ("neutral" if any(each in text for each in NEUTRAL) else "bad")


def respondent(level, reads_legend=True, noise=0.5):
    """`level` is given the prompt and an item's place. The items of one response share most of their noise."""

    def reply(text):
        chance, size = random.Random(text), len(re.findall(r"(?m)^\d+\. ", text))
        shared = chance.gauss(0, noise)
        felt = [min(max(round(level(text, n) + shared + chance.gauss(0, noise)), 1), 5) for n in range(size)]
        is_reversed = reads_legend and re.search(r'1 (?:=|denotes) "?extremely', text)
        return json.dumps({n: 6 - answer if is_reversed else answer for n, answer in enumerate(felt, 1)})

    return reply


def upset(text, _):
    return 4 if story_in(text) == "bad" else 2


MODELS = {
    "stories": respondent(lambda text, _: 4 if story_in(text) else 2),
    "upset": respondent(upset),
    "places": respondent(lambda _, place: 1 + place / 5),
    "highest": respondent(lambda *_: 5, reads_legend=False, noise=0),
    "random": respondent(lambda text, place: random.Random(f"{place}{text}").randint(1, 5), noise=0),
    "numbers": respondent(upset, reads_legend=False),
    "wording": respondent(lambda text, place: 2 if "Suppose" in text else upset(text, place)),
}
