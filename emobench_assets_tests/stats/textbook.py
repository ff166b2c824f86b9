"""Formulas as the textbooks write them, to check the libraries' figures against."""

from math import sqrt
from statistics import NormalDist, fmean, variance

from scipy.special import betainc

Z = NormalDist().inv_cdf(0.975)


def wilson_ends(right, n, z=Z):
    half = z * sqrt(right * (n - right) / n + z**2 / 4)
    return tuple((right + z**2 / 2 + side) / (n + z**2) for side in (-half, half))


def two_sided_p(t, df):
    return betainc(df / 2, 0.5, df / (df + t**2))


def t_and_p(first, second, equal_var):
    n, m = len(first), len(second)
    one, other = variance(first), variance(second)
    if equal_var:
        df = n + m - 2
        squared_error = ((n - 1) * one + (m - 1) * other) / df * (1 / n + 1 / m)
    else:
        squared_error = one / n + other / m
        df = squared_error**2 / ((one / n) ** 2 / (n - 1) + (other / m) ** 2 / (m - 1))
    t = (fmean(first) - fmean(second)) / sqrt(squared_error)
    return t, two_sided_p(t, df)


def holm_ps(ps):
    steps = [(p, (len(ps) - place) * p) for place, p in enumerate(sorted(ps))]
    return [min(1, max(scaled for other, scaled in steps if other <= p)) for p in ps]


def benjamini_hochberg_qs(ps):
    steps = [(p, len(ps) * p / rank) for rank, p in enumerate(sorted(ps), 1)]
    return [min(scaled for other, scaled in steps if other >= p) for p in ps]
