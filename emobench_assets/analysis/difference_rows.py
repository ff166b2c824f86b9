"""What the rows of `ablations` and `drift` have in common."""

from collections.abc import Mapping

from emobench_assets.analysis.evaluations import Evaluation, Key
from emobench_assets.samples.votes import every_reply
from emobench_assets.stats.corrections import holm
from emobench_assets.stats.paired import ALPHA, PairedTest
from emobench_assets.store.table import RESULT_KEYS, STARTER, STARTER_NOTE, Row
from emobench_assets.study.shortcuts import shortcuts


def result_row(key: Key, measure: str, note: str | None) -> Row:
    keys = {name: getattr(key, name) for name in RESULT_KEYS}
    return keys | {"measure": measure, "note": full_note(key.edition, note)}


def difference_row(key: Key, measure: str, test: PairedTest) -> Row:
    low, high = test.interval
    figures = {"value": test.second, "diff": test.diff, "ci_low": low, "ci_high": high, "p": test.p}
    return result_row(key, measure, test.note) | figures | {"pairs": test.pairs}


def on_shortcuts(sides: Mapping[str, Evaluation]) -> str | None:
    """`sides` are by what the note calls each. What holds for all is said once."""
    said = {
        name: shortcuts(
            every_reply(side.replies) if "votes" in side.replies.columns else side.replies
        ).values()
        for name, side in sides.items()
    }
    sentences = (
        sentence if all(sentence in own for own in said.values()) else f"{name}: {sentence}"
        for name, own in said.items()
        for sentence in own
    )
    return " ".join(dict.fromkeys(sentences)) or None


def correct_together(rows: list[Row]) -> list[Row]:
    return [row | {"p": p} for row, p in zip(rows, holm([row.get("p") for row in rows]), strict=True)]


def differs(row: Row) -> bool:
    return row["p"] is not None and row["p"] <= ALPHA


def full_note(edition: str, note: str | None) -> str | None:
    return " ".join(filter(None, [STARTER_NOTE if edition == STARTER else None, note])) or None
