"""Tests, intervals and corrections. `import scipy` is quick: it loads a submodule at its first use."""
