"""The Dagster layer: the assets, and the walk along their edges that finds what is stale."""

import warnings

# Dagster warns at each import that backfill policies and partition mappings are beta; its version is pinned.
warnings.filterwarnings("ignore", "(Parameter `backfill_policy`|Class `MultiPartitionMapping`).* in beta")
