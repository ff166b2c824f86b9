import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from emobench_assets.stats.groups import Groups
from emobench_assets.stats.intervals import (
    bootstrap_interval,
    percentile_interval,
    resample_score,
    share_interval,
    wilson,
)
from emobench_assets.stats.label_counts import mark_labels, of_marks, weighted
from emobench_assets_tests.stats.textbook import wilson_ends

TRIALS = 1500
# The size of each group. The last is lopsided, as the source videos of MOSI are.
DESIGNS = {
    "no groups": np.ones(80, int),
    "24 actors": np.full(24, 20),
    "60 videos": np.tile([1, 2, 3, 5, 9, 20], 10),
}


def draw_skill(random, sizes):
    """Each sample's group, and its chance of a right answer: 0.6 on average, and alike within a group."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    return group.astype(str), random.beta(3, 2, len(sizes))[group]


def assert_covers(truth, intervals):
    assert 0.93 <= np.mean([interval.low <= truth <= interval.high for interval in intervals]) <= 0.97


@given(st.integers(1, 300).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))))
def test_without_groups_a_share_has_wilsons_interval(counts):
    right, n = counts
    found = share_interval(Groups.of(np.arange(n) < right, [str(index) for index in range(n)]))
    assert (found.low, found.high) == pytest.approx(wilson_ends(right, n))


@given(st.lists(st.tuples(st.floats(0, 1), st.sampled_from("abcd")), min_size=1, max_size=12))
def test_an_interval_holds_its_value_has_width_and_stays_on_the_scale(samples):
    values, names = zip(*samples, strict=True)
    for found in (
        bootstrap_interval(Groups.of(values, names)),
        share_interval(Groups.of(np.round(values), names)),
    ):
        assert 0 <= found.low <= found.value <= found.high <= 1
        assert found.low < found.high


def test_groups_give_students_t_on_the_effective_sample_size():
    # The groups' shares 0.2, 0.5 and 0.8 have variance 0.09, so their mean has 0.03. t is 4.302653 at 2 df.
    found = share_interval(Groups(np.array([[10.0, 2], [10, 5], [10, 8]])))
    n = 0.5 * 0.5 / 0.03
    assert (found.low, found.high, found.std_error) == pytest.approx(
        (*wilson_ends(n / 2, n, 4.302653), 0.03**0.5)
    )


def test_one_group_is_worth_one_sample():
    found = share_interval(Groups.of([1] * 50 + [0] * 50, ["a"] * 100))
    assert (found.low, found.high) == pytest.approx(wilson_ends(0.5, 1))


def test_a_perfect_score_is_only_as_sure_as_its_groups():
    found = share_interval(Groups.of([1] * 480, [str(index % 24) for index in range(480)]))
    assert found.low == pytest.approx(wilson_ends(24, 24)[0])


def test_the_bootstrap_of_a_mean_is_near_students_interval():
    values = np.random.default_rng(0).normal(0.9, 0.02, 2500)
    found = bootstrap_interval(Groups.of(values, np.arange(len(values)).astype(str)))
    assert found.std_error == pytest.approx(stats.sem(values), rel=0.05)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval(), abs=1e-4
    )


@pytest.mark.parametrize("design", DESIGNS)
def test_shares_are_covered(design):
    random = np.random.default_rng(0)
    draws = (draw_skill(random, DESIGNS[design]) for _ in range(TRIALS))
    assert_covers(0.6, [share_interval(Groups.of(random.binomial(1, p), names)) for names, p in draws])


@pytest.mark.parametrize("design", DESIGNS)
def test_means_are_covered(design):
    random = np.random.default_rng(0)
    draws = (draw_skill(random, DESIGNS[design]) for _ in range(TRIALS))
    totals = (Groups.of(random.binomial(10, p) / 10, names) for names, p in draws)
    assert_covers(0.6, [bootstrap_interval(groups) for groups in totals])


@pytest.mark.parametrize("design", ["no groups", "24 actors"])
@pytest.mark.parametrize("metric", ["precision", "f1_score"])
def test_weighted_label_scores_are_covered(metric, design):
    # A wrong answer is the next label, so a label is given 0.6 of its own share and 0.4 of the last one's.
    shares, labels = np.array([0.5, 0.3, 0.2]), np.array(list("abc"))
    precision = 0.6 * shares / (0.6 * shares + 0.4 * np.roll(shares, 1))
    truth = shares @ {"precision": precision, "f1_score": 2 / (1 / precision + 1 / 0.6)}[metric]
    random = np.random.default_rng(0)

    def trial():
        names, p = draw_skill(random, DESIGNS[design])
        gold = random.choice(3, len(p), p=shares)
        marks = mark_labels(labels[gold].tolist(), labels[(gold + random.binomial(1, 1 - p)) % 3].tolist())
        return bootstrap_interval(Groups.of(marks, names), of_marks(weighted, metric))

    assert_covers(truth, [trial() for _ in range(TRIALS // 2)])


@pytest.mark.parametrize(("right", "n"), [(0, 80), (40, 500), (250, 500), (80, 80)])
def test_a_resampled_score_spreads_as_its_interval_does(right, n):
    found = percentile_interval(right / n, resample_score(wilson(right / n, n), seed=0))
    assert (found.low, found.high) == pytest.approx(wilson_ends(right, n), abs=0.008)
