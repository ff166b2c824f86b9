import pytest

from emobench_assets.llm.base import RunStoppedError
from emobench_assets.runs.caps import budget_under
from emobench_assets.runs.tasks import Cap
from emobench_assets_tests.support.lab import PRICE, entry


@pytest.fixture(autouse=True)
def _priced_models(user, lab, server):
    models = [entry(server, name, price=PRICE) for name in "ab"]
    user.configure(models=models, judge=entry(server, "judge", price=PRICE))
    user.add_dataset(size=10)


def test_without_a_cap_there_is_no_budget(lab):
    with budget_under(None, lab.journal, "run", list) as budget:
        assert budget is None


def test_runs_that_share_a_cap_stop_together_and_others_do_not_count(lab):
    lab.ask(models=["a"], limit=4)
    assert lab.ask(models=["a"], limit=7) == 3
    sharing = [lab.run]
    with budget_under(Cap(0.055), lab.journal, "backfill", lambda: sharing) as budget:
        assert budget.spent == pytest.approx(3 * 0.012)
        with pytest.raises(RunStoppedError, match="budget"):
            lab.ask(models=["b"], budget=budget)
    assert len(lab.server.calls) == 7 + 2


def test_a_rounds_cap_counts_its_earlier_runs_and_their_judge(lab):
    lab.ask(models=["a"], round="first", limit=5)
    lab.ask(models=["b"], round="second", limit=4)
    assert lab.ask(models=["a"], round="second", edition="starter", datasets=["smile"], limit=1) == 1 + 2
    (task,) = lab.plan(models=["a"], max_cost=1, cap_is_for_round=True).tasks
    with budget_under(task.cap, lab.journal, "run", list) as budget:
        assert (budget.limit, budget.spent) == (1, pytest.approx(3 * 0.012))
