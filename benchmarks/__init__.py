"""Speed, as ratios against baselines in the same run. docs/reference/performance.md has the figures."""
