"""How the caveat on refused responses begins, for the callers that do not use its kind yet."""

LEFT_OUT = "The change leaves out"
