import csv
from pathlib import Path

import pytest

from emobench_assets.own_data.adding import add_dataset
from emobench_assets.own_data.reading import Columns


def write_csv(rows, name="own.csv"):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return Path(name)


@pytest.fixture
def add(lab):
    """`data add dataset` without making the tables. The columns are given as keywords."""

    def add(source, name="own", question=None, free_text=False, append=False, label="label", **columns):
        path = source if isinstance(source, Path) else write_csv(source)
        return add_dataset(lab.catalog, name, path, Columns(label, **columns), question, free_text, append)

    return add
