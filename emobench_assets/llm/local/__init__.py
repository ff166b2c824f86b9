"""The `local` platform: a transformers model in this process."""

TRUE_TIMES = "true_times"
"""A key of `sent`, for models whose earlier replies were to a clip with fixed or rounded times."""
