"""A question's options, and which of them some words name: by their text, or by their letter."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise
from string import ascii_uppercase

_SIGNS = str.maketrans(
    {"‘": "'", "’": "'", "“": '"', "”": '"', "「": '"', "」": '"', "。": ".", "\u200b": None}
)
_PAIRS = ('""', "''", "**", "__", "``", "()", "[]", "{}", "<>", "【】", "«»")
_MOST_WRAPPINGS = 8
_LETTER = re.compile(
    r"(?:(?:option|choice|letter|选项|选) ?)?[(\[*]{0,3}(?P<letter>[a-z])"
    r"(?:[)\]*.]{0,3}|(?:[)\]:、]|\.(?![a-z]\.)|\*\*| -)\W?(?P<rest>.+))"
)
_LISTED = re.compile(r"(?<![^\s,;，；:：])[(（\[]?([A-Za-z])[)）\].:：、] ?")
# "a" and "i" are letters only where they cannot be words.
_LONE_LETTER = re.compile(
    r"(?<![a-z0-9'.-])(?:[b-hj-z](?![a-z0-9'-]|\.[a-z])|[ai](?=[^\w' -]|\Z| (?:is|or|and)\b))"
)
_GOES_ON = re.compile(r"\W*(?:or|and|is|was|would|seems|或|和)\b|\W*[a-z]\W*\Z")
REJECTS = re.compile(r"\b(?:wrong|incorrect|unlikely)\b|(?<![\d.])0 ?%|错误|不正确")


def label_key(label: str) -> str:
    """Gold labels with one key are one label."""
    return " ".join(unicodedata.normalize("NFC", label).casefold().split())


def commonest_spellings(words: Iterable[str]) -> dict[str, str]:
    """By their `label_key`. The order of the words does not matter."""
    counts = Counter(words)
    return {label_key(word): word for word in sorted(counts, key=lambda word: (counts[word], word))}


def folded(text: str) -> str:
    """One spelling for each sign, in lower case and with single spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().translate(_SIGNS).split())


def letters_of(options: Sequence[str]) -> Sequence[str]:
    """The letters under which a prompt lists a sample's choices; none if a letter could be taken for a choice."""
    is_unclear = any(re.fullmatch(r"\W*[a-z]\W*", folded(option)) for option in options)
    return "" if is_unclear or len(options) > len(ascii_uppercase) else ascii_uppercase[: len(options)]


def listed(options: Sequence[str], letters: Sequence[str] = "") -> str:
    """The options as a prompt shows them."""
    marks = [f"{letter})" for letter in letters] or ["-"] * len(options)
    return "\n".join(f"{mark} {option}" for mark, option in zip(marks, options, strict=True))


@dataclass(frozen=True)
class Options:
    names: Mapping[str, set[str]]
    """The options that each folded text names."""
    letters: Mapping[str, str] = field(default_factory=dict)
    """By their letters, in lower case."""
    only_by_letter: bool = False

    def named_by(self, words: str) -> str | None:
        """The option that the words are, whole, however they are quoted or stressed."""
        for bare in _unwrapped(folded(words)):
            if bare in self.names:
                # Options that differ only in a sign's form are told apart by their exact spelling.
                found = {o for o in self.names[bare] if len(self.names[bare]) == 1 or o in words}
                return found.pop() if len(found) == 1 and not self.only_by_letter else None
            if (lettered := _LETTER.fullmatch(bare)) and (option := self.letters.get(lettered["letter"])):
                return option if self._agrees(option, lettered["rest"] or "") else None
        return None

    def without(self, option: str, text: str) -> str:
        """A folded text without the option's own words, which may be "wait" or "not sure"."""
        return self._pattern.sub(lambda found: "…" if option in self.names[found[0]] else found[0], text)

    def has_rival(self, option: str, text: str) -> bool:
        """Whether a folded text names another option, by its words or its letter. A part of a longer one is none."""
        text = self.without(option, text)
        by_letter = (self.letters.get(found[0], option) for found in _LONE_LETTER.finditer(text))
        return bool(self._pattern.search(text)) or any(other != option for other in by_letter)

    def _agrees(self, option: str, rest: str) -> bool:
        """Whether what follows a letter is its option or an explanation, and no second answer or verdict."""
        if named := next((self.names[bare] for bare in _unwrapped(rest) if bare in self.names), None):
            return option in named
        own = self.without(option, rest)
        return not (_GOES_ON.match(own) or REJECTS.search(own) or self.has_rival(option, rest))

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self.names, key=len, reverse=True)
        return re.compile(rf"(?<![a-z0-9])(?:{'|'.join(map(re.escape, longest_first))})(?![a-z0-9])")


