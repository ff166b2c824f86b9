"""The job that the command line runs on a cluster. Workers import it by this name."""

import dagster as dg

from emobench_assets.defs.calls import evaluate
from emobench_assets.defs.cluster.executor import cluster_executor
from emobench_assets.defs.resources import resources


def evaluate_job() -> dg.JobDefinition:
    definitions = dg.Definitions(jobs=[evaluate], resources=resources(), executor=cluster_executor)
    return definitions.resolve_job_def(evaluate.name)
