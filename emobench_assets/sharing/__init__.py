"""Bundle after they were bought: renaming a model, removing a variant, packing and merging."""
