"""The datasets that a home knows."""

from emobench_assets.emobench_m.datasets import DATASETS
from emobench_assets.samples.datasets import Datasets
from emobench_assets.store.home import Home


def known_datasets(home: Home) -> Datasets:
    return DATASETS
