"""Changes of the home's data, and which of them need a yes. The command line and Python both come through here."""

import logging
import shlex
from collections.abc import Iterator, Sequence

from emobench_assets.datasets.annotations import appended, sample_sources, samples_of
from emobench_assets.datasets.user.adding import add_dataset
from emobench_assets.datasets.user.definitions import definition_of
from emobench_assets.datasets.user.labels import GivenLabels
from emobench_assets.datasets.user.reading import Columns, Table
from emobench_assets.errors import Confirm, InputError, Objection, as_flags
from emobench_assets.files.grid import field_name
from emobench_assets.questionnaires.materials import SITUATIONS_SUBJECT
from emobench_assets.results.hidden_replies import replacements
from emobench_assets.settings import load_settings
from emobench_assets.store.catalog import Catalog, Source
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal
from emobench_assets.workspace import own_name

NOTHING_ADDED = "Nothing was added."

log = logging.getLogger(__name__)


def add_own_dataset(
    home: Home,
    name: str,
    table: Table,
    columns: Columns,
    *,
    question: str | None,
    labels: GivenLabels | None,
    append: bool,
    confirm: Confirm,
    **flags: bool | Sequence[str] | None,
) -> Source:
    load_settings(home, adding=[name])
    catalog = asking_catalog(home, append, confirm)
    return add_dataset(catalog, own_name(catalog, name), table, columns, question, append, labels, **flags)


def asking_catalog(home: Home, append: bool, confirm: Confirm) -> Catalog:
    """A catalog that asks before an addition changes the results."""
    return Catalog(home, lambda before, after: confirm(list(_objections(before, after, append))))


def _objections(before: Catalog, after: Catalog, append: bool) -> Iterator[Objection]:
    changes = list(replacements(before, after))
    can_append = not append and all(_can_append(before, after, old, new) for old, new, n in changes if n)
    for old, new, hidden in changes:
        has_editions = len({source.edition for source in after.of(new.benchmark)}) > 1
        edition = f" in the {new.edition} edition" if has_editions else ""
        change = f"{new.subject} ({old.size:,} rows{edition}) with {new.size:,}" if old else new.subject
        if hidden:
            is_asked_anew = (
                old
                and old.definition
                and new.definition
                and any(old.definition[part] != new.definition[part] for part in ("labels", "question"))
            )
            text = (
                f"This replaces {change}, and takes {hidden:,} paid replies out of the tables. They stay"
                " stored, and come back with the earlier data."
                + (" The labels or the question differ, and so does every prompt." if is_asked_anew else "")
            )
            instead = {"append": True} if can_append and not is_asked_anew else {}
            yield Objection(text, "To keep what is there and add to it", instead)
        if old and (left_out := _left_out(before, old, new)):
            yield left_out
        elif old and not (append or hidden):
            log.info("This replaces %s. No reply leaves the tables.", change)


def _can_append(before: Catalog, after: Catalog, old: Source | None, new: Source) -> bool:
    """Situations can be added to, and samples whose ids are free. A questionnaire can only be replaced."""
    if old is None or new not in sample_sources(after):
        return new.subject == SITUATIONS_SUBJECT
    try:
        appended(
            samples_of(before, old.edition, old.subject), samples_of(after, new.edition, new.subject), ""
        )
    except InputError:
        return False
    return True


def _left_out(catalog: Catalog, old: Source, new: Source) -> Objection | None:
    """To the flags that a dataset with results had and now lacks."""
    before, after = definition_of(old), definition_of(new)
    if not (
        before and after and any(place.subject == new.subject for place in Journal(catalog.home).places())
    ):
        return None
    had: dict[str, object] = {}
    if before.group and not after.group:
        had["group"] = before.group
    slices = {field_name(name): name for name in (*before.slices, *after.slices)}
    if len(slices) > len(after.slices):
        had["slice"] = list(slices.values())
    listed = before.label_list if before.kind == after.kind and not after.listed else None
    if listed and (listed.codes or before.labels != after.labels):
        had["labels"] = listed.words
    if not had:
        return None
    effects = {"group": "intervals", "slice": "slices", "labels": "labels or their codes"}
    flags = {flag: before.slices if flag == "slice" else value for flag, value in had.items()}
    return Objection(
        f"{new.subject} has results, and was added with {shlex.join(as_flags(flags))}. Without that its"
        f" {' and '.join(map(effects.__getitem__, had))} change.",
        "To keep them",
        had,
    )
