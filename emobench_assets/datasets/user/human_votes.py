"""How many people chose each label of a sample, from a column for each label."""

from collections.abc import Sequence

from emobench_assets.datasets.gold import LabelList, gold_key, number_in
from emobench_assets.errors import InputError
from emobench_assets.files.display import listed
from emobench_assets.files.grid import field_name
from emobench_assets.files.records import Record
from emobench_assets.files.text import quoted


def read_votes(
    records: Sequence[Record], named: Sequence[tuple[str, str]], labels: LabelList
) -> list[dict[str, float]]:
    """Each record's shares by label. `named` has a label or its code with each column."""
    meanings, columns = labels.meanings, dict[str, str]()
    for word, column in named:
        if (label := meanings.get(gold_key(word))) is None:
            raise InputError(
                f"--human-votes names {quoted(word)}, which is none of the labels"
                f" ({listed(map(quoted, labels.names), 10)}). Write each as LABEL=COLUMN."
            )
        if label in columns or field_name(column) in map(field_name, columns.values()):
            raise InputError(
                f"--human-votes has {quoted(word)} or its column twice. Give each label its own column."
            )
        columns[label] = column
    if lacking := [label for label in labels.names if label not in columns]:
        raise InputError(
            f"--human-votes has no column for {listed(map(quoted, lacking), 5)}. Give each label one."
        )
    return [_shares(record, columns) for record in records]


def _shares(record: Record, columns: dict[str, str]) -> dict[str, float]:
    counts = {}
    for label, column in sorted(columns.items()):
        text = (record.optional_text(column) or "0").strip()
        if (number := number_in(text.removesuffix("%"))) is None or number < 0:
            raise record.error(
                f"{quoted(text)} in {quoted(column)} is no number of votes. Give a count or a share."
            )
        counts[label] = number
    if not (total := sum(counts.values())):
        raise record.error(
            f"no votes in {listed(map(quoted, columns.values()), 6)}. Fill them in, or remove the record."
        )
    return {label: float(count / total) for label, count in counts.items()}
