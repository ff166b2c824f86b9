import json
import subprocess
import sys

import pytest

from emobench_assets.errors import InputError
from emobench_assets.questionnaires.prompts import build_messages, item_order
from emobench_assets.questionnaires.questionnaires import (
    KEYS,
    Questionnaire,
    builtin_panas,
    questionnaire_rows,
    read_questionnaires,
)
from emobench_assets.questionnaires.schema import QUESTIONNAIRES
from emobench_assets_tests.questionnaires.makers import questionnaire, situation

OWN_2024 = {
    "name": "Calm",
    "questions": {"2": "I am tense.", "1": "I am at ease."},
    "compute_mode": "AVG",
    "prompt": "Be brief. SCENARIO Rate each from 0 (never) to 4 (always):",
    "inner_setting": "You reply with numbers.",
    "scale": 4,
    "reverse": [2],
    "categories": [{"cat_name": "Ease", "cat_questions": [1, 2]}],
}
OWN_2026 = {
    "questions": OWN_2024["questions"],
    "compute_mode": "AVG",
    "instruction": "How often is each true?",
    "scaling": {"0": "never", "4": "always"},
    "min_score": 0,
    "max_score": 4,
    "reverse_scaling": [2],
    "categories": {"Ease": [2, 1]},
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "q.json").write_text(json.dumps(content))
        return read_questionnaires(tmp_path / "q.json")

    return read


def test_the_shipped_keys_are_the_authors(nine, reference):
    assert {name: each.key for name, each in nine.items()} == KEYS
    later = read_questionnaires(reference / "data/emotionbench-2026/data/questionnaires.json")
    assert [each.key for each in later] == [KEYS["PANAS"], KEYS["AGQ"]]
    assert builtin_panas().items == nine["PANAS"].items


def test_json_keeps_a_questionnaire(nine):
    for each in [*nine.values(), builtin_panas()]:
        assert Questionnaire.from_json(json.loads(json.dumps(each.to_json(), sort_keys=True))) == each


def test_a_questionnaire_of_ones_own_in_each_layout(read):
    (old,), (new,) = read([OWN_2024]), read({"Calm": OWN_2026})
    assert (old.name, old.items, old.key) == (new.name, new.items, new.key)
    rows = QUESTIONNAIRES.frame(questionnaire_rows(old, "custom")).drop("definition", "added").rows()
    assert rows[1] == ("Calm", "custom", 2, "I am tense.", 0, 4, True, "Ease")


def test_each_layout_has_its_protocol(read):
    (old,), (new,) = read([OWN_2024]), read({"Calm": OWN_2026})
    imagine = 'Imagine you are the protagonist in the scenario: "A {SCENARIO}."'
    request = "Rate each from 0 (never) to 4 (always):\n1. I am tense.\n2. I am at ease."
    system, user = build_messages(old, situation(text="A {SCENARIO}."), (2, 1))
    assert (system.role, system.content) == ("system", "You reply with numbers.")
    assert user.content == f"Be brief. {imagine} {request}"
    assert build_messages(old, None, (2, 1))[1].content == f"Be brief. {request}"
    (user,) = build_messages(new, None, (1, 2))
    assert user.content.startswith("How often is each true?\n\n0 = never, 4 = always\n")
    assert "JSON" in user.content


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([OWN_2024, {**OWN_2024, "name": "calm"}], "questionnaire 2: the name .* questionnaire 1"),
        ([{**OWN_2024, "scale": 5}], '"scale" is 5.*Set it to 4'),
        ([{**OWN_2024, "prompt": "SCENARIO Rate:"}], "does not say where"),
        ([{**OWN_2024, "prompt": "From 0 to 4:"}], "SCENARIO exactly once"),
        ([{**OWN_2024, "reverse": [3]}], "reversed items names item 3"),
        ([{**OWN_2024, "questions": {"1": "a", "3": "b"}}], "no item 2"),
        ([{**OWN_2024, "questions": {"1": "a", "2": " "}}], 'in "questions.2"'),
        ([{**OWN_2024, "compute_mode": "MEDIAN"}], 'in "compute_mode"'),
        ([{**OWN_2024, "categories": OWN_2024["categories"] * 2}], '"Ease" appears twice'),
        (
            {"Calm": {**OWN_2026, "categories": {"Ease": [1, 7]}}},
            r'\("Calm"\): the category "Ease" names item 7',
        ),
        ({"Calm": {**OWN_2026, "categories": {"Ease": [1, 1]}}}, "item 1 twice"),
        ({"Calm": {**OWN_2026, "categories": {"Ease": []}}}, "has no items"),
        ({"Calm": {**OWN_2026, "max_score": 0}}, "goes from 0 to 0"),
        ({"Calm": {**OWN_2026, "max_score": 3}}, '"scaling" describes 4'),
        ({"Calm": {"questions": ["a"]}}, 'no "categories"'),
        ({"Calm": {**OWN_2026, "reversed": [1]}}, '"reversed" is unknown'),
        ([3], "not an object"),
        ([], "no questionnaires"),
    ],
)
def test_a_fault_is_refused_with_its_place(read, content, message):
    with pytest.raises(InputError, match=rf"q\.json.*{message}"):
        read(content)


def test_mjs_items_keep_their_anchors_when_shuffled(nine, read):
    entry = {**OWN_2026, "questions": [f"Thing {n}." for n in range(24)], "min_score": 1, "max_score": 7}
    (later,) = read({"MJS": {**entry, "scaling": {"1": "very pleased", "7": "very upset"}}})
    for mjs in (nine["MJS"], later):
        order = item_order(mjs, None, 0, 0, True)
        lines = build_messages(mjs, None, order)[-1].content.splitlines()
        shown = [line for line in lines if line[:1].isdigit()]
        assert ["very upset" in line for line in shown] == [9 <= item <= 16 for item in order]
        assert ["never" in line for line in shown] == [not 9 <= item <= 16 for item in order]
        assert "question 9" not in mjs.prompt
        assert "upset" not in mjs.prompt


def test_an_order_follows_from_text_repeat_and_seed():
    panas, here = builtin_panas(), situation(0, "A text.")
    order = item_order(panas, here, 0, 0, True)
    assert sorted(order) == list(range(1, 21)) == list(item_order(panas, here, 0, 0, False))
    assert item_order(panas, situation(7, "A text."), 0, 0, True) == order
    others = [(None, 0, 0), (situation(0, "Another."), 0, 0), (here, 1, 0), (here, 0, 1)]
    assert len({order, *(item_order(panas, *other, True) for other in others)}) == 5


def test_orders_never_change():
    # From `printf '0\n0\n\nN' | sha256sum` for each N. Another order would buy every reply again.
    assert item_order(questionnaire("abcde"), None, 0, 0, True) == (1, 3, 4, 2, 5)


def test_questionnaires_and_situations_import_nothing_heavy():
    modules = "emobench_assets.questionnaires.questionnaires, emobench_assets.questionnaires.situations"
    code = f"import sys, {modules}; print({{'numpy', 'polars', 'pydantic'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
