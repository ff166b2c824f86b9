"""Takes out of a reply what only repeats the prompt, and finds where it goes on to a sample of its own making."""

import re
from collections import defaultdict
from collections.abc import Callable

# Chinese has no spaces, so each of its characters is a word.
_WORD = re.compile(r"([a-z0-9]+(?:'[a-z]+)*|[^\W_])")
_PIECE = re.compile(r"[a-z0-9]+|[^\W_]")
_CLAUSE = re.compile(r"\w+(?:[ '-]\w+)*")
_NO_BREAK = ("", " ", "-")
_LONG = 5
_LEAD_IN = re.compile(r"[^\n:.!?]{8,60}:")
_NEW_SAMPLE = re.compile(
    r"\n(?:next )?(?:question|q|input|问题) ?\d{0,3}:|the person in (?:the )?video says:"
)


def without_echoes(text: str, prompt: str, is_verdict: Callable[[str], bool]) -> str:
    """An echo runs from the start of one of the prompt's clauses to the end of one of the reply's.

    Both texts are in lower case. A verdict is no echo, although the prompt lists every label.
    """
    if not any(all(word in prompt for word in _PIECE.findall(end)[-_LONG:]) for end in _CLAUSE.findall(text)):
        return text
    own, theirs = _WORD.split(text), _WORD.split(prompt)
    words, gaps, prompt_words = own[1::2], own[::2], theirs[1::2]
    starts = defaultdict(list)
    for place, gap in enumerate(theirs[:-3:2]):
        if place == 0 or gap not in _NO_BREAK:
            starts[prompt_words[place], prompt_words[place + 1]].append(place)
    at = 0
    while at < len(words) - 1:
        places = starts.get((words[at], words[at + 1]), ())
        length = max((_echo_length(words, gaps, at, prompt_words, place) for place in places), default=0)
        span = slice(2 * at + 1, 2 * (at + length))
        shortest = 2 if at == 0 or gaps[at] not in _NO_BREAK else _LONG
        if length >= shortest and not is_verdict("".join(own[span])):
            own[span] = ["…", *[""] * (2 * length - 2)]
            at += length
        else:
            at += 1
    return "".join(own)


def own_sample(text: str, prompt: str) -> str:
    """The text up to where it opens another question, as the prompt opens its own."""
    found, lead_in = _NEW_SAMPLE.search(text), _LEAD_IN.match(prompt)
    text = text[: found.start()] if found else text
    return text.partition(lead_in[0])[0] if lead_in else text


def _echo_length(words: list[str], gaps: list[str], at: int, prompt_words: list[str], place: int) -> int:
    length = 0
    for step in range(min(len(words) - at, len(prompt_words) - place)):
        if words[at + step] != prompt_words[place + step]:
            break
        after = gaps[at + step + 1]
        # The prompt's words before a colon, with others after it, lead to an answer or to another sample.
        if at + step + 1 == len(words) or (after not in _NO_BREAK and ":" not in after):
            length = step + 1
    return length
