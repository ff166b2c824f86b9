"""Some of each model's replies, wrong ones first."""

from emobench_assets.report.blocks import Hint, Quote, Quotes, Section
from emobench_assets.report.results import REPLY_LENGTH, Results, grouped
from emobench_assets.store.table import Row

_MOST_FAULTY, _MOST_OTHERS = 8, 2


def section(results: Results) -> Section:
    title = "Sample replies"
    if not results.replies:
        return Section("replies", title, [Hint("The home holds no model's own words.")])
    blocks = []
    for (model,), rows in grouped(results.replies, "model").items():
        spread = sorted(rows, key=lambda row: row["place"])
        faulty = [row for row in spread if _is_faulty(row)][:_MOST_FAULTY]
        others = [row for row in spread if not _is_faulty(row)][:_MOST_OTHERS]
        chosen = sorted(faulty + others, key=lambda row: (row["kind"], row["subject"]))
        blocks.append(Quotes(model, [_quote(results, row) for row in chosen]))
    return Section(
        "replies", title, blocks, "A few for each model, wrong ones first. They are not a random sample."
    )


def _is_faulty(row: Row) -> bool:
    return row["status"] != "ok" or row["correct"] is False


def _quote(results: Results, row: Row) -> Quote:
    verdict = (
        row["status"]
        if row["status"] != "ok"
        else {True: "right", False: "wrong", None: "read"}[row["correct"]]
    )
    about = [f"{row['subject']} {row['item']}", results.detail(row)]
    if row["correct"] is not None:
        about += [f"gold: {row['expected']}", row["predicted"] and f"read as: {row['predicted']}"]
    text = row["reply"] if len(row["reply"]) <= REPLY_LENGTH else row["reply"][:REPLY_LENGTH] + "…"
    return Quote(verdict, " · ".join(filter(None, about)), text)
