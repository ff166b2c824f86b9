"""The stamp rule, on made-up inputs."""

import polars as pl

from emobench_assets.results.graph import Input, Recipe, differing
from emobench_assets.results.inputs import Sources
from emobench_assets.results.refresh import RECIPES
from emobench_assets.store.home import Home
from emobench_assets.store.table import WHOLE, Table, TablePartition
from emobench_assets.workspace import Workspace

BY_SUBJECT = Table("t", "", (), ("model", "round", "dataset"))
BY_ROUND = Table("t", "", (), ("model", "round"))
PARTS = [
    TablePartition(model, round_, name)
    for model in "ab"
    for round_ in ("z", "y", "x")
    for name in ("MELD", "MOSI")
]


def inputs(changed=None, read=list):
    def stamped(keys):
        parts = {part.only(keys) for part in PARTS}
        return Input(keys, {part: "new" if part == changed else "old" for part in parts}, read)

    began = {part.only(("model", "round")): str("zyx".index(part.round)) for part in PARTS}
    found = {
        "replies": stamped(TablePartition._fields),
        "data": stamped(("subject",)),
        "setting": stamped(()),
    }
    return found | {"rounds": Input(("model", "round"), began, read)}


def stale(table, changed, **options):
    recipe = Recipe(table, lambda replies, data, setting: pl.DataFrame(), "group", **options)
    return differing(recipe.stamps(inputs(changed)), recipe.stamps(inputs()))


def test_a_part_rests_on_the_inputs_that_agree_with_it():
    assert stale(BY_SUBJECT, PARTS[0]) == {PARTS[0]}
    assert stale(BY_SUBJECT, TablePartition(subject="MOSI")) == {
        part for part in PARTS if part.subject == "MOSI"
    }
    assert stale(BY_SUBJECT, WHOLE) == set(PARTS)
    assert stale(BY_ROUND, TablePartition("a", "y", "MELD")) == {TablePartition("a", "y")}
    assert stale(Table("t", "", ()), PARTS[0]) == {WHOLE}


def test_a_round_rests_only_on_the_datasets_that_it_has():
    recipe, before = Recipe(BY_ROUND, lambda replies, data: pl.DataFrame(), "group"), inputs()
    more = Input(("subject",), {**before["data"].stamps, TablePartition(subject="SIMS"): "new"}, list)
    assert recipe.stamps(before | {"data": more}) == recipe.stamps(before)
    assert len(stale(BY_ROUND, TablePartition(subject="MOSI"))) == 6


def test_every_input_of_every_table_can_make_it_stale(tmp_path):
    """An input is reached through one that is divided by its fields and by the table's."""
    sources = Sources(Workspace(Home.open(create=True, given=tmp_path / "home")))
    for recipe in RECIPES.values():
        fields = [
            set(RECIPES[name].table.keys if name in RECIPES else getattr(sources, name)().keys)
            for name in recipe.stamped
        ]
        for keys in fields:
            assert any(keys | set(recipe.table.keys) <= other for other in fields), recipe.table.name


def test_a_table_that_looks_back_rests_on_earlier_rounds_and_not_on_later_ones():
    assert stale(BY_ROUND, TablePartition("a", "y", "MELD"), looks_back=True) == {
        TablePartition("a", "y"),
        TablePartition("a", "x"),
    }


def test_earlier_rounds_are_read_newest_first_and_only_when_taken():
    reads = []
    recipe = Recipe(BY_ROUND, lambda replies: [next(replies), next(replies)], "group", looks_back=True)
    list(recipe.rows(inputs(read=reads.append), [TablePartition("b", "x")]))
    assert reads == [[TablePartition("b", name, "MELD"), TablePartition("b", name, "MOSI")] for name in "xy"]