@lru_cache(maxsize=16)
def plain_options(options: tuple[str, ...], letters: Sequence[str] = "") -> Options:
    names = defaultdict(set)
    for option in options:
        names[folded(option)].add(option)
    # A sentence is often repeated without its quotes or its full stop.
    shorter = defaultdict(set)
    for option in options:
        for bare in _unwrapped(folded(option)):
            if bare not in names and re.search(r"\w", bare):
                shorter[bare].add(option)
    return Options({**names, **shorter}, dict(zip(map(str.lower, letters), options, strict=False)))


def options_in(prompt: str, labels: tuple[str, ...]) -> Options:
    """The labels, with what the prompt adds where it letters them, or where they are its letters."""
    plain, shown = plain_options(labels), _lettered(prompt)
    by_text = {letter: plain.named_by(text) for letter, text in shown.items()}
    by_letter = {letter: plain.named_by(letter) for letter in shown}
    if any(by_letter.values()):
        letters = {letter: label for letter, label in by_letter.items() if label}
        texts = plain_options(tuple(shown.values())).names
        letter_of = {text: letter.upper() for letter, text in shown.items()}
        # A choice whose letter is no gold label anywhere is still a rival to the others.
        names = {
            name: {letters.get(letter_of[text].lower(), letter_of[text]) for text in found}
            for name, found in texts.items()
        }
        return Options({**names, **plain.names}, {letter: letter.upper() for letter in shown} | letters)
    if any(by_text.values()):
        return Options(plain.names, {letter: label for letter, label in by_text.items() if label})
    return plain


def _lettered(prompt: str) -> dict[str, str]:
    """The prompt's one list from A on, by letter; with two such lists, a letter could mean either."""
    lists: list[list[re.Match[str]]] = []
    for mark in _LISTED.finditer(prompt):
        place = ord(mark[1].lower()) - ord("a")
        if place == 0:
            lists.append([mark])
        elif lists and place == len(lists[-1]):
            lists[-1].append(mark)
    lists = [marks for marks in lists if len(marks) > 1]
    if len(lists) != 1:
        return {}
    [marks] = lists
    texts = [prompt[mark.end() : after.start()] for mark, after in pairwise(marks)]
    last = prompt[marks[-1].end() :]
    texts.append(last if "\n" in texts[0] else re.split(r"(?<=[.?。])\s", last)[0])
    return {
        mark[1].lower(): re.sub(r"(?:[,;，；]|,? or|或)\Z", "", text.strip().partition("\n")[0].strip())
        for mark, text in zip(marks, texts, strict=True)
    }


def _unwrapped(text: str) -> Iterator[str]:
    """The text, then what is left as each quote, stress, bracket, bullet and final sign comes off."""
    for _ in range(_MOST_WRAPPINGS):
        if not (text := text.strip()):
            return
        yield text
        if len(text) > 2 and text[0] + text[-1] in _PAIRS:
            text = text[1:-1]
        elif text[-1] in ".!,;*":
            text = text[:-1]
        elif bullet := re.match(r"(?:[-•]|#{1,4}) (?!\d)|\*+", text):
            text = text[bullet.end() :]
        else:
            return
