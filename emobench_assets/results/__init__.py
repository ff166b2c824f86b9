"""The tables: making them, reading them as typed records, and comparing them. Nothing here calls a paid model."""
