import csv
import re
from pathlib import Path

import pytest

from emobench_assets.datasets.annotations import samples_of
from emobench_assets.datasets.user.adding import add_dataset
from emobench_assets.datasets.user.reading import Columns
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.home import Home


def write_csv(rows, name="own.csv"):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return Path(name)


@pytest.fixture
def add(lab):
    """`data add dataset` without making the tables. The columns are given as keywords."""

    def add(source, name="own", question=None, free_text=False, append=False, label="label", **columns):
        path = source if isinstance(source, Path) else write_csv(source)
        return add_dataset(
            lab.catalog, name, path, Columns(label, **columns), question, append, free_text=free_text
        )

    return add


def add_file(user, source, *flags, name="own", status=0):
    """`data add dataset` of a file, of rows, or of a column of labels."""
    if not isinstance(source, Path):
        is_column = not isinstance(source[0], tuple)
        rows = [(n, f"Line {n}", label) for n, label in enumerate(source, 1)] if is_column else source
        source = write_csv([("id", "text", "label"), *rows] if is_column else rows)
    label = () if "--label" in flags else ("--label", "label")
    return user.run("data", "add", "dataset", source, "--name", name, *label, *flags, status=status)


def stored(name="own"):
    return samples_of(Catalog(Home.open()), "custom", name)


def gold(name="own"):
    return [sample.expected for sample in stored(name)]


def offered(name="own"):
    return re.findall(r"^- (.*)", stored(name)[0].prompt, re.MULTILINE)
