from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from emobench_assets import InputError, add_dataset, evaluate, query
from emobench_assets_tests.datasets.user.conftest import add_file, gold, offered, stored, write_csv

COLUMNS = {"text": ["Late again.", "谢谢你", "Fine."], "label": [1, 0, 1], "who": ["ann", "bo", "ann"]}
ROWS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]


class HubDataset(list):
    features = {"label": SimpleNamespace(names=["glad", "cross"])}  # noqa: RUF012


@pytest.fixture
def quick(user, no_tables, monkeypatch):
    monkeypatch.setattr("emobench_assets.api.refresh", lambda *_: None)


def test_every_shape_gives_the_samples_that_the_command_line_does(user, quick):
    path = write_csv([tuple(COLUMNS), *(row.values() for row in ROWS)])
    add_file(user, path, "--labels", "glad", "cross", "--group", "who")
    frame = pd.DataFrame(COLUMNS)
    for data in (
        *(path, str(path), ROWS, iter(ROWS), COLUMNS, pa.table(COLUMNS), pl.LazyFrame(COLUMNS)),
        {name: np.array(values) for name, values in COLUMNS.items()},
        pl.DataFrame(COLUMNS, schema_overrides={"who": pl.Categorical, "label": pl.Float32}),
        frame.astype({"label": float, "who": "category"}).set_axis([7, 7, 3]),
        frame.convert_dtypes().set_index("who"),
    ):
        add_dataset(data, name="mine", label="label", labels=["glad", "cross"], group="who")
        assert stored("mine") == stored("own")
    add_dataset(HubDataset(ROWS), name="hub", label="label", group="who")
    add_dataset(ROWS, name="mapped", label="label", labels={1: "cross", 0.0: "glad"}, group="who")
    assert stored("hub") == stored("mapped") == stored("own")
    assert (gold(), offered()) == (["cross", "glad", "cross"], ["cross", "glad"])


def test_rows_that_the_dataset_has_are_not_appended_again_from_another_format(user, quick):
    add_file(user, [("text", "label", "age"), ("Hi", "joy", 31), ("Oh", "fear", "")])
    frame = pd.DataFrame({"text": ["Hi", "Oh"], "label": ["joy", "fear"], "age": [31, None]})
    assert add_dataset(frame, name="own", label="label", append=True).height == 2


def test_the_tables_see_it_at_once_and_a_change_needs_the_same_yes(user):
    user.configure()
    flags = {"name": "mine", "label": "label", "labels": ["glad", "cross"]}
    added = add_dataset(ROWS, **flags, slice="who")
    assert added["expected"].to_list() == ["cross", "glad", "cross"]
    assert query("SELECT count(*) FROM annotations").item() == 3
    result = evaluate("m", ask=lambda messages: "cross", datasets="mine")
    assert sorted(result.slices.select("value", "accuracy").rows()) == [("ann", 1.0), ("bo", 0.0)]
    with pytest.raises(InputError, match=r"add_dataset\(\.\.\., name='mine', .*slice=\['who'\]"):
        add_dataset(ROWS, **flags)
    with pytest.raises(InputError, match=r"(?s)1 stored reply would no longer.*append=True.*yes=True"):
        add_dataset(ROWS[:2], **flags, slice="who")
    add_dataset(ROWS[:2], **flags, yes=True)
    assert query("SELECT count(*) FROM predictions").item() == 2


def test_another_home_and_a_clip_from_the_working_folder(user, quick):
    Path("a.wav").write_text("sound")
    added = add_dataset([{"clip": Path("a.wav"), "label": "joy"}], name="mine", label="label", home="other")
    assert added["clip_hash"].item() and Path("other/data").is_dir() and not user.home.exists()


@pytest.mark.parametrize(
    ("data", "flags", "message"),
    [
        (pd.DataFrame({"text": ["a", "b"], "label": ["joy", np.nan]}), {}, 'row 2: "label" is empty'),
        (pd.DataFrame([["a", "b", "c"]], columns=["text", "label", "label"]), {}, "appears twice"),
        (pl.LazyFrame(COLUMNS).select("gone"), {}, "gone"),
        ([{"text": "a", "label": np.array(["joy", "fear"])}], {}, "row 1: .* a set"),
        (ROWS, {}, "row 1: .* seems to be a code"),
        (ROWS, {"label": "lable"}, 'Did you mean "label"'),
        ([], {}, "no samples"),
        (None, {}, "data must be a path"),
        (["a", "b"], {}, "row 1: this is text"),
        ([1], {}, "row 1: this is a number"),
        (ROWS[0], {}, "must be a list, not str"),
        ({"text": ["a"], "label": []}, {}, "differ in length"),
        ("gone.csv", {}, "no such file"),
        (ROWS, {"sheet": "a"}, "how to read a file"),
        (ROWS, {"name": 3}, "name must be text"),
        (ROWS, {"text": ["a"]}, "text must be text"),
        (ROWS, {"slice": 3}, "must be text"),
        (ROWS, {"append": "no"}, "append must be True or False"),
        (ROWS, {"home": 3}, "home must be a path"),
        (ROWS, {"labels": "a b"}, "labels must be a list"),
        (ROWS, {"labels": {"a", "b"}}, "labels must be a list"),
        (ROWS, {"labels": ["a", None]}, "labels must hold text"),
        (ROWS, {"labels": []}, "lists no label"),
    ],
)
def test_wrong_input_is_an_input_error(user, data, flags, message):
    with pytest.raises(InputError, match=message):
        add_dataset(data, **{"name": "mine", "label": "label", **flags})
    assert not (user.home / "data").exists()
