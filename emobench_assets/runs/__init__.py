"""From a selection to a plan, from a plan to replies in the journal, and what they cost."""
