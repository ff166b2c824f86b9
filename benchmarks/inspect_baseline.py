"""Inspect AI on the same samples, server and number of workers. It runs in the peers' own environment.

Usage: python inspect_baseline.py DATA_FOLDER URL WORKERS LOG_FOLDER

With WORKERS empty, it uses its default.
"""

import json
import sys
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match
from inspect_ai.solver import generate


def main(folder: str, url: str, workers: str, logs: str) -> None:
    samples = [
        Sample(input=human["value"].removeprefix("<video>\n"), target=gold["value"])
        for path in sorted(Path(folder).glob("benchmark_json/*.json"))
        for human, gold in (record["conversations"] for record in json.loads(path.read_text()))
    ]
    (log,) = eval(
        Task(dataset=samples, solver=generate(), scorer=match()),
        model="openai-api/loopback/model",
        model_base_url=url,
        model_args={"api_key": "none"},
        max_connections=int(workers) if workers else None,
        temperature=0,
        display="none",
        log_dir=logs,
    )
    if log.status != "success":
        sys.exit(f"Inspect AI ended in {log.status}: {log.error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
