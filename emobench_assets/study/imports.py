"""What datasets and questionnaires hand to `emobench import`: a file's records, and a way to make their journal
entry.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from emobench_assets.store.journal_entries import StoredImport
from emobench_assets.store.table import Row


class Addition(NamedTuple):
    entry: StoredImport | None
    """None if it would change nothing."""
    account: str
    replaced: str | None = None
    """The earlier results that it takes out of the tables."""


MakeEntry = Callable[[str, str, list[Row], Sequence[StoredImport]], Addition]
"""From a subject, an edition, records and the edition's earlier imports."""


@dataclass(frozen=True)
class ImportedFile:
    model: str | None
    """As the file or its name gives it."""
    subject: str
    records: Sequence[tuple[Hashable, str, Row]]
    """What makes each the same in another file, how a message names it, and its stored form."""
    entry: MakeEntry
