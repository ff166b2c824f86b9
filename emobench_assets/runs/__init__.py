"""From a selection to a plan, and asking it."""
