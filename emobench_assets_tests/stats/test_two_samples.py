import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emobench_assets.stats.significance import Samples, paper_test
from emobench_assets_tests.stats.textbook import t_and_p

values = st.lists(st.integers(10, 50), min_size=2, max_size=30).filter(lambda drawn: len(set(drawn)) > 1)


@given(values, values)
def test_the_papers_test_is_students_or_welchs(first, second):
    summaries = [Samples(*np.array([[np.mean(v)], [np.std(v, ddof=1)], [len(v)]])) for v in (first, second)]
    test = {name: figure.item() for name, figure in paper_test(*summaries, alpha=0.2).items()}
    assert 0 <= test["f_p"] <= 1
    assert (test["t"], test["p"]) == pytest.approx(
        t_and_p(first, second, test["f_p"] > 0.2), rel=1e-5, abs=1e-9
    )
