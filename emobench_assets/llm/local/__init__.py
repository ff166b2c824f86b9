"""The `local` platform: a transformers model in this process."""
