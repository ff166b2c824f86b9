"""Adding lines that were written elsewhere to the journal, each once."""

from collections.abc import Iterable

from emobench_assets.sharing.keys import Call
from emobench_assets.store.journal_entries import Line, StoredPlan


def new_lines(lines: Iterable[Line], held: Iterable[Line]) -> list[Line]:
    found = {_identity(line): line for line in lines}
    for line in held:
        found.pop(_identity(line), None)
    return list(found.values())


def _identity(line: Line) -> tuple[object, ...]:
    """What neither a pack nor the removal of a variant changes. The time is to the microsecond."""
    entry = line.entry
    if isinstance(entry, Call):
        return type(entry), line.at, entry.run, entry.key
    return type(entry), line.at, entry.edition, isinstance(entry, StoredPlan) and entry.variant
