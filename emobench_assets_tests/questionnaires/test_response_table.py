"""From a selection of questionnaires to the rows of `responses`, and on to their scores."""

import json

import pytest

from emobench_assets.errors import InputError
from emobench_assets.questionnaires.adding import add_emotionbench
from emobench_assets.questionnaires.keys import KEYS
from emobench_assets.store.catalog import Origin


def test_shuffled_items_reach_the_tables_in_their_own_order(lab):
    def proud_alone(prompt):
        lines = [line.split(". ") for line in prompt.splitlines() if line[:1].isdigit() and ". " in line]
        return json.dumps({number: 5 if item == "Proud" else 1 for number, item in lines})

    lab.server.answer = proud_alone
    lab.ask(control=True, shuffle=True, repeat=4)
    assert lab.sql("SELECT DISTINCT answers FROM responses") == [([1] * 9 + [5] + [1] * 10,)]
    assert lab.sql("SELECT count(DISTINCT item_order) FROM responses") == [(4,)]
    assert lab.sql("SELECT DISTINCT category, score FROM scores ORDER BY 2") == [
        ("Negative Affect", 10),
        ("Positive Affect", 14),
    ]


def test_the_placebo_has_a_scope_of_its_own(lab):
    lab.ask(questionnaires=["PANAS"], edition="starter", repeat=2, placebo=True)
    scopes = (
        "SELECT DISTINCT scope, situations FROM comparisons WHERE scope IN ('overall', 'placebo') ORDER BY 1"
    )
    assert lab.sql(scopes) == [("overall", 16), ("placebo", 24)]


def test_all_nine_questionnaires_and_one_of_the_users_own(user, lab, reference):
    own = {"questions": {"1": "Calm", "2": "Tense"}, "instruction": "Rate.", "min_score": 1, "max_score": 3}
    own |= {"reverse_scaling": [2], "compute_mode": "AVG", "categories": {"Ease": [1, 2]}}
    (user.folder / "questionnaires.json").write_text(json.dumps({"EASE": own}))
    for path in (reference / "data/emotionbench", user.folder / "questionnaires.json"):
        add_emotionbench(lab.catalog, path, "custom", Origin("test"), taken=())
    assert lab.table("situations").height == 428
    lab.ask(questionnaires=[*KEYS, "ease"], repeat=2, limit=2)
    found = lab.sql(
        "SELECT DISTINCT questionnaire, control_n, target_n FROM comparisons WHERE scope = 'overall'"
    )
    assert sorted(found) == [(name, 2, 4) for name in sorted([*KEYS, "EASE"])]


def test_a_situation_source_keeps_its_rows_under_a_lower_limit_and_stays_out_of_official_figures(user, lab):
    situations = [
        {"emotion": "Anger", "factor_id": "Anger-0", "text": f"Train {n} is late."} for n in range(3)
    ]
    (user.folder / "own.jsonl").write_text("\n".join(map(json.dumps, situations)))
    flags = {"emotion": "Anger", "situation_source": "own.jsonl"}
    with pytest.raises(InputError, match="--edition custom"):
        lab.plan(**flags, edition="official")
    assert (lab.ask(**flags), lab.ask(**flags, limit=1)) == (3, 0)
    assert lab.table("responses").height == 3
