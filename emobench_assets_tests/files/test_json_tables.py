import json
import re

import pandas as pd
import pytest

from emobench_assets.errors import InputError

ROWS = [{"text": "so glad", "label": 1}, {"text": "so sad", "label": None}, {"text": "so so", "label": 0}]
WITH_IDS = [{"id": key, **row} for key, row in zip("abc", ROWS, strict=True)]


@pytest.mark.parametrize("keys", [("text", "label"), ("misspelt",)])
@pytest.mark.parametrize("orient", ["columns", "split", "table"])
def test_the_index_of_pandas_is_no_field_while_it_only_numbers_the_rows(orient, keys, fields_in):
    assert fields_in(pd.DataFrame(ROWS).to_json(orient=orient), keys) == ROWS
    assert fields_in(pd.DataFrame(ROWS)[::-1].to_json(orient=orient), keys) == ROWS[::-1]


@pytest.mark.parametrize("orient", ["columns", "split", "table", "index"])
def test_any_other_index_gives_the_ids(orient, fields_in):
    assert fields_in(pd.DataFrame(ROWS, index=list("abc")).to_json(orient=orient)) == WITH_IDS


def test_a_record_keeps_an_id_of_its_own(fields_in):
    assert fields_in('{"a": {"ID": 7, "text": "x"}}') == [{"id": 7, "text": "x"}]


def test_lists_by_column(fields_in):
    assert fields_in('{"text": ["so glad", "so sad", "so so"], "label": [1, null, 0]}') == ROWS
    with pytest.raises(InputError, match='"text" has 2 values, but "label" has 1'):
        fields_in('{"text": ["a", "b"], "label": [1]}')


@pytest.mark.parametrize(
    ("value", "path"),
    [
        ({"dialogues": [{"id": 1, "utterances": ROWS}]}, "dialogues[].utterances[].text"),
        ([{"label": "joy", "turns": [{"text": "a"}]}], "turns[].text"),
        ({"d1": {"turns": ROWS}, "d2": {"turns": ROWS}}, "*.turns[].text"),
        ({"train": ROWS, "test": ROWS}, "test[].text"),
        ([{"text": "a", "gold": {"Label": "joy"}}], "gold.Label"),
    ],
)
def test_nested_records_are_refused_with_their_path(value, path, records_in):
    with pytest.raises(InputError, match=f'^x: .*"{re.escape(path)}".*add_dataset'):
        records_in(json.dumps(value))


def test_a_nested_alternative_matters_only_when_it_is_needed(records_in):
    (record,) = records_in('[{"video": "a", "raw": {"answer": "b"}}]', keys=["video", "answer", "gold"])
    with pytest.raises(InputError, match=r'record 1: .*"raw.answer"'):
        record.text("answer")
