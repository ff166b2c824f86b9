"""A column of gold answers as labels, with what --labels says of them.

Codes, sets, ratings and missing values never become classes by accident.
"""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from emobench_assets.datasets.gold import LabelList, clashing_name, gold_key, is_code, is_missing, is_number
from emobench_assets.datasets.options import label_key
from emobench_assets.datasets.user.definitions import Definition
from emobench_assets.errors import InputError
from emobench_assets.files.display import listed
from emobench_assets.files.records import Record
from emobench_assets.files.text import quoted, well_formed

log = logging.getLogger(__name__)

GivenLabels = Sequence[str] | Mapping[str, str]
"""The words after --labels, or names by their codes."""

_SET = re.compile(
    r"""^[\[({] ?['"\[{\])}]"""  # ['joy'], []
    r"|^[\[({](?:[-\d. ]+|[^\])},]*,[^\])}]*)[\])}]$"  # [4 27], [joy, anger]
    r"""|\w ?[;；|] ?\w|\w,\w|['"], ?['"]"""
)
# These also stand in the names of classes: "anger, mild", "happy/excited", "very sad".
_COMMA, _JOINER = re.compile(r" ?[,、] ?"), re.compile(r" ?[/+&] ?| ")
_MISSING = "stands for a missing label. Fill it in, or remove the record."
_LIST_THEM = "list all the labels with --labels"


@dataclass(frozen=True)
class GoldColumn:
    name: str
    records: Sequence[Record]
    answers: list[str]
    """Each record's, as it is written."""
    file_names: list[str] | None
    """The file's names for the codes 0, 1, ..."""

    def error(self, answer: str, problem: str) -> InputError:
        record = self.records[self.answers.index(answer)]
        return record.error(f"{quoted(answer)} in {quoted(self.name)} {problem}")


def read_labels(
    column: GoldColumn, given: GivenLabels | None, before: Definition | None, question: str | None
) -> tuple[list[str], LabelList | None]:
    """Each record's label, and the list of all where there is one. `before` is what they are appended to."""
    keys = {gold_key(answer) for answer in set(column.answers)}
    declared = None if given is None else label_list(given, keys)
    has_codes = bool(declared and declared.codes)
    if before and (earlier := before.label_list):
        declared = _continued(earlier, declared, keys) if declared else earlier
    if column.file_names and not has_codes:
        column, declared = _with_file_names(column, declared, before, question)
    if declared is None:
        _refuse_accidents(column, before, question)
        return column.answers, None
    declared = declared.for_answers(keys)
    return _as_listed(column, declared), declared


def _continued(earlier: LabelList, given: LabelList, keys: Collection[str]) -> LabelList:
    """The list for appended samples. One that only adds names at the end keeps the earlier codes."""
    old, new = (list(map(gold_key, declared.names)) for declared in (earlier, given))
    if given.for_answers(keys).codes or new[: len(old)] != old:
        return given
    return given.counted() if earlier == earlier.counted() else given.with_codes(earlier.codes)


def _with_file_names(
    column: GoldColumn, declared: LabelList | None, before: Definition | None, question: str | None
) -> tuple[GoldColumn, LabelList | None]:
    """Apply the names that a Parquet file has for its codes.

    A list from --labels renames them by position, unless it has one of the same names at another position.
    """
    names = {str(code): name for code, name in enumerate(column.file_names or ())}
    renamed = declared if declared is None or declared.codes else declared.counted()
    for answer in set(column.answers):
        if gold_key(answer) == "-1" and not (renamed and "-1" in renamed.meanings):
            raise column.error(answer, _MISSING)
    if renamed and renamed.with_codes(names).codes.items() <= renamed.codes.items():
        meant = ((old, renamed.codes.get(code, old)) for code, old in names.items())
        if pairs := [
            f"{quoted(old)} as {quoted(new)}" for old, new in meant if gold_key(old) != gold_key(new)
        ]:
            log.warning("--labels renames the file's own labels. Read %s.", listed(pairs, 5))
        return column, renamed
    in_file = label_list(names, place=f"The file's list of names for {quoted(column.name)}")
    column = replace(
        column, answers=[in_file.codes.get(gold_key(answer), answer) for answer in column.answers]
    )
    if declared:
        return column, declared if declared.codes else declared.with_codes(in_file.codes)
    if before:
        return column, None
    _refuse_codes(column, column.answers, question)
    return column, in_file


