"""A question's options, and the words that name each: its text, its letter and its synonyms."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from string import ascii_uppercase

from emobench_assets.datasets.plain_text import spelled_out, tidy

Synonyms = tuple[tuple[str, ...], ...]
"""Groups of words that mean the same. Each word of a group stands for the label that is among them."""

_SIGNS = str.maketrans(
    {"‘": "'", "’": "'", "“": '"', "”": '"', "「": '"', "」": '"', "。": ".", "\u200b": None}
)
_LISTED = re.compile(r"(?<![^\s,;，；:：])[(（\[]?([A-Za-z])[)）\].:：、] ?")
_SECOND_LETTER = re.compile(r"[Bb][)）\].:：、]")
_WITHIN_A_WORD = re.compile(r"(?<=[a-z0-9à-ӿ])(?:[a-z0-9à-ӿ]|'[a-z])|(?<=\d)(?!\.0+\b)[.,]\d")
_NEGATIONS = ("not ", "non ", "no ", "non", "不", "非")


def label_key(label: str) -> str:
    """The form in which labels are compared: without case or extra spaces."""
    return " ".join(unicodedata.normalize("NFC", label).casefold().split())


def commonest_spellings(words: Iterable[str]) -> dict[str, str]:
    """The commonest spelling for each `label_key`, whatever the order of the words."""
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


@dataclass(frozen=True, eq=False)
class Options:
    """All that the label reader knows of a question."""

    spellings: Sequence[tuple[str, str]]
    """Pairs of some words and the label that they name. Where two labels claim the same, the first has them."""

    @cached_property
    def exact(self) -> dict[str, str]:
        """The words as they are written, which tell apart even labels that differ only in their signs."""
        return dict(reversed(self.spellings))

    @cached_property
    def names(self) -> dict[str, str | None]:
        """The words as the reader sees them; None where that leaves two labels alike."""
        whole, bare = defaultdict(set), defaultdict(set)
        for words, label in self.exact.items():
            name = spelled_out(tidy(words))
            whole[name].add(label)
            # A sentence is often repeated without its quotes or its full stop.
            for shorter in (name.strip("\"' "), name.strip("\"' ").rstrip(".!?)\"' ")):
                bare[shorter].add(label)
        return {
            name: labels.pop() if len(labels) == 1 else None
            for name, labels in (bare | whole).items()
            if name
        }

    @cached_property
    def opposites(self) -> dict[str | None, str]:
        """The label that the denial of another gives, as "not sarcastic" is for "sarcastic"."""
        pairs = (
            (label, self.names.get(no + name)) for name, label in self.names.items() for no in _NEGATIONS
        )
        return {label: opposite for label, opposite in pairs if label and opposite}

    def name_at(self, text: str, at: int) -> str:
        """The longest of `names` that starts there, in whole words; else ""."""
        for name in self._by_initial.get(text[at : at + 1], ()):
            if text.startswith(name, at) and not _WITHIN_A_WORD.match(text, at + len(name)):
                return name
        return ""

    def names_in(self, text: str) -> Iterator[tuple[int, str]]:
        """Each name with its place. A part of a longer one is none."""
        end = 0
        for start in self._initials.finditer(text):
            if start.start() >= end and (name := self.name_at(text, start.start())):
                end = start.start() + len(name)
                yield start.start(), name

    @cached_property
    def _initials(self) -> re.Pattern[str]:
        return re.compile(
            rf"(?<![a-z0-9à-ӿ])(?<!\w')(?<!\d[.,])[{re.escape(''.join(sorted(self._by_initial)))}\0]"
        )

    @cached_property
    def _by_initial(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in sorted(self.names, key=len, reverse=True):
            found[name[0]].append(name)
        return found


@lru_cache(maxsize=16)
def options_of(
    labels: tuple[str, ...], synonyms: Synonyms = (), lettered: tuple[tuple[str, str], ...] = ()
) -> Options:
    """The words that name each label.

    `lettered` is the prompt's list, as pairs of a letter and its text. A dataset's labels may be either of the two.
    """
    spellings = [(label, label) for label in labels]
    for group in synonyms:
        spellings += [(word, label) for label in labels if label in group for word in group]
    known = {folded(words): label for words, label in reversed(spellings)} if lettered else {}
    if any(letter.lower() in known for letter, _ in lettered):
        # A choice whose letter is no gold label anywhere is still an answer, and a wrong one.
        spellings += [(words, known.get(pair[0].lower(), pair[0])) for pair in lettered for words in pair]
    else:
        for letter, text in lettered:
            label = text if text in labels else known.get(folded(text).strip(".*\"'"))
            spellings += [(letter, label)] if label else []
    return Options(spellings)


def lettered_in(prompt: str) -> tuple[tuple[str, str], ...]:
    """The letters and texts of the prompt's list from A on; none if it has two such lists, as a letter could mean
    either.
    """
    lists: list[list[re.Match[str]]] = []
    for mark in _LISTED.finditer(prompt) if _SECOND_LETTER.search(prompt) else ():
        place = ord(mark[1].lower()) - ord("a")
        if place == 0:
            lists.append([mark])
        elif lists and place == len(lists[-1]):
            lists[-1].append(mark)
    lists = [marks for marks in lists if len(marks) > 1]
    if len(lists) != 1:
        return ()
    [marks] = lists
    texts = [prompt[mark.end() : after.start()] for mark, after in pairwise(marks)]
    last = prompt[marks[-1].end() :]
    texts.append(last if "\n" in texts[0] else re.split(r"(?<=[.?。])\s", last)[0])
    return tuple(
        (mark[1].upper(), re.sub(r"(?:[,;，；]|,? or|或)\Z", "", text.strip().partition("\n")[0].strip()))
        for mark, text in zip(marks, texts, strict=True)
    )
