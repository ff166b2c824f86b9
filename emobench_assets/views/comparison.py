"""What `compare` shows: a row for each subject where there are two sides, and a row for each model where more."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from emobench_assets.datasets.datasets import Datasets
from emobench_assets.datasets.metrics import headline_metric
from emobench_assets.errors import InputError
from emobench_assets.files.display import Cell, DisplayTable, count, listed
from emobench_assets.results.choice import Distinctions
from emobench_assets.results.compare import Comparison, Difference
from emobench_assets.results.records import EvaluationId, grouped
from emobench_assets.store.table import RESULT_KEYS, STARTER, STARTER_NOTE, Row
from emobench_assets.views.wording import (
    PLAIN_TERMS,
    figure_cell,
    interval,
    joined,
    metric_title,
    number,
    p_phrase,
    p_value,
    subject_heading,
    system_start,
)

_HIGHER, _LOWER = "↑", "↓"
_SCOPES = ("scenario", "dimension", "category", "label")
_LABEL_SHARES = 'A figure for "chose" is the share of the samples that were given that label, rightly or not.'


def _scales(rows: Sequence[Difference]) -> Iterator[str]:
    scales = {row.scale: None for row in rows if row.scale and row.scope == "scenario"}
    plain = [scale.title for scale in scales if not scale.is_share]
    if len(plain) < len(scales):
        yield f"Scores are from 0 to 100{f', except for {listed(plain)}' if plain else ''}."
    yield from _directions(rows)
    if any(row.scope == "category" for row in rows):
        yield "A questionnaire's figure is how far the situations moved the score from that with no situation."
    if any(row.scope == "label" for row in rows):
        yield _LABEL_SHARES


def _title(row: Difference) -> str:
    """With what it measures."""
    return (
        row.subject
        if row.scope == "dimension"
        else f"{row.subject} {'chose ' * (row.scope == 'label')}{row.measure}"
    )


def _tests(comparisons: Sequence[Comparison]) -> Counter[str]:
    """The size of each family of tests."""
    rows = (row for comparison in comparisons for row in comparison.differences if row.p is not None)
    return Counter("labels" if row.scope == "label" else "tests" for row in rows)


def _merit(row: Difference) -> str:
    """Said where lower is better."""
    is_said = row.significant and row.scale and row.scale.is_loss
    return "" if not is_said else " (worse)" if row.is_worse else " (better)"


def _directions(rows: Sequence[Difference]) -> Iterator[str]:
    if losses := dict.fromkeys(row.scale.title for row in rows if row.scale and row.scale.is_loss):
        yield f"For {listed(losses)}, lower is better."


def _names_measure(row: Difference, datasets: Datasets) -> bool:
    """Accuracy and the judge's score go without saying, where they are the dataset's main metric."""
    dataset = datasets[row.subject]
    return row.measure != headline_metric(dataset) or not (
        dataset.task.has_one_label or dataset.task.is_judged
    )


def _unsaid(ids: Sequence[EvaluationId], distinctions: Distinctions) -> Iterator[str]:
    """For a paper: what `Distinctions.name` leaves out of how these figures were made."""
    for term, title in PLAIN_TERMS.items():
        if term not in distinctions.terms(*ids):
            yield f"{title}: {listed(sorted({getattr(id_, term) for id_ in ids}))}."


def _system_messages(comparisons: Sequence[Comparison]) -> list[str]:
    """A variant's name has only the hash of one."""
    texts = {variant: text for each in comparisons for variant, text in each.system_messages.items()}
    return [f"System message of {variant}: {system_start(text)}" for variant, text in texts.items()]


def _form(row: Difference) -> str:
    """Some questionnaires' scales have only a few steps."""
    return row.scale.form if row.scale else ".1f" if row.is_share else ".2f"


def _detectable(row: Difference) -> str:
    """Only where no difference is clear. Beside a clear one that is smaller, it would seem to deny it."""
    return "" if row.significant else number(row.detectable, _form(row), "")


