"""Reads the answer in a model's reply."""

from emobench_assets.llm.base import StopReason
from emobench_assets.llm.status import OK, failure_status
from emobench_assets.samples.datasets import Dataset


def read_prediction(
    dataset: Dataset, reply: str, stop: StopReason, prompt: str = ""
) -> tuple[str, str | None]:
    """The reply's status, and its answer if that is ok. What repeats `prompt` is no answer."""
    predicted = dataset.task.read(reply, stop, prompt)
    return (OK, predicted) if predicted else (failure_status(reply, stop), None)
