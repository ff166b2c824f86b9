"""Corrections in bulk, from a file and from a frame."""

import itertools

import polars as pl
import pytest

from emobench_assets import InputError, correct, query
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.user import state_of

READINGS = "SELECT model, sample_id, predicted FROM predictions WHERE read_by = 'person' ORDER BY ALL"
GOOD = "a,initial,MOSI,1,positive"


@pytest.fixture(autouse=True)
def _asked(user, server):
    """The gold labels go neutral, positive, negative. Only sample 0 is read."""
    user.configure(models=[entry(server, "a"), entry(server, "b")])
    user.add_dataset(size=4)
    server.answer = lambda text: "neutral" if "Line 0" in text else "Cloud nine."
    user.run("run")


def written(user, *rows, header="model,round,dataset,sample_id,label"):
    (path := user.folder / "readings.csv").write_text("\n".join([header, *rows]))
    return path


def test_a_file_corrects_several_models_once(user):
    path = written(
        user, GOOD, "a,initial,mosi,2.0,NEGATIVE", "a,initial,MOSI,3,", "b,initial,MOSI,0,(no label)"
    )
    said = user.run("correct", path).out
    assert "Corrected 3 readings, from 4 rows." in said and "75.0%" in said
    assert user.sql(READINGS) == [("a", "1", "positive"), ("a", "2", "negative"), ("b", "0", None)]
    assert correct(path) == 0
    assert correct([{"model": "b", "dataset": "MOSI", "sample_id": 0, "label": "neutral"}]) == 1
    user.run("rebuild")
    assert user.sql(READINGS) == [("a", "1", "positive"), ("a", "2", "negative")]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("c,initial,MOSI,2,negative", 'the model "c"'),
        ("b,later,MOSI,2,negative", 'the round "later"'),
        ("b,initial,MOSY,2,negative", "MOSI"),
        ("b,initial,MOSI,9,negative", 'sample "9"'),
        ("b,initial,MOSI,2,negatve", 'Did you mean "negative"'),
        ("b,initial,MOSI,0,", "(no label)"),
        ("a,initial,MOSI,1,neutral", "another reading in"),
        (",initial,MOSI,2,negative", '"model" is empty'),
    ],
)
def test_a_bad_row_is_refused_with_its_place_and_nothing_is_stored(user, row, words):
    before = state_of(user.home / "journal")
    said = " ".join(user.run("correct", written(user, GOOD, row), status=2).err.split())
    assert "readings.csv, line 3" in said and words in said
    assert state_of(user.home / "journal") == before


def test_a_frame_has_to_name_its_variant_and_vote_where_there_are_several(user, server):
    turns = itertools.count()
    server.answer = lambda text: f"Hmm {next(turns)}."
    user.run("run", "--model", "a", "--votes", 2, "--temperature", 1, "--limit", 1)
    votes = query("FROM votes").with_columns(label=pl.lit("positive"))
    for column in ("variant", "vote"):
        with pytest.raises(InputError, match=f'data, .* 1: .*column "{column}"'):
            correct(votes.drop(column))
    assert correct(votes) == 2 and user.sql(READINGS) == [("a", "0", "positive")]
