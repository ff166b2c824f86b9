"""The data that results rest on, as hashes that are the same on every machine."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from emobench_assets.emotionbench import materials
from emobench_assets.emotionbench.keys import KEYS
from emobench_assets.emotionbench.materials import SITUATIONS_SUBJECT, Materials
from emobench_assets.emotionbench.study import situation_item
from emobench_assets.errors import InputError
from emobench_assets.samples.annotations import samples_of, source_of
from emobench_assets.samples.datasets import OWN
from emobench_assets.sharing.keys import Call, of_role
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import Place
from emobench_assets.store.journal_entries import MODEL, Entry, StoredImport, StoredPlan, of_kind
from emobench_assets.store.table import OFFICIAL


@dataclass(frozen=True, order=True)
class DataHash:
    benchmark: str
    edition: str
    subject: str
    size: int
    hash: str


def data_hash(catalog: Catalog, edition: str, subject: str) -> DataHash | None:
    """Of what is asked and what counts as right. Paths, order and the situations' ids differ between copies."""
    content: list[object]
    if source := source_of(catalog, edition, subject):
        samples = sorted(samples_of(catalog, edition, subject), key=lambda sample: sample.sample_id)
        content = [(s.sample_id, s.system, s.prompt, s.choices, s.expected, s.group) for s in samples]
        asks = [(source.definition or {}).get(name) for name in ("kind", "labels")]
        return DataHash(source.benchmark, edition, subject, len(content), digest(asks, content))
    own = Materials.from_catalog(catalog)
    if subject == SITUATIONS_SUBJECT and (situations := own.situations(edition)):
        size, content = len(situations), [sorted(map(situation_item, situations))]
    elif questionnaire := own.questionnaire(edition, subject):
        size, content = len(questionnaire.items), [questionnaire.to_json()]
    else:
        return None
    return DataHash(materials.BENCHMARK, edition, subject, size, digest(content))


def data_behind(catalog: Catalog, entries: Mapping[Place, Sequence[Entry]]) -> list[DataHash]:
    own = Materials.from_catalog(catalog)
    needed = {name for place, held in entries.items() for name in _needed(own, place, of_role(held, MODEL))}
    return sorted(filter(None, (data_hash(catalog, *name) for name in needed)))


def _needed(own: Materials, place: Place, entries: Sequence[Entry]) -> Iterator[tuple[str, str]]:
    for edition in {entry.edition for entry in entries}:
        held = [entry for entry in entries if entry.edition == edition]
        # Imported responses need no items, and so not those of the built-in PANAS.
        if place.subject not in KEYS or of_kind(held, StoredPlan) or (edition, place.subject) in own.added:
            yield edition, place.subject
        if place.subject not in KEYS and (edition, place.subject) not in own.added:
            yield from [name for name in own.added if name[1] == place.subject][-1:]
        items = {entry.item for entry in held if isinstance(entry, Call)}
        items.update(item for plan in of_kind(held, StoredPlan) for item in plan.repeats or ())
        groups = (group for entry in of_kind(held, StoredImport) for group in entry.responses or ())
        if any(group["situation"] for group in groups) or items & set(
            map(situation_item, own.situations(edition))
        ):
            yield edition, SITUATIONS_SUBJECT


def require_data(catalog: Catalog, needed: Sequence[DataHash], origin: str) -> None:
    missing: dict[str, list[str]] = {}
    other = []
    for wanted in needed:
        found = data_hash(catalog, wanted.edition, wanted.subject)
        name = f"{wanted.subject} ({wanted.size:,} in the {wanted.edition} edition)"
        is_added = catalog.find(found.benchmark, wanted.edition, wanted.subject) if found else None
        if found != wanted and not is_added:
            missing.setdefault(_command(wanted), []).append(name)
        elif found and found != wanted:
            other.append(f"{name}; here it has {found.size:,}" if found.size != wanted.size else name)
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
