"""Why a model fails: how often, in which ways, and some of its replies."""

from collections.abc import Sequence
from dataclasses import dataclass

from emobench_assets.llm.reply_parts import split_reply
from emobench_assets.llm.status import MODEL_FAILURES
from emobench_assets.report.blocks import Block, Hint, Quote, QuoteGroup, Quotes, Section, Table
from emobench_assets.report.results import Results, grouped, identity, subject_key
from emobench_assets.report.viewer_links import evaluation_link
from emobench_assets.report.wording import count, listed, shortened
from emobench_assets.samples.datasets import OWN, Dataset
from emobench_assets.store.table import RESULT_KEYS, Row

_REPLY_LENGTH, _CONTEXT_LENGTH, _LABEL_LENGTH = 600, 400, 60
_MOST_GROUPS, _FEWEST_EACH, _COMMONEST, _OPEN_UP_TO = 45, 2, 3, 45
_QUOTED = {"wrong": 3, "unreadable": 2}


@dataclass(frozen=True)
class _Faults:
    """Of one evaluation on one subject. `mistakes` and `failures` have the commonest first."""

    row: Row
    dataset: Dataset | None
    mistakes: Sequence[Row]
    failures: Sequence[Row]
    replies: Sequence[Row]

    @property
    def has_labels(self) -> bool:
        return self.dataset is not None and not self.dataset.is_free_text

    @property
    def wrong(self) -> int:
        return sum(row["n"] for row in self.mistakes)

    @property
    def share(self) -> float:
        return float((self.wrong + self.row["unreadable"]) / self.row["answered"])

    @property
    def confusions(self) -> str:
        """Where each sample has its own choices, no two mistakes are alike."""
        alike = self.mistakes[:_COMMONEST] if self.dataset and self.dataset.has_one_label_set else ()
        return "; ".join(
            f"{_label(row['expected'])} taken for {_label(row['predicted'])} ({row['n']:,})" for row in alike
        )

    @property
    def kinds(self) -> str:
        return ", ".join(f"{row['n']:,} {row['status']}" for row in self.failures)

    @property
    def links(self) -> dict[str, str]:
        """By the table's columns."""
        shown = {
            "Replies": ("answered", 1),
            "Wrong": ("wrong-label", self.wrong),
            "Unreadable": ("unread", self.row["unreadable"]),
        }
        return {
            name: evaluation_link(self.row, show=show)
            for name, (show, any_) in shown.items()
            if any_ and self.dataset
        }


def section(results: Results) -> Section:
    title = "Mistakes and sample replies"
    faults = _faults(results)
    blocks: list[Block] = [_table(results, faults)] if faults else []
    if not results.replies:
        return Section("replies", title, [*blocks, Hint("The home holds no model's own words.")])
    quoted = [own for own in faults if own.replies]
    models = dict.fromkeys(own.row["model"] for own in quoted)
    most = max(_MOST_GROUPS // len(models), _FEWEST_EACH)
    for model in models:
        worst = sorted((own for own in quoted if own.row["model"] == model), key=lambda own: -own.share)
        blocks.append(Quotes(model, [_group(results, own) for own in worst[:most]]))
    lead = "The replies are examples of each model's commonest mistakes, not a random sample."
    if sum(len(block.groups) for block in blocks if isinstance(block, Quotes)) < len(quoted):
        lead += f" They are from the {most} subjects on which it fails most often."
    return Section("replies", title, blocks, lead)


def _faults(results: Results) -> list[_Faults]:
    failures = sorted(
        (row for row in results.failures if row["status"] in MODEL_FAILURES), key=lambda row: -row["n"]
    )
    parts = [grouped(rows, *RESULT_KEYS, "subject") for rows in (results.mistakes, failures, results.replies)]
    return [
        _Faults(
            row,
            results.datasets.get(row["subject"]),
            *(own.get(subject_key(row), []) for own in parts),
        )
        for row in results.shown
        if row["answered"]
    ]


def _table(results: Results, faults: Sequence[_Faults]) -> Table:
    rows = [
        {
            "Model": own.row["model"],
            "Subject": own.row["subject"],
            "Replies": f"{own.row['answered']:,}",
            "Wrong": f"{own.wrong:,}" if own.has_labels else "",
            "Unreadable": f"{own.row['unreadable']:,}",
            "Commonest mistakes": own.confusions,
            "Unreadable as": own.kinds,
            **identity(own.row),
            "Note": results.note_on(own.row),
        }
        for own in faults
    ]
    return Table(
        "mistakes",
        "Mistakes",
        rows,
        "A wrong reply gives another label than the gold one. An unreadable reply gives none, and is counted apart.",
        len(rows) > _OPEN_UP_TO,
        keys=("Subject",),
        heading=("Model",),
        short=("Replies", "Wrong", "Unreadable"),
        links=[own.links for own in faults],
    )


def _group(results: Results, faults: _Faults) -> QuoteGroup:
    row = faults.row
    of_kind = grouped(faults.replies, "kind")
    chosen = {kind: of_kind.get((kind,), [])[:most] for kind, most in _QUOTED.items()}
    totals = {"wrong": faults.wrong, "unreadable": row["unreadable"]}
    counts = [f"{totals[kind]:,} {kind}" for kind in totals if kind != "wrong" or faults.has_labels]
    said = [
        f"{count(row['answered'], 'reply', 'replies')}: {listed(counts)}{f' ({faults.kinds})' if faults.kinds else ''}."
    ]
    if faults.confusions:
        said.append(f"Commonest mistakes: {faults.confusions}.")
    if parts := [f"{len(own)} of the {totals[kind]:,} {kind}" for kind, own in chosen.items() if own]:
        said.append(f"Shown: {listed(parts)}.")
    replies = [*chosen["wrong"], *chosen["unreadable"], *of_kind.get(("other",), [])[:1]]
    # The report is for sharing, and a dataset of the user's own may be private.
    is_public = faults.dataset is not None and faults.dataset.benchmark != OWN
    prompt = replies[0]["prompt"] if is_public and replies[0]["words"] else ""
    detail = results.detail(row)
    names = {"Replies": "all replies", "Wrong": "the wrong ones", "Unreadable": "the unreadable ones"}
    return QuoteGroup(
        f"{row['subject']} ({detail})" if detail else row["subject"],
        " ".join(said),
        [_quote(own, is_public) for own in replies],
        {names[column]: link for column, link in faults.links.items()},
        shortened(prompt, _REPLY_LENGTH),
    )


def _quote(row: Row, is_public: bool) -> Quote:
    verdict = (
        row["status"]
        if row["status"] != "ok"
        else {True: "right", False: "wrong", None: "read"}[row["correct"]]
    )
    about = [f"{row['subject']} {row['item']}"]
    if row["correct"] is not None:
        about += [f"gold: {row['expected']}", row["predicted"] and f"read as: {row['predicted']}"]
    parts = split_reply(row["reply"])
    return Quote(
        verdict,
        " · ".join(filter(None, about)),
        shortened(parts.answer if parts.reasoning else row["reply"], _REPLY_LENGTH),
        shortened(row["words"] or row["prompt"] or "", _CONTEXT_LENGTH) if is_public else "",
        shortened(row["reasoning"] or parts.reasoning, _CONTEXT_LENGTH),
    )


def _label(text: str) -> str:
    return shortened(text, _LABEL_LENGTH)
