"""The labels' probabilities from a server's likeliest tokens at each place in its reply."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

Logprobs = Sequence[tuple[str, Mapping[str, float]]]
Spellings = Sequence[tuple[str, str]]
"""Pairs of some words and the label that they name."""

_LEAST = 1e-9
_LEADING = re.compile(r"""\A[\s"'`*_(\[{:]+""")


def label_probabilities(
    tokens: Logprobs, spellings: Spellings, given: str, start: int = 0
) -> tuple[dict[str, float], int] | None:
    """Each label's probability where the reply gives the label `given`, and the place in the text after it.

    The search begins at `start`. None if the reply does not spell the label, or has no likeliest tokens there.
    """
    text = "".join(token for token, _ in tokens)
    if not (found := _mention(text, spellings, given, start)):
        return None
    # A reply that gives a letter is weighed against the other letters, and one in words against the other words.
    is_letter = len(found[0]) == 1
    alike = [(words.casefold(), label) for words, label in spellings if (len(words) == 1) == is_letter]
    labels = dict.fromkeys(label for _, label in spellings)
    alike += [(label.casefold(), label) for label in labels.keys() - {label for _, label in alike}]
    weights = _weights(list(_from(tokens, found.start())), alike, given)
    if not any(weights.values()):
        return None
    floored = {label: max(weights[label], _LEAST) for label in labels}
    total = sum(floored.values())
    return {label: weight / total for label, weight in floored.items()}, found.end()


def _mention(text: str, spellings: Spellings, given: str, start: int) -> re.Match[str] | None:
    """The label's first mention that opens the reply or follows a colon.

    Or else its first; its last if the reply weighs up other labels too, and so decides at its end.
    """
    labels = {words.casefold(): label for words, label in reversed(spellings)}
    longest_first = sorted({words for words, _ in spellings}, key=len, reverse=True)
    either = "|".join(
        re.escape(w) if len(w) == 1 < len(text.strip()) else f"(?i:{re.escape(w)})" for w in longest_first
    )
    mentions = list(re.compile(rf"(?<![A-Za-z0-9])(?:{either})(?![A-Za-z0-9])").finditer(text, start))
    own = [found for found in mentions if labels.get(found[0].casefold()) == given]
    if not own:
        return None
    stated = (found for found in own if not re.search(r"\w", text[start : found.start()].rpartition(":")[2]))
    return next(stated, own[0] if len(own) == len(mentions) else own[-1])


def _from(tokens: Logprobs, place: int) -> Iterator[tuple[str, Mapping[str, float]]]:
    """The token that holds this place in the text, and those after it."""
    end = 0
    for token in tokens:
        if (end := end + len(token[0])) > place:
            yield token


def _weights(tokens: Logprobs, spellings: Spellings, given: str) -> Mapping[str, float]:
    """Follows the reply's tokens until only its own label fits. Each other token takes its chance to its labels."""
    weights = defaultdict[str, float](float)
    written, chance, left = "", 1.0, {label for _, label in spellings}
    for token, likeliest in tokens:
        if token not in likeliest:
            break
        listed = {other: math.exp(min(logprob, 0)) for other, logprob in likeliest.items()}
        reached = set[str]()
        for other, probability in listed.items():
            labels = _fitting(written + other, spellings, is_last=other != token) & left
            reached |= labels
            for label in labels if other != token else ():
                weights[label] += chance * probability / len(labels)
        for label in (unlisted := left - reached):
            share = max(1 - sum(listed.values()), 0) / len(unlisted)
            weights[label] += chance * min(share, *listed.values())
        written, chance = written + token, chance * listed[token]
        if len(left := _fitting(written, spellings, is_last=False) & left) <= 1:
            break
    if written:
        weights[given] += chance
    return weights


def _fitting(text: str, spellings: Spellings, is_last: bool) -> set[str]:
    """The labels that a text begins, or ends with a sign. If nothing more is known, a whole label stands for itself."""
    plain = _LEADING.sub("", text).casefold()
    if not plain:
        return set()
    begun = {label for words, label in spellings if words.startswith(plain) or words.startswith(text.strip())}
    ended = [
        (len(words), label)
        for words, label in spellings
        if plain.startswith(words) and not plain[len(words) : len(words) + 1].isalnum()
    ]
    is_whole = any(length == len(plain) for length, _ in ended)
    return {max(ended)[1]} if ended and (not begun or (is_last and is_whole)) else begun
