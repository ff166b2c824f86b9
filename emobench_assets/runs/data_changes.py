"""Changes of the home's data, and which of them need a yes. The command line and Python both come through here."""

import logging
import shlex
from collections.abc import Iterator, Sequence

from emobench_assets.datasets.annotations import (
    StoredSample,
    appended,
    count_repeats,
    sample_sources,
    samples_of,
)
from emobench_assets.datasets.user.adding import add_dataset, id_from_content
from emobench_assets.datasets.user.definitions import definition_of
from emobench_assets.datasets.user.labels import GivenLabels
from emobench_assets.datasets.user.reading import Columns, Table
from emobench_assets.errors import Confirm, InputError, Objection, as_flags
from emobench_assets.files.display import count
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
    catalog = asking_catalog(home, append, confirm, columns.id)
    return add_dataset(catalog, own_name(catalog, name), table, columns, question, append, labels, **flags)


def asking_catalog(home: Home, append: bool, confirm: Confirm, id_column: str | None = None) -> Catalog:
    """A catalog that asks before an addition changes the results."""
    return Catalog(home, lambda before, after: confirm(list(_objections(before, after, append, id_column))))


def _objections(before: Catalog, after: Catalog, append: bool, id_column: str | None) -> Iterator[Objection]:
    changes = list(replacements(before, after))
    can_append = not append and all(_can_append(before, after, old, new) for old, new, n in changes if n)
    for old, new, hidden in changes:
        repeats = _repeats(before, after, new) if append or hidden else 0
        if append and repeats:
            yield Objection(
                f"{new.subject} already has the text or clip of {count(repeats, 'sample')} that you are appending."
                " Each would be asked again and count twice, which makes intervals too narrow and p-values too"
                " small. Remove them from the file, or leave --append out to replace the dataset."
            )
        has_editions = len({source.edition for source in after.of(new.benchmark)}) > 1
        name = f"the {new.edition} edition of {new.subject}" if has_editions else new.subject
        sizes = f" ({count(old.size, 'row')} before, {new.size:,} now)" if old else ""
        if hidden:
            text = (
                f"This replaces {name}{sizes}, and {count(hidden, 'stored reply', 'stored replies')} would no longer"
                " count in any score. Nothing is deleted: add the earlier data again to get the scores back."
            )
            if old and _is_asked_anew(old, new):
                yield Objection(f"{text} The labels or the question differ, so every prompt changes.")
            elif old and repeats and not append and new.definition:
                yield _new_ids(text, samples_of(before, old.edition, old.subject), id_column)
            else:
                instead = {"append": True} if can_append else {}
                yield Objection(text, "To keep what is there and add to it", instead)
        if old and (left_out := _left_out(before, old, new)):
            yield left_out
        elif old and not (append or hidden):
            log.info("Replacing %s%s. Every stored reply still counts.", name, sizes)


def _is_asked_anew(old: Source, new: Source) -> bool:
    before, after = old.definition, new.definition
    return bool(
        before
        and after
        and any(before.get(part) != after.get(part) for part in ("labels", "question", "values"))
    )


def _repeats(before: Catalog, after: Catalog, new: Source) -> int:
    if new not in sample_sources(after) or not (old := before.to_append_to(*new.identity)):
        return 0
    return count_repeats(
        samples_of(before, old.edition, old.subject), samples_of(after, new.edition, new.subject)
    )


def _new_ids(text: str, earlier: Sequence[StoredSample], id_column: str | None) -> Objection:
    text += " Replies are matched to samples by id, and samples that it already has would get other ids."
    if id_column and all(sample.sample_id.startswith(id_from_content(sample)) for sample in earlier):
        return Objection(text, "To keep the replies, leave the column of ids out, as before", {"id": None})
    return Objection(
        f"{text} To keep the replies, give the samples the same ids, and the same --id, as before."
    )


def _can_append(before: Catalog, after: Catalog, old: Source | None, new: Source) -> bool:
    """Situations can be added to, and samples that are new. A questionnaire can only be replaced."""
    if old is None or new not in sample_sources(after):
        return new.subject == SITUATIONS_SUBJECT
    try:
        appended(
            samples_of(before, old.edition, old.subject), samples_of(after, new.edition, new.subject), ""
        )
    except InputError:
        return False
    return not _repeats(before, after, new)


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
    if before.human_votes and not after.human_votes and before.kind == after.kind:
        had["human_votes"] = before.human_votes
    if not had:
        return None
    effects = {
        "group": "its intervals would treat related samples as independent",
        "slice": "it would lose the accuracy for each value of a column",
        "human_votes": "it would lose the distance from people's votes",
        "labels": "its labels or their codes would change",
    }
    flags = {flag: before.slices if flag == "slice" else value for flag, value in had.items()}
    return Objection(
        f"{new.subject} has results, and was added with {shlex.join(as_flags(flags))}. This command leaves"
        f" that out, so {', and '.join(map(effects.__getitem__, had))}.",
        "To keep it as it was",
        had,
    )
