import pytest
from hypothesis import given
from hypothesis import strategies as st

from emobench_assets.stats.significance import false_discovery, holm
from emobench_assets_tests.stats.textbook import benjamini_hochberg_qs, holm_ps

ps = st.lists(st.floats(0, 1), min_size=1, max_size=12)


def test_a_worked_example():
    values = [0.04, 0.01, 0.03, 0.005]
    assert holm(values) == pytest.approx([0.06, 0.03, 0.06, 0.02])
    assert false_discovery(values) == pytest.approx([0.04, 0.02, 0.04, 0.02])


@given(ps)
def test_both_follow_their_definitions_and_false_discovery_is_gentler(values):
    assert holm(values) == pytest.approx(holm_ps(values))
    assert false_discovery(values) == pytest.approx(benjamini_hochberg_qs(values))
    assert all(q <= p + 1e-12 for q, p in zip(false_discovery(values), holm(values), strict=True))


def test_a_test_that_was_not_made_is_not_counted():
    assert holm([None, 0.01, None, 0.04]) == [None, 0.02, None, 0.04]
    assert false_discovery([0.04, None, 0.03]) == [0.04, None, 0.04]
    assert holm([]) == false_discovery([]) == []
    assert holm([None]) == false_discovery([None]) == [None]
