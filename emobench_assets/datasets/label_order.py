"""Other orders of a sample's labels, and finding their lists in a prompt.

Journal keys rest on both: never change them.
"""

import hashlib
import math
import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import count, pairwise

from emobench_assets.datasets.tasks.base import Labels

_BETWEEN_LABELS = re.compile(
    r"[\W_]*+(?:(?:or|and|或者?|和)[\W_]*+)?(?:(?:[a-z]|\d\d?) ?[.):、）\]][\W_]*+)?", re.IGNORECASE
)
_LONGEST_GAP = 20


def other_orders(size: int) -> int:
    """How many orders there are besides the given one, counted for at most ten labels."""
    return math.factorial(min(size, 10)) - 1


@cache
def permutation(size: int, number: int) -> tuple[int, ...]:
    """Order `number` of `size` labels, as each one's old position.

    Orders, and their first labels, differ while they can.
    """
    if number == 0 or size < 2:
        return tuple(range(size))
    if number > other_orders(size):
        return permutation(size, 1 + (number - 1) % other_orders(size))
    earlier = {permutation(size, other) for other in range(number)}
    firsts = {order[0] for order in earlier} if number < size else set()
    for attempt in count():
        # random.shuffle may change between Python versions.
        hashes = [hashlib.sha256(f"{number} {attempt} {place}".encode()).digest() for place in range(size)]
        order = tuple(sorted(range(size), key=hashes.__getitem__))
        if order not in earlier and order[0] not in firsts:
            break
    return order


def permuted(labels: Sequence[str], number: int) -> Labels:
    return tuple(labels[place] for place in permutation(len(labels), number))


def as_listed(prompt: str, words: str, labels: Labels) -> Labels:
    """The labels in the order of the prompt's last list of them, if it has one."""
    spelled = {label.lower(): label for label in labels}
    lists = [tuple(spelled[found[0].lower()] for found in run) for run in _lists_in(prompt, words, labels)]
    return lists[-1] if lists else labels


def with_list_permuted(prompt: str, words: str, labels: Labels, number: int) -> str:
    """The prompt with each whole list of these labels in another order. The sample's `words` stay as they are."""
    for run in reversed(_lists_in(prompt, words, labels)):
        new = permuted([found[0] for found in run], number)
        for old, label in reversed(list(zip(run, new, strict=True))):
            prompt = prompt[: old.start()] + label + prompt[old.end() :]
    return prompt


def _lists_in(prompt: str, words: str, labels: Labels) -> list[list[re.Match[str]]]:
    """The prompt's lists of the labels. One within the sample's words counts only if there is no other."""
    runs, spoken = list(_runs(prompt, labels)), prompt.find(words) if words else -1
    outside = [
        run for run in runs if not 0 <= spoken <= run[0].start() < run[-1].end() <= spoken + len(words)
    ]
    return outside or runs


def _runs(prompt: str, labels: Labels) -> Iterator[list[re.Match[str]]]:
    """Each place where all labels follow one another, with only signs, letters or an "or" between them."""
    found, size, start = list(_pattern(labels).finditer(prompt)), len(labels), 0
    while start + size <= len(found):
        run = found[start : start + size]
        gaps = (prompt[one.end() : other.start()] for one, other in pairwise(run))
        if {match[0].lower() for match in run} == set(map(str.lower, labels)) and all(
            len(gap) <= _LONGEST_GAP and _BETWEEN_LABELS.fullmatch(gap) for gap in gaps
        ):
            yield run
            start += size
        else:
            start += 1


@lru_cache(maxsize=32)
def _pattern(labels: Labels) -> re.Pattern[str]:
    longest_first = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    return re.compile(rf"(?<![a-z0-9])(?:{longest_first})(?![a-z0-9])", re.IGNORECASE)
