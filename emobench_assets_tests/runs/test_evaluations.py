import json

import pytest

from emobench_assets.llm.base import RunStoppedError
from emobench_assets_tests.support.servers import QUOTA

COUNTS = "SELECT subject, planned, answered, unreadable, failed FROM evaluations ORDER BY 1"


def test_an_evaluation_has_its_counts_and_what_is_needed_to_repeat_it(user, lab, server):
    user.add_dataset(size=6)
    server.answer = lambda text: "No idea." if "Line 3" in text else "neutral"
    server.fault = lambda call: 400 if "Line 1" in call.text else None
    lab.ask(limit=4, temperature=0.5)
    assert lab.sql(COUNTS) == [("MOSI", 6, 3, 1, 1)]
    (row,) = lab.table("evaluations").to_dicts()
    assert (row["platform"], json.loads(row["settings"])["temperature"]) == ("openkey", 0.5)
    assert "openai" in json.loads(row["versions"])


def test_a_subject_that_a_stopped_run_never_reached_has_a_row(lab, server):
    server.fault = lambda call: QUOTA if len(server.calls) > 2 else None
    with pytest.raises(RunStoppedError):
        lab.ask(edition="starter", datasets=["MOSI", "SIMS"], questionnaires=["PANAS"], repeat=2)
    assert lab.sql(COUNTS) == [("MOSI", 3, 2, 0, 0), ("PANAS", 2 * 17, 0, 0, 0), ("SIMS", 3, 0, 0, 0)]


def test_a_questionnaire_plans_the_most_that_any_run_has_asked_of_each_situation(lab):
    lab.ask(edition="starter", questionnaires=["PANAS"], limit=1, repeat=3)
    lab.ask(edition="starter", questionnaires=["PANAS"], limit=2, repeat=1)
    assert lab.sql(COUNTS) == [("PANAS", 3 + 3 + 1, 7, 0, 0)]