def _p(row: Difference) -> str:
    return "" if row.p is None else p_value(row.p)


@dataclass(frozen=True)
class TwoSides:
    comparison: Comparison
    datasets: Datasets

    def introduction(self) -> list[str]:
        return [*self._whole_names(), *_system_messages([self.comparison])]

    def records(self) -> list[Row]:
        return [row.as_row() for row in self.comparison.differences]

    def table(self, format: str) -> DisplayTable:
        return self._for_paper() if format in ("latex", "markdown") else self._for_terminal()

    def conclusion(self) -> list[str]:
        rows, (a, b) = self.comparison.differences, self._short_names
        clear = grouped((row for row in rows if row.significant), lambda row: row.diff > 0)
        verdicts = [
            f"{b} is {word} than {a} on {', '.join(map(self._gap, clear[is_higher]))}."
            for is_higher, word in ((True, "higher"), (False, "lower"))
            if is_higher in clear
        ] or ["No difference is clear, as none has p ≤ 0.05. More samples may still show one."]
        legend = [
            *_scales([row for row in rows if not row.scale]),
            *_directions(rows),
            f"p: paired t-test{self._correction}.",
            "detectable: minimum detectable difference at 80% power." if any(map(_detectable, rows)) else "",
        ]
        return [*verdicts, *self._caveats(), *self.warnings(), joined(legend)]

    def warnings(self) -> list[str]:
        """What `records` do not say."""
        return [f"Not compared: {', '.join(self.comparison.left_out)}."] if self.comparison.left_out else []

    def _for_terminal(self) -> DisplayTable:
        has_detectable = any(map(_detectable, self.comparison.differences))

        def cells(row: Difference) -> dict[str, object]:
            form, unit = _form(row), "%" * row.is_share
            return {
                self._heading: self._name(row),
                "A": f"{row.a:{form}}{unit}",
                "B": f"{row.b:{form}}{unit}",
                "B - A": f"{row.diff:+{form}}",
                "95% interval": Cell("", interval(row.figure, f"+{form}")),
                "p": _p(row),
                "pairs": row.pairs,
                **({"detectable": _detectable(row)} if has_detectable else {}),
                "verdict": row.verdict + _merit(row),
            }

        rows = list(map(cells, self.comparison.differences))
        return DisplayTable.of(list(rows[0]), [list(row.values()) for row in rows])

    def _for_paper(self) -> DisplayTable:
        """Few enough columns to fit a page with names of any length. The note has the rest."""
        differences = self.comparison.differences
        rows = [
            [
                self._name(row),
                *(format(value, _form(row)) for value in (row.a, row.b)),
                figure_cell(row.figure, f"+{_form(row)}"),
                _p(row),
            ]
            for row in differences
        ]
        sizes = dict.fromkeys(
            f"{_usual(row.subject, self.datasets)} {row.pairs:,}"
            for row in differences
            if row.scope != "dimension"
        )
        note = [
            *(f"{name}." for name in self._whole_names()),
            *_unsaid([id_ for ids in self._sides for id_ in ids], self.comparison.distinctions),
            *_system_messages([self.comparison]),
            *_scales(differences),
            f"p is from a two-sided paired t-test{self._correction}.",
            "The intervals are not corrected." if self._correction else "",
            f"Samples or situations that both answered: {', '.join(sizes)}.",
        ]
        a, b = self._short_names
        header = (self._heading.capitalize(), f"A: {a}", f"B: {b}", "B - A (95% interval)", "p")
        return DisplayTable.of(header, rows, [joined(note), *self._caveats()])

    @property
    def _sides(self) -> list[tuple[EvaluationId, ...]]:
        return list(zip(*self.comparison.pairs, strict=True))

    def _whole_names(self) -> list[str]:
        name = self.comparison.distinctions.name
        return [f"{letter}: {name(*ids)}" for letter, ids in zip("AB", self._sides, strict=True)]

    @property
    def _short_names(self) -> list[str]:
        """With only what differs between the two."""
        between = Distinctions((id_ for ids in self._sides for id_ in ids), self.datasets)
        return [between.name(*ids) for ids in self._sides]

    @property
    def _heading(self) -> str:
        return subject_heading((a.subject for a, _ in self.comparison.pairs), self.datasets)

    @property
    def _correction(self) -> str:
        families = [f"{n} {what}" for what, n in _tests([self.comparison]).items() if n > 1]
        return f", with Holm's correction over {' and, apart, over '.join(families)}" if families else ""

    def _gap(self, row: Difference) -> str:
        unit = "" if row.scale and not row.scale.is_share else " points"
        return f"{self._name(row)} by {abs(row.diff):{_form(row)}}{unit}"

    def _caveats(self) -> list[str]:
        by_note = grouped(self.comparison.differences, lambda row: row.note)
        return [f"{', '.join(map(self._name, rows))}: {note}" for note, rows in by_note.items() if note]

    def _name(self, row: Difference) -> str:
        if row.scope == "scenario":
            title = self.datasets[row.subject].title
            return f"{title} {row.measure}" if _names_measure(row, self.datasets) else title
        return _title(row)


