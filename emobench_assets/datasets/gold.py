"""Gold answers, their codes and samples' ids, which each file format spells in its own way."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import lru_cache
from typing import Self

from emobench_assets.datasets.options import label_key
from emobench_assets.errors import InputError, suggest
from emobench_assets.files.grid import field_name
from emobench_assets.files.records import Record
from emobench_assets.files.text import quoted

_NUMBER = re.compile(r"[+\N{MINUS SIGN}-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d{1,2})?", re.ASCII)
_DECIMAL_COMMA = re.compile(r"[+-]?(?:\d,\d+|\d+,(?!\d{3}\Z)\d+)")
_CODE = re.compile(r"(?:-|(?:label|class)[ _-]?)?\d+", re.ASCII)
_FULL_STOP = re.compile(r"(?<=\w)[.。]$")
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+")
# As R, pandas, databases and spreadsheets write it. "None" is a common label for no emotion.
_MISSING = frozenset(("na", "n/a", "#n/a", "<na>", "nan", "null", "#value!", "#ref!", "#name?"))


@lru_cache(maxsize=4096)
def gold_key(answer: str) -> str:
    """The form in which answers are compared: without case, extra spaces or a full stop, and "1" for "+01.0"."""
    key = _FULL_STOP.sub("", label_key(unicodedata.normalize("NFKC", answer)))
    if not _NUMBER.fullmatch(key):
        return key
    digits = format(Decimal(key.replace("\N{MINUS SIGN}", "-")) or Decimal(0), "f")
    return digits.rstrip("0").removesuffix(".") if "." in digits else digits


def plain_words(answer: str) -> str:
    return " ".join(answer.lower().replace("_", " ").split())


def is_number(answer: str) -> bool:
    return bool(_NUMBER.fullmatch(gold_key(answer)))


def number_in(cell: str) -> Decimal | None:
    """The number in a cell, which may have a decimal comma. 15,000 could be either of two, and is none."""
    cell = cell.strip()
    key = gold_key(cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell)
    return Decimal(key) if _NUMBER.fullmatch(key) else None


def is_code(answer: str) -> bool:
    """Whether it numbers a class and does not name it: 0, -1, LABEL_2."""
    return bool(_CODE.fullmatch(gold_key(answer)))


def is_missing(answer: str) -> bool:
    return gold_key(answer) in _MISSING


def whole_id(id_: str) -> str:
    """Gives "7" for "7.0", as a table writes an id whose column became floats."""
    return found[1] if (found := _WHOLE_FLOAT.fullmatch(id_)) else id_


def as_known_ids(ids: Sequence[str], known: Collection[str]) -> list[str]:
    """Each id as `known` spells it, where one of the two became a float. "007" is not "7", nor "1.10" "1.1"."""
    given, uses = Counter(map(whole_id, set(ids))), Counter(map(whole_id, known))
    spelled = {key: id_ for id_ in known if uses[key := whole_id(id_)] == given[key] == 1}
    return [spelled.get(whole_id(id_), id_) for id_ in ids]


def require_columns(
    place: str, records: Sequence[Record], named: Iterable[tuple[str, str]]
) -> dict[str, str]:
    """Refuse a flag that names no column. Returns each field's name as it is written."""
    written = {
        key: name for record in records for key, name in zip(record.fields, record.original, strict=False)
    }
    for flag, name in named:
        if field_name(name) not in written:
            raise InputError(
                f"{place}: no column {quoted(name)}, which --{flag} names. {suggest(name, written.values())}"
            )
    return written


@dataclass(frozen=True)
class LabelList:
    """What --labels says: all of a dataset's labels, and the codes that stand for them."""

    names: list[str]
    """In the order given, into which codes count."""
    codes: dict[str, str] = field(default_factory=dict)
    """Names by the `gold_key` of their codes."""

    @property
    def meanings(self) -> dict[str, str]:
        """The name for the `gold_key` of each name and code."""
        return {gold_key(name): name for name in self.names} | self.codes

    @property
    def words(self) -> list[str]:
        """The list as it would be written after --labels."""
        codes = {name: code for code, name in self.codes.items()}
        return [f"{codes[name]}={name}" if name in codes else name for name in self.names]

    def spelled_as(self, spellings: Mapping[str, str]) -> Self:
        return replace(self, names=[spellings[gold_key(name)] for name in self.names]).with_codes(self.codes)

    def with_codes(self, codes: Mapping[str, str]) -> Self:
        """A copy with those of the codes that stand for one of its names."""
        names = {gold_key(name): name for name in self.names}
        kept = {code: names[gold_key(name)] for code, name in codes.items() if gold_key(name) in names}
        return replace(self, codes=kept)

    def counted(self) -> Self:
        """A copy with each name's position as its code, unless a position is another label's name."""
        places = {str(place): name for place, name in enumerate(self.names)}
        return self if clashing_name(self.names, places) else replace(self, codes=places)

    def for_answers(self, keys: Collection[str]) -> Self:
        """The list as it applies to these answers: without codes of its own, numbers count into it if one of them is
        0.
        """
        names = self.meanings
        has_codes = "0" in keys and any(key.isdecimal() and key not in names for key in keys)
        return self.counted() if has_codes and not self.codes else self


def clashing_name(names: Sequence[str], codes: Mapping[str, str]) -> str | None:
    """A label's name that is another label's code, if there is one."""
    return next((name for name in names if codes.get(gold_key(name), name) != name), None)
