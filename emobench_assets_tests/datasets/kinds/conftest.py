import csv
import json

import pytest

from emobench_assets_tests.support.lab import entry


@pytest.fixture
def ask(user, server):
    """Runs a model that gives `replies[text]` to the sample with that text, which opens the prompt."""

    def ask(model, dataset, replies, *flags, status=0):
        server.answer = replies if callable(replies) else lambda text: replies[text.partition("\n\n")[0]]
        user.configure(models=[entry(server, model)])
        return user.run("run", "--model", model, "--dataset", dataset, *flags, status=status)

    return ask


@pytest.fixture
def scores(user):
    def scores(model, column="value"):
        return dict(
            user.sql(f"SELECT metric, {column} FROM metrics WHERE model = ? AND metric != 'coverage'", model)
        )

    return scores


def rows_of(path, **options):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, **options))


def compared(user, *args):
    return json.loads(user.run("compare", *args, "--format", "json").out)
