"""The Dagster layer: the assets, and the walk along their edges that finds what is stale."""

import warnings

# Dagster warns at each use that these are beta; its version is held to a tested range.
warnings.filterwarnings("ignore", ".*`(backfill_policy|data_version|MultiPartitionMapping)`.* in beta")
