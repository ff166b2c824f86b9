"""Each formula against the library that has it, on seeded inputs."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats import contingency_tables, multitest, proportion

from emobench_assets.stats import significance
from emobench_assets.stats.intervals import wilson

pytestmark = pytest.mark.parametrize("seed", range(5))


def test_wilsons_interval(seed):
    draw = np.random.default_rng(seed)
    for share, n in zip([0, 1, *draw.random(20)], draw.uniform(0.5, 5000, 22), strict=True):
        found = wilson(share, n)
        assert (found.low, found.high) == pytest.approx(
            proportion.proportion_confint(share * n, n, method="wilson")
        )


def test_corrections_with_ties_and_tests_that_were_not_made(seed):
    ps = (np.random.default_rng(seed).integers(0, 12, 9) ** 2 / 121).tolist()
    holm, found = multitest.multipletests(ps, method="holm")[1], significance.holm([None, *ps])
    assert found[0] is None and found[1:] == pytest.approx(holm)
    assert significance.false_discovery(ps) == pytest.approx(stats.false_discovery_control(ps))
    assert significance.holm([None]) == [None] and significance.false_discovery([]) == []


def test_t_tests_and_welchs_interval(seed):
    draw = np.random.default_rng(seed)
    values = draw.normal(0, 1, 7), draw.normal(1, 3, 30)
    sides = [significance.Samples(*np.array([[v.mean()], [v.std(ddof=1)], [len(v)]])) for v in values]
    for equal_var in (True, False):
        expected = stats.ttest_ind(*values, equal_var=equal_var)
        assert significance.t_test(*sides, equal_var)[:, 0] == pytest.approx(tuple(expected))
    assert 2 * significance.welch_margin(*sides)[0] == pytest.approx(np.ptp(expected.confidence_interval()))


def test_cochrans_q(seed):
    right = np.random.default_rng(seed).random((40, 2 + seed)) < np.linspace(0.4, 0.7, 2 + seed)
    expected = contingency_tables.cochrans_q(right.astype(int))
    assert significance.cochrans_q(right) == pytest.approx((expected.statistic, expected.pvalue))


def test_the_tail_of_a_draw(seed):
    draw = np.random.default_rng(seed)
    for total in (2, 30, 50_000):
        marked, drawn = draw.integers(1, total + 1), draw.integers(1, total)
        law = stats.hypergeom(total, marked, drawn)
        for found in map(int, law.ppf([1e-6, 0.3, 0.99])):
            expected = min(law.cdf(found), law.sf(found - 1))
            assert significance.hypergeometric_tail(total, marked, drawn, found) == pytest.approx(expected)
