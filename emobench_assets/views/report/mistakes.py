"""The section on why a model fails: how often, in which ways, and some of its replies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from emobench_assets.datasets.datasets import OWN, Dataset
from emobench_assets.files.display import Cell, count, listed
from emobench_assets.llm.status import MODEL_FAILURES, OK, split_reply
from emobench_assets.results.records import Confusion, Evaluation, by_id, grouped
from emobench_assets.views.report.blocks import (
    Block,
    Cells,
    Hint,
    Quote,
    QuoteGroup,
    Quotes,
    Section,
    Table,
    identity,
)
from emobench_assets.views.report.data import Example, ReportData
from emobench_assets.views.viewer_links import evaluation_link
from emobench_assets.views.wording import joined, shortened

_REPLY_LENGTH, _CONTEXT_LENGTH, _LABEL_LENGTH = 600, 400, 60
_MOST_GROUPS, _FEWEST_GROUPS_EACH, _COMMONEST, _MOST_OPEN_ROWS = 45, 2, 3, 45
_MOST_QUOTED = {"wrong": 3, "unreadable": 2, "other": 1}


@dataclass(frozen=True)
class _Faults:
    """Of one evaluation."""

    evaluation: Evaluation
    dataset: Dataset | None
    mistakes: Sequence[Confusion]
    """The commonest first."""
    failures: Mapping[str, int]
    examples: Sequence[Example]

    @property
    def has_labels(self) -> bool:
        return self.dataset is not None and self.dataset.task.has_labels

    @property
    def wrong(self) -> int:
        return sum(mistake.n for mistake in self.mistakes)

    @property
    def share(self) -> float:
        return (self.wrong + self.evaluation.unreadable) / self.evaluation.answered

    @property
    def commonest_mistakes(self) -> str:
        """Empty for sets, and where each sample has its own choices, as hardly two mistakes are then alike."""
        commonest = self.mistakes[:_COMMONEST] if self.dataset and self.dataset.task.has_confusion else ()
        return "; ".join(
            f"{shortened(row.expected, _LABEL_LENGTH)} taken for {shortened(row.predicted or '', _LABEL_LENGTH)}"
            f" ({row.n:,})"
            for row in commonest
        )

    @property
    def unreadable_as(self) -> str:
        commonest_first = sorted(self.failures.items(), key=lambda failure: -failure[1])
        return ", ".join(f"{n:,} {status}" for status, n in commonest_first if status in MODEL_FAILURES)

    @property
    def counts(self) -> dict[str, Cell]:
        """Of all replies, the wrong ones and the unreadable ones, each with its link to the viewer."""

        def cell(n: int, show: str) -> Cell:
            return Cell(
                f"{n:,}", link=evaluation_link(self.evaluation.id, show=show) if n and self.dataset else ""
            )

        return {
            "Replies": cell(self.evaluation.answered, "answered"),
            "Wrong": cell(self.wrong, "wrong-label") if self.has_labels else Cell(""),
            "Unreadable": cell(self.evaluation.unreadable, "unread"),
        }


def section(data: ReportData) -> Section:
    title = "Mistakes and sample replies"
    mistakes, examples = by_id(data.mistakes), by_id(data.examples)
    faults = [
        _Faults(
            each,
            data.datasets.get(each.id.subject),
            mistakes.get(each.id, ()),
            data.failures.get(each.id, {}),
            examples.get(each.id, ()),
        )
        for each in data.shown
        if each.answered
    ]
    blocks: list[Block] = [_table(data, faults)] if faults else []
    by_model = grouped((each for each in faults if each.examples), lambda each: each.evaluation.id.model)
    if not by_model:
        return Section("replies", title, [*blocks, Hint("The home holds no model's own words.")])
    most = max(_MOST_GROUPS // len(by_model), _FEWEST_GROUPS_EACH)
    for model, subjects in by_model.items():
        worst = sorted(subjects, key=lambda each: -each.share)[:most]
        blocks.append(Quotes(model, [_quote_group(data, each) for each in worst]))
    lead = "The replies are examples of each model's commonest mistakes, not a random sample."
    if max(map(len, by_model.values())) > most:
        lead += f" They are from the {most} datasets or questionnaires on which it fails most often."
    return Section("replies", title, blocks, lead)


def _table(data: ReportData, faults: Sequence[_Faults]) -> Table:
    rows: list[Cells] = [
        {
            "Model": each.evaluation.id.model,
            data.subject_title: each.evaluation.id.subject,
            **each.counts,
            "Commonest mistakes": each.commonest_mistakes,
            "Unreadable as": each.unreadable_as,
            **identity(each.evaluation.id),
            "Note": data.note_on(each.evaluation.id),
        }
        for each in faults
    ]
    return Table(
        "mistakes",
        "Mistakes",
        rows,
        "A wrong reply gives another label than the gold one. An unreadable reply gives none, and is counted apart.",
        folded=len(rows) > _MOST_OPEN_ROWS,
        keys=(data.subject_title,),
        heading=("Model",),
        short=("Replies", "Wrong", "Unreadable"),
    )


def _quote_group(data: ReportData, faults: _Faults) -> QuoteGroup:
    evaluation, of_kind = faults.evaluation, grouped(faults.examples, lambda example: example.kind)
    chosen = {kind: of_kind.get(kind, [])[:most] for kind, most in _MOST_QUOTED.items()}
    totals = ({"wrong": faults.wrong} if faults.has_labels else {}) | {"unreadable": evaluation.unreadable}
    counts = listed(f"{n:,} {kind}" for kind, n in totals.items())
    shown = listed(f"{len(chosen[kind])} of the {n:,} {kind}" for kind, n in totals.items() if chosen[kind])
    statuses = f" ({faults.unreadable_as})" if faults.unreadable_as else ""
    summary = [
        f"{count(evaluation.answered, 'reply', 'replies')}: {counts}{statuses}.",
        faults.commonest_mistakes and f"Commonest mistakes: {faults.commonest_mistakes}.",
        shown and f"Shown: {shown}.",
    ]
    examples = [example for some in chosen.values() for example in some]
    # The report is for sharing, and a dataset of the user's own may be private.
    is_public = faults.dataset is not None and faults.dataset.benchmark != OWN
    prompt = examples[0].prompt if is_public and examples[0].words else None
    subject, detail = evaluation.id.subject, data.detail(evaluation.id)
    is_graded = faults.dataset is not None and faults.dataset.task.error_view is not None
    link_texts = ("all replies", "the wrong ones", "the unreadable ones")
    return QuoteGroup(
        f"{subject} ({detail})" if detail else subject,
        joined(summary),
        [_quote(example, is_public, is_graded) for example in examples],
        {text: cell.link for text, cell in zip(link_texts, faults.counts.values(), strict=True) if cell.link},
        shortened(prompt or "", _REPLY_LENGTH),
    )


def _quote(example: Example, is_public: bool, is_graded: bool) -> Quote:
    about = [f"{example.id.subject} {example.item}"]
    if example.correct is not None or is_graded:
        about += [f"gold: {example.expected}", f"read as: {example.predicted}" if example.predicted else ""]
    parts = split_reply(example.reply)
    return Quote(
        {True: "right", False: "wrong", None: "read"}[example.correct]
        if example.status == OK
        else example.status,
        joined(about, " · "),
        shortened(parts.answer if parts.reasoning else example.reply, _REPLY_LENGTH),
        shortened(example.words or example.prompt or "", _CONTEXT_LENGTH) if is_public else "",
        shortened(example.reasoning or parts.reasoning, _CONTEXT_LENGTH),
    )
