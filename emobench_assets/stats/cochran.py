"""Whether several setups are right equally often on the same samples."""

import numpy as np
from numpy.typing import NDArray


def cochrans_q(right: NDArray[np.bool_]) -> tuple[float, float] | tuple[None, None]:
    """Q and its p, from a row for each sample and a column for each setup. None where no row varies."""
    if (right == right[:, :1]).all():
        return None, None

    from statsmodels.stats import contingency_tables

    found = contingency_tables.cochrans_q(right.astype(int))
    return float(found.statistic), float(found.pvalue)
