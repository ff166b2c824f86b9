"""Adding EmotionBench to a home: finding its questionnaires and situations in a copy of either layout.

Everything is read and checked before anything changes.
"""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from emobench_assets.errors import InputError
from emobench_assets.files.archives import as_folder, resolve_inside
from emobench_assets.files.records import is_csv
from emobench_assets.files.text import json_values, read_text
from emobench_assets.questionnaires.materials import BENCHMARK, SITUATIONS_SUBJECT, Materials
from emobench_assets.questionnaires.questionnaires import Questionnaire, read_questionnaires
from emobench_assets.questionnaires.situations import (
    Situation,
    read_situations,
    situation_id,
    starter_situations,
    text_key,
)
from emobench_assets.store.catalog import STARTER_ORIGIN, Catalog, Origin, Source
from emobench_assets.store.home import check_name
from emobench_assets.store.stored_form import to_stored
from emobench_assets.store.table import STARTER

log = logging.getLogger(__name__)


def add_emotionbench(
    catalog: Catalog,
    path: Path,
    edition: str,
    origin: Origin,
    taken: Collection[str],
    all_situations: bool = False,
    append: bool = False,
) -> list[Source]:
    """`taken` are the names of other subjects, which no questionnaire may have."""
    with as_folder(path) as folder:
        questionnaires, situations = read_benchmark(folder, all_situations)
    for name in (check_name(questionnaire.name, "questionnaire") for questionnaire in questionnaires):
        if name.lower() in map(str.lower, (*taken, SITUATIONS_SUBJECT)):
            raise InputError(f'{origin.origin}: the name "{name}" is taken. Rename that questionnaire.')
    if append and situations and (source := catalog.to_append_to(BENCHMARK, edition, SITUATIONS_SUBJECT)):
        situations = _appended(
            Materials.from_catalog(catalog, [source]).situations(source.edition), situations
        )
    return _add(catalog, questionnaires, situations, edition, origin, append)


def _appended(earlier: Sequence[Situation], given: Sequence[Situation]) -> list[Situation]:
    """Add the situations that are new. Every file numbers its own from 0, so a taken id becomes the next free one."""
    texts = {(situation.factor_id, text_key(situation.text)) for situation in earlier}
    by_id = {situation.situation_id.lower(): situation for situation in earlier}
    for new in (
        situation for situation in given if (situation.factor_id, text_key(situation.text)) not in texts
    ):
        ids = chain([new.situation_id], (situation_id(new.factor_id, number) for number in count()))
        free = next(name for name in ids if name.lower() not in by_id)
        by_id[free.lower()] = replace(new, situation_id=free)
    return list(by_id.values())


def add_starter_situations(catalog: Catalog) -> None:
    if not catalog.find(BENCHMARK, STARTER, SITUATIONS_SUBJECT):
        _add(catalog, [], starter_situations(), STARTER, Origin(STARTER_ORIGIN))


def _add(
    catalog: Catalog,
    questionnaires: Sequence[Questionnaire],
    situations: Sequence[Situation],
    edition: str,
    origin: Origin,
    append: bool = False,
) -> list[Source]:
    known = {name.lower(): name for name in Materials.from_catalog(catalog).names}
    contents: dict[str, tuple[object, int]] = {
        known.get(added.name.lower(), added.name): (added.to_json(), len(added.items))
        for added in questionnaires
    }
    if situations:
        contents[SITUATIONS_SUBJECT] = [to_stored(situation) for situation in situations], len(situations)
    return catalog.add(BENCHMARK, edition, contents, origin, inherits=append)


_QUESTIONNAIRES = ("data/questionnaires.json", "questionnaires.json")
_TESTED = ("data/reformatted_situations.jsonl", "reformatted_situations.jsonl")
_ALL = (
    *("data/raw_situations.jsonl", "raw_situations.jsonl", "data/situations.json", "situations.json"),
    *("situations/situations.csv", "data/situations.csv", "situations.csv"),
    *("data/situations.jsonl", "situations.jsonl"),
)


def read_benchmark(folder: Path, all_situations: bool = False) -> tuple[list[Questionnaire], list[Situation]]:
    """What a folder in either layout, or a single file, holds. One of the two lists may be empty."""
    questionnaire_file, situation_file = _find_files(Path(folder), all_situations)
    questionnaires = read_questionnaires(questionnaire_file) if questionnaire_file else []
    if any(q.name == "GASP" and not any("?" in item for item in q.items) for q in questionnaires):
        log.warning("GASP's items lack their closing question, so its scores are hard to interpret.")
    return questionnaires, read_situations(situation_file) if situation_file else []


def _find_files(path: Path, all_situations: bool) -> tuple[Path | None, Path | None]:
    if not path.is_dir():
        return (path, None) if _holds_questionnaires(path) else (None, path)
    root = _find_root(path)
    situations = _first(root, _ALL + _TESTED if all_situations else _TESTED + _ALL)
    if all_situations and not _first(root, _ALL):
        log.warning("%s has no full list of situations (%s).", root, _ALL[0])
    return _first(root, _QUESTIONNAIRES), situations


def _find_root(folder: Path) -> Path:
    """The folder itself, or the one inside it that a zip of a repository adds."""
    names = _QUESTIONNAIRES + _TESTED + _ALL
    if _first(folder, names):
        return folder
    roots = [child for child in sorted(folder.iterdir()) if child.is_dir() and _first(child, names)]
    if len(roots) > 1:
        raise InputError(f"{folder}: both {roots[0].name} and {roots[1].name} hold EmotionBench. Give one.")
    if not roots:
        raise InputError(
            f"{folder}: no questionnaires.json, situations.json, situations.csv, reformatted_situations.jsonl"
            " or raw_situations.jsonl. Give EmotionBench's folder, or one of those files."
        )
    return resolve_inside(folder, roots[0].name)


def _first(root: Path, names: Sequence[str]) -> Path | None:
    return next((resolve_inside(root, name) for name in names if (root / name).is_file()), None)


def _holds_questionnaires(path: Path) -> bool:
    if is_csv(path):
        return False
    _, content = next(json_values(read_text(path), str(path)))
    entries = [content, *content.values()] if isinstance(content, dict) else content
    return "questionnaire" in path.name.lower() or any(
        isinstance(entry, dict) and "questions" in entry for entry in entries
    )