@dataclass(frozen=True)
class _Column:
    title: str
    first: Difference
    differences: Sequence[Difference | None]
    """For each row; None for the base, and for a model that lacks the subject."""

    @property
    def values(self) -> list[float | None]:
        return [self.first.a, *(difference.b if difference else None for difference in self.differences[1:])]

    def cell(self, row: int) -> Cell:
        """Bold only if it is clearly ahead of all others. The interval is of the difference from the base."""
        value, difference, form = self.values[row], self.differences[row], _form(self.first)
        form = ".1f" if self.first.scope == "category" else form
        return Cell(
            number(value, "+" * (self.first.scope == "category") + form),
            interval=interval(difference.figure if difference else None, f"+{form}"),
            mark=(_HIGHER if difference.diff > 0 else _LOWER)
            if difference and difference.significant
            else "",
            is_bold=difference.beats_others
            if difference
            else row == 0 and all(each.is_worse for each in self.differences if each),
        )


@dataclass(frozen=True)
class SeveralModels:
    names: Sequence[str]
    """The base first."""
    comparisons: Sequence[Comparison]
    datasets: Datasets

    def introduction(self) -> list[str]:
        base, *others = (self._distinctions.name(*ids) for ids in self._ids)
        is_plain = not any(self._distinctions.terms(*ids) for ids in self._ids)
        first = f"Each is tested against {base}{'.' if is_plain else ':'}"
        return [first, *([] if is_plain else others), *_system_messages(self.comparisons)]

    def records(self) -> list[Row]:
        """Unrounded, with each figure's mark and test beside it."""
        records = []
        for row, ids in enumerate(self._ids):
            record: Row = {key: "; ".join(sorted({getattr(id_, key) for id_ in ids})) for key in RESULT_KEYS}
            for column in self._columns:
                difference, value = column.differences[row], column.values[row]
                beside = {
                    "mark": column.cell(row).mark or None,
                    **{name: getattr(difference, name, None) for name in ("diff", "ci_low", "ci_high", "p")},
                    "n": None if value is None else column.first.pairs,
                }
                record |= {column.title: value} | {f"{column.title} {name}": beside[name] for name in beside}
            records.append(record | {"note": " ".join(self._caveats(self.names[row])) or None})
        return records

    def table(self, format: str) -> DisplayTable:
        """In the formats for papers it takes its caveats along, and in LaTeX all that a reader needs."""
        rows = [
            [name, *(column.cell(row) for column in self._columns)] for row, name in enumerate(self.names)
        ]
        titles = [column.title for column in self._columns]
        if format in ("latex", "markdown"):
            titles = [_usually_named(column, self.datasets) for column in self._columns]
        if format != "latex":
            notes = [joined(self._settings()), *self._caveats()] if format == "markdown" else []
            return DisplayTable.of(["model", *titles], rows, notes)
        caption = [*self._legend(), *self._settings(), *self._caveats()]
        return DisplayTable.of(["Model", *titles], rows, [" ".join(caption)])

    def conclusion(self) -> list[str]:
        return [*self._legend(), *self.warnings()]

    def warnings(self) -> list[str]:
        lines = self._caveats()
        for name, comparison in self._others:
            lines += (
                f"{subject}: {lead.sentence(self.names[0], name)}"
                for subject, lead in comparison.leads.items()
            )
            if comparison.left_out:
                lines.append(f"Not compared for {name}: {', '.join(comparison.left_out)}.")
        return lines

    @property
    def _distinctions(self) -> Distinctions:
        return self.comparisons[0].distinctions

    @property
    def _others(self) -> Iterator[tuple[str, Comparison]]:
        return zip(self.names[1:], self.comparisons, strict=True)

    @property
    def _ids(self) -> list[list[EvaluationId]]:
        """Each row's evaluations."""
        base = [a for comparison in self.comparisons for a, _ in comparison.pairs]
        return [base, *([b for _, b in comparison.pairs] for comparison in self.comparisons)]

    def _legend(self) -> Iterator[str]:
        tests = _tests(self.comparisons)
        apart = f" and, apart, over {count(tests['labels'], 'test')} of labels" if tests["labels"] else ""
        firsts = [column.first for column in self._columns]
        yield (
            f"{_HIGHER} and {_LOWER} mark a figure that is clearly above or below that of {self.names[0]}: p ≤ 0.05,"
            f" after Holm's correction over {count(tests['tests'], 'paired t-test')}{apart}."
        )
        yield f"In brackets is the 95% interval of the difference from {self.names[0]}."
        if any(column.cell(row).is_bold for column in self._columns for row in range(len(self.names))):
            yield "A figure in bold is clearly better than all others of its column."
        yield from _scales(firsts)
        sizes = dict.fromkeys(
            f"{_usual(first.subject, self.datasets)} {first.pairs:,}"
            for first in firsts
            if first.scope != "dimension"
        )
        yield f"A column counts only the samples or situations that all its models answered: {', '.join(sizes)}."
        if any(first.edition == STARTER for first in firsts):
            yield STARTER_NOTE

    def _settings(self) -> Iterator[str]:
        """The base's, and each round or variant that differs from it, unless the row's name says so."""
        if detail := self._distinctions.detail(*self._ids[0]):
            yield f"{self.names[0]} has {detail}."
        yield from _unsaid([id_ for ids in self._ids for id_ in ids], self._distinctions)
        for name, comparison in self._others:
            for field in ("round", "variant"):
                for value, of_base in sorted(
                    {(getattr(b, field), getattr(a, field)) for a, b in comparison.pairs}
                ):
                    if value != of_base and not name.endswith((f"@{value}", f"|{value}")):
                        yield f"{name} has {field} {value}."
        yield from _system_messages(self.comparisons)

    def _caveats(self, only: str | None = None) -> list[str]:
        """Each caveat on the evaluations and the tests once, after the subjects and models that have it."""
        of_evaluations = {id_: found for each in self.comparisons for id_, found in each.caveats.items()}
        found = [
            (name, id_.subject, of_evaluations[id_])
            for name, ids in zip(self.names, self._ids, strict=True)
            for id_ in ids
        ]
        found += [(name, row.subject, row.caveats) for name, each in self._others for row in each.differences]
        models: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for name, subject, caveats in found:
            for caveat in caveats:
                if only in (None, name) and caveat.kind != "starter_data":
                    models[subject, caveat.text][name] = None
        texts = defaultdict(list)
        for (subject, text), names in models.items():
            is_of_all = only or len(names) == len(self.names)
            texts[subject if is_of_all else f"{subject}, {', '.join(names)}"].append(text)
        return [f"{whose}: {' '.join(sentences)}" for whose, sentences in texts.items()]

    @cached_property
    def _columns(self) -> list[_Column]:
        found: dict[tuple[str, str, str], dict[int, Difference]] = defaultdict(dict)
        for row, comparison in enumerate(self.comparisons, 1):
            for difference in comparison.differences:
                found[difference.scope, difference.subject, difference.measure][row] = difference
        order = {name: index for index, name in enumerate([*self.datasets, "FER", "CEU", "SCEA", "Average"])}
        columns: list[_Column] = []
        for key in sorted(found, key=lambda key: (_SCOPES.index(key[0]), order.get(key[1], 0), key)):
            scope, subject, _ = key
            first = next(iter(found[key].values()))
            title = (
                subject if scope == "scenario" and not _names_measure(first, self.datasets) else _title(first)
            )
            # A dataset of the user's own may bear any name.
            if title in (*RESULT_KEYS, "note", *(column.title for column in columns)):
                title = f"{title} ({scope})"
            by_row = [found[key].get(row) for row in range(len(self.names))]
            columns.append(_Column(title, first, by_row))
        return columns


