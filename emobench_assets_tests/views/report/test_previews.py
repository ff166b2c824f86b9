import pytest

from emobench_assets.defs import previews
from emobench_assets_tests.support.tables import TABLES


@pytest.mark.parametrize(
    ("costs", "shown"),
    [
        ((0.06, 0.01), "$0.0700"),
        ((0.06, None), "$0.0600, without the calls to b whose cost is unknown"),
        ((None, None), "unknown"),
    ],
)
def test_a_model_with_no_price_does_not_hide_the_cost_of_the_others(costs, shown):
    rows = (
        {"model": name, "called_model": name, "cost": cost} for name, cost in zip("ab", costs, strict=True)
    )

    assert previews.usage(TABLES["usage"].frame(rows), {})["cost"] == shown
