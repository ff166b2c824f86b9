import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from emobench_assets.stats.paired import compare_changes, compare_samples, mean_test
from emobench_assets_tests.stats.textbook import two_sided_p


def alone(n):
    return [str(index) for index in range(n)]


def test_without_groups_it_is_the_paired_t_test():
    first, second = np.random.default_rng(0).random((2, 40))
    found, wanted = compare_samples(first, second, alone(40), step=0), stats.ttest_rel(second, first)
    assert found.p == pytest.approx(wanted.pvalue)
    assert found.interval == pytest.approx(wanted.confidence_interval())


def test_with_equal_groups_it_is_the_paired_t_test_of_their_means():
    first, second = np.random.default_rng(0).random((2, 12, 5))
    found = compare_samples(first.ravel(), second.ravel(), np.repeat(alone(12), 5), step=0)
    assert found.p == pytest.approx(stats.ttest_rel(second.mean(axis=1), first.mean(axis=1)).pvalue)


@pytest.mark.parametrize("changed", range(1, 9))
def test_a_few_changed_samples_get_the_exact_tests_verdict(changed):
    found = compare_samples(np.zeros(500), np.arange(500) < changed, alone(500))
    assert (found.p <= 0.05) == (stats.binomtest(0, changed).pvalue <= 0.05)


def test_agreeing_on_a_few_samples_does_not_prove_equality():
    found = compare_samples([1, 0] * 5, [1, 0] * 5, alone(10))
    assert (found.diff, found.p) == (0, 1)
    assert found.interval[1] > 0.25


def test_one_group_has_no_test():
    found = compare_samples([0] * 9, [1] * 9, ["a"] * 9)
    assert (found.diff, found.p, found.interval, found.detectable(0.05)) == (1, None, (None, None), None)
    assert mean_test([found, compare_samples([0, 1], [1, 1], alone(2))]).p is None


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.sampled_from("abcde")), min_size=2, max_size=30))
def test_swapping_the_sides_mirrors_the_result_and_the_interval_agrees_with_p(rows):
    first, second, groups = zip(*rows, (True, False, "z"), strict=True)
    forth, back = compare_samples(first, second, groups), compare_samples(second, first, groups)
    low, high = forth.interval
    assert (back.diff, back.p, *back.interval) == pytest.approx((-forth.diff, forth.p, -high, -low))
    assert -1 <= low <= forth.diff <= high <= 1
    assert (forth.p < 0.05) == (low > 0 or high < 0)


def test_changes_follow_the_written_formula():
    first, second = np.array([20.0, 25, 31, 28]), np.array([24.0, 26, 38, 36])
    found = compare_changes(first, second, np.array([10.0, 12, 14]), np.array([11.0, 15]))
    # The differences 4, 1, 7, 8 have variance 10; the controls have 4 and 8.
    variance = 10 / 4 + 4 / 3 + 8 / 2
    df = variance**2 / ((10 / 4) ** 2 / 3 + (4 / 3) ** 2 / 2 + (8 / 2) ** 2 / 1)
    assert (found.first, found.second, found.diff) == (14, 18, 4)
    assert found.p == pytest.approx(two_sided_p(4 / variance**0.5, df))


@pytest.mark.parametrize(("situations", "shift", "p"), [(2, 0.1, 0.5), (11, 0.1, 2**-10), (11, 0, 1)])
def test_where_nothing_varies_the_situations_are_counted(situations, shift, p):
    first, control = np.arange(situations) / 3, np.full(3, 0.7)
    found = compare_changes(first, first + 0.3 + shift, control, control + 0.3)
    assert (found.p, found.interval) == (pytest.approx(p), (None, None))
    assert "sign test" in found.note


def test_a_difference_of_the_detectable_size_is_found_four_times_in_five():
    random = np.random.default_rng(0)

    def trial(shift):
        first, second, *controls = random.normal(size=(4, 40))
        return compare_changes(first, second + shift, *controls)

    size = np.mean([trial(0).detectable(0.05) for _ in range(100)])
    assert np.mean([trial(size).p <= 0.05 for _ in range(1000)]) == pytest.approx(0.8, abs=0.04)
