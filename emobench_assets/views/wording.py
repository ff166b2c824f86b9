"""Numbers, figures and lists as every output for people writes them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, TypeVar

from emobench_assets.datasets.measures import measure_of
from emobench_assets.files.display import Cell, count

if TYPE_CHECKING:
    from emobench_assets.results.records import Figure, Robustness, Verdict

T = TypeVar("T")

MISSING = "–"
ONE_BY_ONE = 4
"""Up to this many results get a sentence each; more are summed up."""

PLAIN_TERMS = {"variant": "Setup", "edition": "Data"}
"""A table for a paper says how its figures were made, in these words where its reader has not met the terms."""

CALIBRATION_CAPTION = (
    "The samples are put in ten bins by the probability of their top label, and a larger dot holds more of them."
    " A dot below the diagonal shows a model that is too sure of itself."
)
ALPHA_CAPTION = (
    "Cronbach's alpha over the target responses, with its 95% interval. Situations that differ raise it, so it is not"
    " the alpha of one situation."
)
ORDER_CAPTION = (
    "The order effect is how far an answer moves from the first place to the last, with its 95% interval."
)
_SYSTEM_START = 60


def metric_title(name: str) -> str:
    return measure_of(name).title


def metric_heading(name: str) -> str:
    return (title := metric_title(name))[0].upper() + title[1:]


def score_text(metric: str, value: float | None) -> str:
    """Such as `52.4%` or `0.612`; empty if there is none."""
    measure = measure_of(metric)
    return "" if value is None else f"{measure.factor * value:z{measure.form}}{measure.unit}"


def score_cell(metric: str, figure: Figure | None, sign: str = "") -> Cell:
    """A figure of the tables, in the units in which its metric is shown."""
    return figure_cell(figure and figure.shown(metric), sign + measure_of(metric).form)


def subject_heading(subjects: Iterable[str], datasets: Collection[str]) -> str:
    """The plain word for a column of these subjects."""
    kinds = {"dataset" if subject in datasets else "questionnaire" for subject in subjects if subject}
    return " or ".join(sorted(kinds)) or "dataset"


def number(value: float | None, form: str = ".1f", missing: str = MISSING) -> str:
    return missing if value is None else format(value, form)


def interval(figure: Figure | None, form: str = ".1f") -> str:
    """Such as `48.0 to 56.7`; empty if there is none."""
    return "" if figure is None or None in figure else f"{figure.low:{form}} to {figure.high:{form}}"


def figure_cell(figure: Figure | None, form: str = ".1f") -> Cell:
    """In a sentence it reads `52.4 (48.0 to 56.7)`."""
    return Cell(format(figure.value, form), interval(figure, form)) if figure else Cell(MISSING)


def movement(change: Figure, up: str, down: str, form: str = ".1f") -> str:
    """Such as `falls by 12.0 (8.1 to 15.9)`, with the verbs `up` and `down`."""
    if change.value > 0:
        return f"{up} by {figure_cell(change, form)}"
    return f"{down} by {figure_cell(change.times(-1), form)}"


def points(share: float | None) -> float | None:
    return None if share is None else 100 * share


def p_value(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else number(p, ".3f")


def p_phrase(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p_value(p)}"


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.2f}" if cost >= 1 else f"${cost:.4f}"


def joined(parts: Iterable[str | None], separator: str = " ") -> str:
    """The parts that are not empty."""
    return separator.join(filter(None, parts))


def shortened(text: str, most: int) -> str:
    """Without its middle, since an answer stands at the start or at the end."""
    if len(text) <= most + 40:
        return text
    return f"{text[: most // 2]} [… {len(text) - most:,} characters …] {text[-(most // 2) :]}"


def system_start(text: str) -> str:
    """The start of a system message on one line, to stand beside the variant that has only its hash."""
    line = " ".join(text.split())
    return f'"{line[:_SYSTEM_START]}{"…" * (len(line) > _SYSTEM_START)}"' if line else "(none)"


def form_changes(row: Verdict) -> str:
    return ", ".join(
        f"{number(diff, '+z.1f', 'untested')} with {form}"
        for form, diff in zip(row.forms, row.form_diffs, strict=True)
    )


def robustness_sentence(row: Robustness) -> str:
    """To follow the dataset's name."""
    from emobench_assets.stats.paired import ALPHA

    if row.flip_share is None:
        return f"no sample has been answered in all {row.setups} setups yet."
    low, high = number(row.low, ".1%"), number(row.high, ".1%")
    span = f"is {low} in all" if low == high else f"ranges from {low} to {high} over"
    flips = f"{round(row.flip_share * row.n):,} of {count(row.n, 'sample')}"
    sentences = [
        f"accuracy {span} {row.setups} setups, and the label changes for {flips} ({row.flip_share:.0%})."
    ]
    if row.p is not None and row.sensitive:
        sentences.append(f"The score is sensitive to the prompt (Cochran's Q, {p_phrase(row.p)}).")
    elif row.p is not None and low != high:
        uncorrected = " before the correction for several datasets" if row.p <= ALPHA else ""
        sentences.append(f"Chance could explain the range (Cochran's Q, {p_phrase(row.p)}{uncorrected}).")
    return " ".join([*sentences, *(caveat.text for caveat in row.caveats if caveat.kind != "starter_data")])


def unranked_clause(lacks: Mapping[T, str], name: Callable[[list[T]], str]) -> str:
    """To follow a sentence on the best of some results. `lacks` has why each of the others has no rank."""
    by_lack = {lack: [key for key in lacks if lacks[key] == lack] for lack in dict.fromkeys(lacks.values())}
    clauses = "; ".join(f"{name(some)}, with {lack}" for lack, some in by_lack.items())
    return clauses and f"; not ranked: {clauses}"
