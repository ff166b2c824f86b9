"""Bringing EmotionBench's files into the home. Everything is read and checked before anything changes."""

import tempfile
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from emobench_assets.emotionbench.formats.layout import read_benchmark
from emobench_assets.emotionbench.materials import BENCHMARK, SITUATIONS_SUBJECT, Materials
from emobench_assets.emotionbench.questionnaires import Questionnaire
from emobench_assets.emotionbench.situations import Situation, situation_id, starter_situations, text_key
from emobench_assets.errors import InputError
from emobench_assets.files.archives import is_zip, unpacked
from emobench_assets.store.catalog import STARTER_ORIGIN, Catalog, Origin, Source
from emobench_assets.store.names import check_name
from emobench_assets.store.stored_form import to_stored
from emobench_assets.store.table import STARTER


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
    if is_zip(path):
        with tempfile.TemporaryDirectory() as folder, unpacked(path, Path(folder)):
            questionnaires, situations = read_benchmark(Path(folder), all_situations)
    else:
        questionnaires, situations = read_benchmark(path, all_situations)
    for name in (check_name(questionnaire.name, "questionnaire") for questionnaire in questionnaires):
        if name.lower() in map(str.lower, (*taken, SITUATIONS_SUBJECT)):
            raise InputError(f'{origin.origin}: the name "{name}" is taken. Rename that questionnaire.')
    if append and situations and (source := catalog.to_append_to(BENCHMARK, edition, SITUATIONS_SUBJECT)):
        situations = _appended(
            Materials.from_catalog(catalog, [source]).situations(source.edition), situations
        )
    return _add(catalog, questionnaires, situations, edition, origin, append)


def _appended(earlier: Sequence[Situation], given: Sequence[Situation]) -> list[Situation]:
    """Files number their situations from 0, so a new one whose id is taken gets the next free one."""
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
