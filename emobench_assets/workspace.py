"""An open home: its settings, data and journal as one object, and the subjects that it knows."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from emobench_assets.datasets.datasets import Datasets
from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.emobench_m.judgments import JUDGED_FILES
from emobench_assets.datasets.study import SampleStudy
from emobench_assets.datasets.user import emobench_acl, eq_bench
from emobench_assets.datasets.user.definitions import own_datasets, removed_datasets
from emobench_assets.datasets.wheels import WHEELS
from emobench_assets.errors import InputError
from emobench_assets.llm.base import LLMChat
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.questionnaires import materials
from emobench_assets.questionnaires.keys import KEYS
from emobench_assets.questionnaires.study import QuestionnaireStudy
from emobench_assets.settings import Settings, load_settings
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.home import Home, check_name
from emobench_assets.store.journal import Journal
from emobench_assets.store.table import STARTER
from emobench_assets.study.selection import Selection
from emobench_assets.study.subjects import Study


class Workspace:
    """The settings and the catalog are read when first used, and then kept. The journal is always read anew."""

    def __init__(self, home: Home, settings: Settings | None = None, catalog: Catalog | None = None) -> None:
        self.home, self.journal = home, Journal(home)
        self._settings, self._catalog = settings, catalog

    @classmethod
    def open(cls, create: bool = False, path: Path | str | None = None) -> Workspace:
        """The home at `path`, or else the one that EMOBENCH_HOME names."""
        return cls(Home.open(create, path))

    @cached_property
    def settings(self) -> Settings:
        return self._settings or load_settings(self.home)

    @cached_property
    def catalog(self) -> Catalog:
        return self._catalog or Catalog(self.home)

    def with_current_data(self) -> Workspace:
        """With the same settings, and the data as it is on the disk now."""
        return Workspace(self.home, self.settings)

    def platform_of(self, spec: ModelSpec) -> type[LLMChat]:
        return self.settings.platform_of(spec, self.home)


def known_datasets(home: Home) -> Datasets:
    """Every dataset that the home could hold samples or results of."""
    return {
        **DATASETS,
        **emobench_acl.DATASETS,
        eq_bench.DATASET.name: eq_bench.DATASET,
        **own_datasets(home),
    }


def has_judged_answers(home: Home, subjects: Iterable[str]) -> bool:
    return any(dataset.task.is_judged for dataset in map(known_datasets(home).get, subjects) if dataset)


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
        *(*KEYS, materials.SITUATIONS_SUBJECT, JUDGED_FILES, WHEELS),
    }
    if name.lower() in map(str.lower, taken):
        raise InputError(
            f'"{name}" already names a built-in dataset or a questionnaire. Choose another --name.'
        )
    return name


def add_starter_if_chosen(catalog: Catalog, selection: Selection) -> None:
    if selection.edition == STARTER:
        from emobench_assets.datasets.emobench_m.adding import add_starter_samples
        from emobench_assets.questionnaires.adding import add_starter_situations

        with catalog.changing():
            add_starter_samples(catalog)
            add_starter_situations(catalog)