def _usually_named(column: _Column, datasets: Datasets) -> str:
    subject = column.first.subject
    return (
        column.title
        if column.first.scope == "dimension"
        else column.title.replace(subject, _usual(subject, datasets), 1)
    )


def _usual(subject: str, datasets: Datasets) -> str:
    return datasets[subject].title if subject in datasets else subject


def difference_sentence(row: Difference, letter: str) -> str:
    """Of one side against A."""
    form = _form(row)
    what = {"category": f"change in {row.measure}", "label": f"share of “{row.measure}”"}.get(row.scope)
    verdict = row.verdict.replace("B", letter) + _merit(row)
    figures = f"{letter} - A is {figure_cell(row.figure, '+' + form)} in {what or metric_title(row.measure)}"
    pairs = count(row.pairs, "situation" if row.scope == "category" else "sample")
    test = "" if row.p is None else f", {p_phrase(row.p)}"
    missed = f" A difference under {size} could have been missed." if (size := _detectable(row)) else ""
    return f"{verdict[0].upper()}{verdict[1:]}: {figures}{test}, on the {pairs} that both have.{missed}"


def present(
    names: Sequence[str], comparisons: Sequence[Comparison], datasets: Datasets
) -> TwoSides | SeveralModels:
    """`names` are those of all sides, as the user wrote them."""
    if len(comparisons) == 1:
        return TwoSides(comparisons[0], datasets)
    ids = [comparisons[0].pairs[0][0], *(comparison.pairs[0][1] for comparison in comparisons)]
    return SeveralModels(list(map(_with_whole_variant, names, ids)), comparisons, datasets)


def worse_sentences(names: Sequence[str], comparisons: Sequence[Comparison]) -> list[str]:
    """For a gate: where a later side is significantly worse than the first. It never passes for want of a test."""
    found = []
    for name, comparison in zip(names[1:], comparisons, strict=True):
        for row in comparison.differences:
            if row.is_worse:
                figures = f"{row.b:{_form(row)}} against {row.a:{_form(row)}}, {p_phrase(row.p or 0)}"
                found.append(f"{name} is worse than {names[0]} on {row.subject}: {row.measure} {figures}.")
            elif row.reads_worse:
                found.append(
                    f"{name} is worse than {names[0]} on {row.subject}: {row.measure} leaves out more of its replies."
                )
    if not found:
        if untested := dict.fromkeys(name for comparison in comparisons for name in comparison.untested):
            raise InputError(
                f"{listed(untested)} could not be tested. Name the datasets to test with --dataset."
            )
        if not all(any(row.scale for row in comparison.differences) for comparison in comparisons):
            raise InputError("A change of feeling has no better or worse. --fail-if-worse needs a dataset.")
    return found


def _with_whole_variant(name: str, id_: EvaluationId) -> str:
    model, _, part = name.partition("|")
    return f"{model}|{id_.variant}" if part else model
