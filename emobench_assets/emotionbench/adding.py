"""Bringing EmotionBench's files into the home. Everything is read and checked before anything changes."""

import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from emobench_assets.emotionbench.formats.layout import read_benchmark
from emobench_assets.emotionbench.materials import BENCHMARK, SITUATIONS_SUBJECT, Materials
from emobench_assets.emotionbench.questionnaires import Questionnaire
from emobench_assets.emotionbench.situations import Situation, starter_situations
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
    return _add(catalog, questionnaires, situations, edition, origin)


def add_starter_situations(catalog: Catalog) -> None:
    if not catalog.find(BENCHMARK, STARTER, SITUATIONS_SUBJECT):
        _add(catalog, [], starter_situations(), STARTER, Origin(STARTER_ORIGIN))


def _add(
    catalog: Catalog,
    questionnaires: Sequence[Questionnaire],
    situations: Sequence[Situation],
    edition: str,
    origin: Origin,
) -> list[Source]:
    known = {name.lower(): name for name in Materials.from_catalog(catalog).names}
    contents: dict[str, tuple[object, int]] = {
        known.get(own.name.lower(), own.name): (own.to_json(), len(own.items)) for own in questionnaires
    }
    if situations:
        contents[SITUATIONS_SUBJECT] = [to_stored(situation) for situation in situations], len(situations)
    return catalog.add(BENCHMARK, edition, contents, origin)
