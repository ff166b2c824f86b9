"""The home's studies, and what has to be in its catalog before they are asked."""

from collections.abc import Iterable

from emobench_assets.emobench_m.datasets import DATASETS
from emobench_assets.emobench_m.judgments import JUDGED_FILES
from emobench_assets.emotionbench import materials
from emobench_assets.emotionbench.keys import KEYS
from emobench_assets.emotionbench.study import QuestionnaireStudy
from emobench_assets.errors import InputError
from emobench_assets.own_data import emobench_acl
from emobench_assets.own_data.definitions import own_datasets, removed_datasets
from emobench_assets.samples.datasets import Datasets
from emobench_assets.samples.study import SampleStudy
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.home import Home
from emobench_assets.store.names import check_name
from emobench_assets.store.table import STARTER
from emobench_assets.study.selection import Selection
from emobench_assets.study.subjects import Study


def known_datasets(home: Home) -> Datasets:
    """Every dataset that the home could hold samples or results of."""
    return {**DATASETS, **emobench_acl.DATASETS, **own_datasets(home)}


def has_free_text(home: Home, subjects: Iterable[str]) -> bool:
    return any(dataset.is_free_text for dataset in map(known_datasets(home).get, subjects) if dataset)


def studies(catalog: Catalog) -> list[Study]:
    return [SampleStudy(catalog, known_datasets(catalog.home)), QuestionnaireStudy(catalog)]


def taken_names(home: Home) -> list[str]:
    """The subjects that are no questionnaire."""
    return [*known_datasets(home), *removed_datasets(home), JUDGED_FILES]


def own_name(catalog: Catalog, name: str) -> str:
    """The name for a dataset of the user's own, as the home already spells it. Refused if another subject has it."""
    home = catalog.home
    spellings = {known.lower(): known for known in (*own_datasets(home), *removed_datasets(home))}
    if check_name(name, "dataset").lower() in spellings:
        return spellings[name.lower()]
    taken = {
        *(word for dataset in known_datasets(home).values() for word in (dataset.name, dataset.code)),
        *(source.subject for source in catalog.of(materials.BENCHMARK)),
        *(*KEYS, materials.SITUATIONS_SUBJECT, JUDGED_FILES),
    }
    if name.lower() in map(str.lower, taken):
        raise InputError(
            f'"{name}" already names a built-in dataset or a questionnaire. Choose another --name.'
        )
    return name


def add_starter_if_chosen(catalog: Catalog, selection: Selection) -> None:
    if selection.edition == STARTER:
        from emobench_assets.emobench_m.adding import add_starter_samples
        from emobench_assets.emotionbench.adding import add_starter_situations

        with catalog.changing():
            add_starter_samples(catalog)
            add_starter_situations(catalog)