def _as_listed(column: GoldColumn, declared: LabelList) -> list[str]:
    meanings = declared.meanings
    for answer in (answer for answer in dict.fromkeys(column.answers) if gold_key(answer) not in meanings):
        advice = (
            "Give each label its code, as in --labels 1=ironic 2=literal. A plain list counts from 0, and only if the"
            " column has a 0."
            if is_code(answer) and len(declared.names) > 1
            else f"Correct it, or {_LIST_THEM}, with spaces between them."
        )
        problem = _problem(answer, meanings, meanings)
        raise column.error(
            answer, problem or f"is none of the labels ({listed(map(quoted, declared.words), 5)}). {advice}"
        )
    return [meanings[gold_key(answer)] for answer in column.answers]


def _refuse_accidents(column: GoldColumn, before: Definition | None, question: str | None) -> None:
    """Refuse answers that look like codes, ratings, sets or missing values, unless they are labels already."""
    known = set(map(gold_key, before.labels if before else ()))
    keys = {answer: gold_key(answer) for answer in dict.fromkeys(column.answers)}
    labels = known.union(keys.values())
    openings = {_COMMA.split(key)[0] for key in labels}
    for answer in (answer for answer, key in keys.items() if key not in known):
        if problem := _problem(answer, labels, openings):
            raise column.error(answer, problem)
    # The stored question explains codes only if it was written for some.
    if before and any(map(is_code, known)):
        question = question or before.question
    _refuse_codes(column, [answer for answer in column.answers if keys[answer] not in known], question)


def _refuse_codes(column: GoldColumn, answers: Sequence[str], question: str | None) -> None:
    codes = list(filter(is_code, answers))
    if len(codes) * 2 > len(answers) and not question:
        shown = listed(sorted(set(codes), key=lambda code: (len(code), code)), 5)
        raise column.error(
            codes[0],
            f"seems to be a code or a rating (the column has {shown}), and the prompt would not say what it means."
            " Name the labels, as in --labels negative positive for 0 and 1, or --labels 1=ironic 2=literal for any"
            " codes. Or explain them in a --question. For ratings, give the scale, as in --rating 1 5.",
        )


def _problem(answer: str, labels: Collection[str], openings: Collection[str]) -> str | None:
    """Why an answer is no class. `labels` are the keys of all, and `openings` their words before a comma."""
    key = gold_key(answer)
    if is_missing(key):
        return f"{_MISSING} If it is a label, {_LIST_THEM}."
    if is_number(key.removesuffix("%")) and not is_code(key):
        return f"seems to be a rating. Give its scale, as in --rating 1 5. If each value is a class, {_LIST_THEM}."
    if _SET.search(label_key(answer)) or _has_labels_as_parts(key, labels, openings):
        return (
            "seems to be a set of several labels. A set needs commas, semicolons or bars between its labels, and"
            f" --multi-label. If it is one label, {_LIST_THEM}; if it is a reference answer, give --free-text."
        )
    return None


def _has_labels_as_parts(key: str, labels: Collection[str], openings: Collection[str]) -> bool:
    def are_labels(parts: Iterable[str]) -> bool:
        return all(part in labels or is_number(part) for part in parts)

    first, *rest = _COMMA.split(key)
    if rest and (first in labels or are_labels(rest) or any(part in openings for part in rest)):
        return True
    return len(joined := _JOINER.split(key)) > 1 and are_labels(joined)


def label_list(given: GivenLabels, answers: Collection[str] = (), place: str = "--labels") -> LabelList:
    """Parse and check --labels.

    A word with "=" that is among the gold `answers`, such as ">=3", is a name and no code.
    """
    pairs = list(given.items()) if isinstance(given, Mapping) else [_pair(word, answers) for word in given]
    names = [well_formed(name).strip() for _, name in pairs]
    coded = [
        (gold_key(well_formed(code)), name)
        for (code, _), name in zip(pairs, names, strict=True)
        if code is not None
    ]
    if not names:
        raise InputError(f"{place} lists no label. List them all, or leave it out.")
    for what, words in (("name", names), ("code", [code for code, _ in coded])):
        if not all(words):
            raise InputError(f"{place} has a blank {what}. Write each label as NAME or as CODE=NAME.")
        uses = Counter(map(gold_key, words))
        for word in (word for word in words if uses[gold_key(word)] > 1):
            raise InputError(f"{place} has the {what} {quoted(word)} twice. Give each label its own.")
    if coded and all(is_code(name) and not is_code(code) for code, name in coded):
        raise InputError(
            f"{place} has each name before its code. Turn them round, as in --labels 0=sad 1=joy."
        )
    if clash := clashing_name(names, dict(coded)):
        raise InputError(
            f"{place} has {quoted(clash)} as one label's code and another's name, so a file could mean either."
            " Name the labels in words, as in --labels 0=low 1=high."
        )
    return LabelList(names, dict(coded))


def _pair(word: str, answers: Collection[str]) -> tuple[str | None, str]:
    code, is_pair, name = word.partition("=")
    return (code, name) if is_pair and gold_key(word) not in answers else (None, word)
