"""Several machines: the steps that call models go to Celery workers. See docs/reference/cluster.md."""

QUEUE_TAG = "dagster-celery/queue"
"""On an op whose steps go to workers: "api" or "gpu"."""
