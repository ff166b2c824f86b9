"""Tests, intervals and corrections.

Distributions come from scipy.special, which `import scipy` loads at its first use. scipy.stats, statsmodels and
scikit-learn would each take longer to import than a small run takes, so they serve the tests as the reference.
"""
