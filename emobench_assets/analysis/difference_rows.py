"""What the rows of `ablations` and `drift` have in common."""

from emobench_assets.analysis.evaluations import Key
from emobench_assets.stats.corrections import holm
from emobench_assets.stats.paired import PairedTest
from emobench_assets.store.table import RESULT_KEYS, STARTER, STARTER_NOTE, Row


def result_row(key: Key, measure: str, note: str | None) -> Row:
    keys = {name: getattr(key, name) for name in RESULT_KEYS}
    return keys | {"measure": measure, "note": full_note(key.edition, note)}


def difference_row(key: Key, measure: str, test: PairedTest) -> Row:
    low, high = test.interval
    figures = {"value": test.second, "diff": test.diff, "ci_low": low, "ci_high": high, "p": test.p}
    return result_row(key, measure, test.note) | figures | {"pairs": test.pairs}


def correct_together(rows: list[Row]) -> list[Row]:
    return [row | {"p": p} for row, p in zip(rows, holm([row.get("p") for row in rows]), strict=True)]


def full_note(edition: str, note: str | None) -> str | None:
    return " ".join(filter(None, [STARTER_NOTE if edition == STARTER else None, note])) or None
