"""Partitions: a model by a dataset or a questionnaire."""

from __future__ import annotations

from collections.abc import Iterable

import dagster as dg

from emobench_assets.emobench_m.datasets import DATASETS
from emobench_assets.evaluation.data import Data
from emobench_assets.settings import load_settings
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal
from emobench_assets.store.warehouse import Partition

MODELS = "model"
QUESTIONNAIRES = "questionnaire"

by_dataset = dg.StaticPartitionsDefinition(list(DATASETS))
_models = dg.DynamicPartitionsDefinition(name=MODELS)
model_by_dataset = dg.MultiPartitionsDefinition({"model": _models, "dataset": by_dataset})
# Dynamic, because a user's file may bring questionnaires beyond the paper's nine.
model_by_questionnaire = dg.MultiPartitionsDefinition(
    {"model": _models, "questionnaire": dg.DynamicPartitionsDefinition(name=QUESTIONNAIRES)}
)
ONE_RUN = dg.BackfillPolicy.single_run()


def partition_key(model: str, subject: str) -> dg.MultiPartitionKey:
    return dg.MultiPartitionKey(
        {"model": model, "dataset" if subject in DATASETS else "questionnaire": subject}
    )


def partitions_of(keys: Iterable[str]) -> list[Partition]:
    """Dagster's keys, `subject|model` or `model|subject` by the dimensions' alphabet, as the warehouse's."""
    found: list[Partition] = []
    for key in keys:
        if isinstance(key, dg.MultiPartitionKey):
            parts = key.keys_by_dimension
            found.append((parts["model"], parts.get("dataset") or parts["questionnaire"]))
        else:
            found.append((key,))
    return found


def register_partitions(instance: dg.DagsterInstance, home: Home) -> None:
    """Give each of the home's models and questionnaires its key, and take away those of removed models."""
    with home.lock("partitions"):
        models = list(dict.fromkeys([*Journal(home).models(), *load_settings(home).model_names]))
        for name, keys in ((MODELS, models), (QUESTIONNAIRES, Data(home).questionnaire_names())):
            present = instance.get_dynamic_partitions(name)
            if new := [key for key in keys if key not in present]:
                instance.add_dynamic_partitions(name, new)
            for gone in set(present) - set(keys):
                instance.delete_dynamic_partition(name, gone)
