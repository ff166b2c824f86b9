"""A new kind of task is one class, and needs no case anywhere else."""

import re
from dataclasses import dataclass
from typing import ClassVar

import pytest

from emobench_assets.datasets.metrics import MeanScore, each_pair
from emobench_assets.datasets.tasks import USER_TASKS
from emobench_assets.datasets.tasks.base import UserTask
from emobench_assets.datasets.user import adding, definitions
from emobench_assets.datasets.user.reading import Columns
from emobench_assets.errors import InputError
from emobench_assets.results.refresh import refresh
from emobench_assets.runs.importing import ImportOptions, import_files
from emobench_assets.store.snapshot import query
from emobench_assets_tests.datasets.user.conftest import write_csv


@dataclass(frozen=True)
class Stars(UserTask):
    most: int

    kind = flag = "stars"
    flag_options: ClassVar = {"nargs": 1}
    question = "How many stars does this {what} give?"

    @classmethod
    def defined(cls, labels, values):
        return cls(int(values[0]))

    @property
    def instructions(self):
        return f"Reply with a number up to {self.most}."

    @property
    def metrics(self):
        return [
            MeanScore("nearness", each_pair(lambda given, gold: 1 - abs(int(given) - int(gold)) / self.most))
        ]

    def gold(self, text):
        return text if text.isdigit() and int(text) <= self.most else None

    def read_answer(self, text, prompt, is_whole):
        found = re.search(r"\d+", text)
        return found and self.gold(found[0])


def test_a_new_kind_is_added_asked_imported_scored_and_paired(lab, server, monkeypatch):
    for module in (adding, definitions):
        monkeypatch.setattr(module, "USER_TASKS", (*USER_TASKS, Stars))

    def add(rows, most, **flags):
        path = write_csv([("id", "text", "label"), *rows])
        adding.add_dataset(lab.catalog, "reviews", path, Columns("label"), stars=[most], **flags)

    with pytest.raises(InputError, match=r'line 2: "9" in "label" does not fit'):
        add([("a", "Fine", 9)], "4")
    add([("a", "Fine", 4), ("b", "Poor", 1)], "4")
    with pytest.raises(InputError, match="with stars 4, and these samples with stars 5"):
        add([("c", "Good", 3)], "5", append=True)

    for round_, reply in (("one", "I would say 4."), ("two", "No idea.")):
        server.answer = lambda text, reply=reply: reply
        lab.ask(datasets=["reviews"], round=round_)
    assert server.calls[0].text.endswith(
        "How many stars does this text give?\n\nReply with a number up to 4."
    )
    results = write_csv([("id", "predicted_value"), ("a", 2), ("b", "few")], "results.csv")
    import_files(lab.workspace, [results], ImportOptions("elsewhere", "reviews", round="three"))

    assert lab.sql("SELECT round, value FROM metrics WHERE metric = 'nearness' ORDER BY value") == [
        ("two", 0),
        ("three", (2 / 4 + 0) / 2),
        ("one", (1 + 1 / 4) / 2),
    ]
    refresh(lab.workspace)
    assert query(lab.home, "SELECT diff FROM drift WHERE measure = 'nearness'").item() == -(1 + 1 / 4) / 2
