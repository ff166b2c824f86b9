"""The emotion wheels of OV-MER (Lian et al.): adding their tables to the home, and scoring words by them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np

from emobench_assets.datasets.metrics import Metric, Scoring, Summed
from emobench_assets.datasets.tasks.lists import EMPTY, items_of
from emobench_assets.errors import InputError
from emobench_assets.files.archives import as_folder
from emobench_assets.files.downloads import WHEEL_FILES
from emobench_assets.files.records import Record, read_records, require_field
from emobench_assets.stats.estimators import Estimator
from emobench_assets.stats.groups import Array
from emobench_assets.stats.label_counts import divide
from emobench_assets.store.catalog import Catalog, Origin, Source

WHEELS = "emotion-wheels"
"""Their benchmark and their subject in the catalog."""
_FORMS, _SYNONYMS, *_WHEELS = WHEEL_FILES
_LEVELS = ("level1", "level2", "level3")
_SYNONYM_RUNS = range(1, 9)

Classes = tuple[frozenset[str], ...]
"""A set for each wheel."""


@dataclass(frozen=True)
class Wheels:
    content: str
    """The hash of `words`."""
    words: Mapping[str, Sequence[str | None]] = field(compare=False, repr=False)
    """Each word's class on each wheel, if it has one there."""

    @cached_property
    def classes(self) -> Callable[[str], Classes]:
        """Those of an answer's words."""

        @lru_cache(maxsize=4096)
        def classes(answer: str) -> Classes:
            known = [self.words[word] for word in items_of(answer) if word in self.words]
            by_wheel = zip(*known, strict=True) if known else [()] * len(_WHEELS)
            return tuple(frozenset(filter(None, found)) for found in by_wheel)

        return classes


def wheels_in(catalog: Catalog) -> Wheels | None:
    """Those that were added last."""
    sources = catalog.of(WHEELS)
    return Wheels(sources[-1].content, catalog.load(sources[-1])) if sources else None


def wheel_metrics(wheels: Wheels | None) -> list[Metric]:
    def values(scoring: Scoring) -> Array | None:
        found = _overlaps(wheels, scoring) if wheels else None
        return found if found is not None and found.any() else None

    why = "undefined: no gold word is on a wheel" if wheels else "none: the home has no emotion wheels"
    return [
        Summed(
            f"wheel_{name}",
            values,
            Estimator(partial(_score, name)),
            usual_answer=_usual_word,
            if_undefined=why,
            is_mean=name == "recall",
        )
        for name in ("f1", "precision", "recall")
    ]


def _overlaps(wheels: Wheels, scoring: Scoring) -> Array:
    """For each sample and wheel: whether it has a gold class, its precision and its recall."""
    sizes = np.empty((len(scoring.expected), 3, len(_WHEELS)), np.int16)
    for row, pair in enumerate(zip(scoring.expected, scoring.predicted, strict=True)):
        gold, given = wheels.classes(pair[0]), wheels.classes(pair[1] or EMPTY)
        sizes[row] = (
            [*map(len, gold)],
            [*map(len, given)],
            [*map(len, map(frozenset.intersection, gold, given))],
        )
    support, named, hits = np.moveaxis(sizes.astype(float), 1, 0)
    return np.hstack([support > 0, divide(hits, named), divide(hits, support)])


def _score(name: str, sums: Array) -> Array:
    counted, *totals = np.split(sums[..., 1:], 3, axis=-1)
    precision, recall = (divide(total, counted) for total in totals)
    by_wheel = {
        "precision": precision,
        "recall": recall,
        "f1": divide(2 * precision * recall, precision + recall),
    }
    # In a few samples, a wheel may have no gold class at all.
    return divide(by_wheel[name].sum(axis=-1), (counted > 0).sum(axis=-1))


def _usual_word(scoring: Scoring) -> str:
    uses = Counter(word for gold in scoring.expected for word in items_of(gold))
    return max(uses, key=lambda word: (uses[word], word), default=EMPTY)


def add_wheels(
    catalog: Catalog, path: Path, edition: str, origin: Origin, append: bool = False
) -> list[Source]:
    if append:
        raise InputError("The wheels can only be replaced. Leave --append out.")
    with as_folder(path) as given:
        folder = _folder_in(given, path)
        forms = _listed_under(_read(folder / _FORMS, "name", "format"), [("name", "format")])
        pairs = [(f"word_run{run}", f"synonym_run{run}") for run in _SYNONYM_RUNS]
        synonyms = _listed_under(_read(folder / _SYNONYMS, *sum(pairs, ())), pairs)
        wheels = [dict(_inner_classes(_read(folder / name, *_LEVELS))) for name in _WHEELS]
    words: dict[str, list[str | None]] = {}
    for word, names in forms.items():
        meant = sorted({found for name in names for found in synonyms.get(name, ())})
        classes = [next((wheel[found] for found in meant if found in wheel), None) for wheel in wheels]
        words |= {word: classes} if any(classes) else {}
    if not words:
        raise InputError(f"{path}: no word of {_FORMS} leads to a wheel. Copy the files again.")
    return catalog.add(WHEELS, edition, {WHEELS: (words, len(words))}, origin)


def _folder_in(given: Path, place: Path) -> Path:
    """The tables' own folder, which may lie deep in a copy of the authors' repository."""
    folders = sorted(path.parent for path in given.rglob(_SYNONYMS))
    if not folders:
        raise InputError(
            f"{place}: no {_SYNONYMS}. Give the folder emotion_wheel, with {', '.join(WHEEL_FILES)}."
        )
    return next((folder for folder in folders if "MER2025_Track23" in folder.parts), folders[0])


def _read(path: Path, *columns: str) -> list[Record]:
    if not (records := read_records(path, keys=columns)):
        raise InputError(f"{path}: no rows. Copy the file again.")
    for column in columns:
        require_field(records, column)
    return records


def _cell(record: Record, column: str) -> str:
    return (record.optional_text(column) or "").strip().lower()


def _listed_under(records: Sequence[Record], pairs: Sequence[tuple[str, str]]) -> dict[str, set[str]]:
    """For each word, the names that list it. A name lists itself."""
    found = defaultdict(set)
    for record in records:
        for name, listing in ((_cell(record, first), _cell(record, second)) for first, second in pairs):
            words = map(str.strip, listing.strip("[]").replace("'", ",").replace('"', ",").split(","))
            for word in filter(None, (name, *words)) if name else ():
                found[word].add(name)
    return found


def _inner_classes(records: Sequence[Record]) -> Iterator[tuple[str, str]]:
    """Each word with its first level. An empty cell repeats the one above."""
    row = [""] * len(_LEVELS)
    for record in records:
        row = [_cell(record, level) or above for level, above in zip(_LEVELS, row, strict=True)]
        yield from ((word, row[0]) for word in row if word)
