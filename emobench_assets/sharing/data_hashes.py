"""The data that results rest on, as hashes that are the same on every machine."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from emobench_assets.datasets.annotations import samples_of, source_of
from emobench_assets.datasets.datasets import EMOBENCH_M, OWN
from emobench_assets.datasets.predictions import match_samples
from emobench_assets.errors import InputError
from emobench_assets.questionnaires import materials
from emobench_assets.questionnaires.keys import KEYS
from emobench_assets.questionnaires.materials import SITUATIONS_SUBJECT, Materials
from emobench_assets.questionnaires.situations import text_key
from emobench_assets.questionnaires.study import situation_item
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import JournalFolder
from emobench_assets.store.journal_entries import (
    MODEL,
    Call,
    Entry,
    StoredImport,
    StoredPlan,
    of_kind,
    of_role,
)
from emobench_assets.store.table import OFFICIAL


@dataclass(frozen=True, order=True)
class DataHash:
    benchmark: str
    edition: str
    subject: str
    size: int
    hash: str
    used: tuple[str, ...] = ()
    """The hashed ids of the samples or situations that the results are about."""
    used_hash: str | None = None
    """Of those alone, so that data which has grown on either side serves too."""


def data_hash(catalog: Catalog, edition: str, subject: str) -> DataHash | None:
    """A hash of the questions and gold answers. It leaves out paths, order and situation ids, which differ by copy."""
    content: list[object]
    if source := source_of(catalog, edition, subject):
        samples = sorted(samples_of(catalog, edition, subject), key=lambda sample: sample.sample_id)
        content = [(s.sample_id, s.system, s.prompt, s.choices, s.expected, s.group) for s in samples]
        asks = [(source.definition or {}).get(name) for name in ("kind", "labels")]
        return DataHash(source.benchmark, edition, subject, len(content), digest(asks, content))
    added = Materials.from_catalog(catalog)
    if subject == SITUATIONS_SUBJECT and (situations := added.situations(edition)):
        size, content = len(situations), [sorted(map(situation_item, situations))]
    elif questionnaire := added.questionnaire(edition, subject):
        size, content = len(questionnaire.items), [questionnaire.to_json()]
    else:
        return None
    return DataHash(materials.BENCHMARK, edition, subject, size, digest(content))


def data_behind(catalog: Catalog, entries: Mapping[JournalFolder, Sequence[Entry]]) -> list[DataHash]:
    added, behind = Materials.from_catalog(catalog), defaultdict[tuple[str, str], list[Entry]](list)
    for place, held in entries.items():
        for edition, subject in set(_needed(added, place, held := of_role(held, MODEL))):
            behind[edition, subject] += (entry for entry in held if entry.edition == edition)
    return sorted(
        _with_used(catalog, whole, map(_short, _used_ids(catalog, whole, held)))
        for name, held in behind.items()
        if (whole := data_hash(catalog, *name))
    )


def _used_ids(catalog: Catalog, data: DataHash, entries: Sequence[Entry]) -> set[str]:
    ids, imports = (
        {entry.item for entry in entries if isinstance(entry, Call)},
        of_kind(entries, StoredImport),
    )
    if data.subject == SITUATIONS_SUBJECT:
        groups = (group for entry in imports for group in entry.responses or ())
        texts = {text_key(group["situation"]["text"]) for group in groups if group["situation"]}
        situations = Materials.from_catalog(catalog).situations(data.edition)
        return ids | {situation_item(known) for known in situations if text_key(known.text) in texts}
    samples = list(map(vars, samples_of(catalog, data.edition, data.subject)))
    matches = (match_samples(entry.results or (), samples, data.benchmark != EMOBENCH_M) for entry in imports)
    return ids | {match["sample_id"] for of_import in matches for match in of_import if match}


def _with_used(catalog: Catalog, data: DataHash, short_ids: Iterable[str]) -> DataHash:
    """Add a hash of the gold answers of these items alone. The replies' keys already cover their questions."""
    items: dict[str, object]
    if data.subject == SITUATIONS_SUBJECT:
        situations = Materials.from_catalog(catalog).situations(data.edition)
        items = {_short(item): item for item in map(situation_item, situations)}
    elif samples := samples_of(catalog, data.edition, data.subject):
        # An own dataset's prompts list its labels, which may have grown too.
        items = {
            _short(s.sample_id): (
                s.text if data.benchmark == OWN else s.prompt,
                s.choices,
                s.expected,
                s.group,
            )
            for s in samples
        }
    else:
        return data
    used = tuple(sorted(items.keys() & short_ids))
    return replace(data, used=used, used_hash=digest([(short, items[short]) for short in used]))


def _short(id_: str) -> str:
    """A hash in place of the id, which may be a local path."""
    return digest(id_)[:12]


def _serves(catalog: Catalog, found: DataHash | None, wanted: DataHash) -> bool:
    if found is None or found.benchmark != wanted.benchmark:
        return False
    is_same_part = wanted.used_hash and _with_used(catalog, found, wanted.used).used_hash == wanted.used_hash
    return found.hash == wanted.hash or bool(is_same_part)


def _needed(data: Materials, place: JournalFolder, entries: Sequence[Entry]) -> Iterator[tuple[str, str]]:
    """The editions and subjects of the data that a place's entries rest on."""
    for edition in {entry.edition for entry in entries}:
        held = [entry for entry in entries if entry.edition == edition]
        # Imported responses need no items, and so not those of the built-in PANAS.
        if place.subject not in KEYS or of_kind(held, StoredPlan) or (edition, place.subject) in data.added:
            yield edition, place.subject
        if place.subject not in KEYS and (edition, place.subject) not in data.added:
            yield from [name for name in data.added if name[1] == place.subject][-1:]
        items = {entry.item for entry in held if isinstance(entry, Call)}
        items.update(item for plan in of_kind(held, StoredPlan) for item in plan.repeats or ())
        groups = (group for entry in of_kind(held, StoredImport) for group in entry.responses or ())
        if any(group["situation"] for group in groups) or items & set(
            map(situation_item, data.situations(edition))
        ):
            yield edition, SITUATIONS_SUBJECT


def require_data(catalog: Catalog, needed: Sequence[DataHash], origin: str) -> None:
    missing: dict[str, list[str]] = {}
    other = []
    for wanted in needed:
        if _serves(catalog, found := data_hash(catalog, wanted.edition, wanted.subject), wanted):
            continue
        name = f"{wanted.subject} ({wanted.size:,} in the {wanted.edition} edition)"
        if found and catalog.find(found.benchmark, wanted.edition, wanted.subject):
            other.append(f"{name}; here it has {found.size:,}" if found.size != wanted.size else name)
        else:
            missing.setdefault(_command(wanted), []).append(name)
    lines = [f"  {', '.join(names)}: {command}" for command, names in missing.items()]
    problems = ["\n".join([f"{origin} rests on data that this home lacks. Add it, and merge again.", *lines])]
    differing = [
        f"{origin} rests on other data than this home has under the same name: {', '.join(other)}. Its questions or"
        " gold answers differ. Merge it into a new home that has its data (set EMOBENCH_HOME), or replace the data"
        " here with `emobench data add`."
    ]
    if missing or other:
        raise InputError("\n".join([*(differing if other else ()), *(problems if missing else ())]))


def _command(wanted: DataHash) -> str:
    if wanted.benchmark == OWN:
        return f"emobench data add dataset FILE --name {shlex.quote(wanted.subject)} --label COLUMN ..."
    path = "" if wanted.edition == OFFICIAL else f" PATH --edition {wanted.edition}"
    return f"emobench data add {wanted.benchmark}{path}"
