"""The tables: what each is made from, and making those that are stale. Nothing here calls a paid model."""
