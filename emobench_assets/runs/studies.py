"""The home's studies, and what has to be in its catalog before they are asked."""

from collections.abc import Iterable

from emobench_assets.emobench_m.datasets import DATASETS
from emobench_assets.emotionbench.study import QuestionnaireStudy
from emobench_assets.samples.datasets import Datasets
from emobench_assets.samples.study import SampleStudy
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.home import Home
from emobench_assets.store.table import STARTER
from emobench_assets.study.selection import Selection
from emobench_assets.study.subjects import Study

JUDGED_FILES = "judge"
"""The subject under which `emobench judge` keeps its replies, with the judge as the model."""


def known_datasets(home: Home) -> Datasets:
    """Every dataset that the home could hold samples or results of."""
    return DATASETS


def has_free_text(home: Home, subjects: Iterable[str]) -> bool:
    return any(dataset.is_free_text for dataset in map(known_datasets(home).get, subjects) if dataset)


def studies(catalog: Catalog) -> list[Study]:
    return [SampleStudy(catalog, known_datasets(catalog.home)), QuestionnaireStudy(catalog)]


def taken_names(home: Home) -> list[str]:
    """The subjects that are no questionnaire."""
    return [*known_datasets(home), JUDGED_FILES]


def add_starter_if_chosen(catalog: Catalog, selection: Selection) -> None:
    if selection.edition == STARTER:
        from emobench_assets.emobench_m.adding import add_starter_samples
        from emobench_assets.emotionbench.adding import add_starter_situations

        with catalog.changing():
            add_starter_samples(catalog)
            add_starter_situations(catalog)
