"""Partitions: a model by a dataset or a questionnaire. Each exists only for what the home holds."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import dagster as dg

from emobench_assets.datasets.study import reviewer_of
from emobench_assets.store.journal_entries import JUDGE, MODEL, READER
from emobench_assets.store.table import TablePartition
from emobench_assets.workspace import Workspace, known_datasets, studies

by_model, by_dataset, _judged, _read, _questionnaires = (
    dg.DynamicPartitionsDefinition(name=name)
    for name in ("model", "dataset", "judged_dataset", "read_dataset", "questionnaire")
)
model_by_dataset = dg.MultiPartitionsDefinition({"model": by_model, "dataset": by_dataset})
model_by_judged_dataset = dg.MultiPartitionsDefinition({"model": by_model, "dataset": _judged})
model_by_read_dataset = dg.MultiPartitionsDefinition({"model": by_model, "dataset": _read})
model_by_questionnaire = dg.MultiPartitionsDefinition({"model": by_model, "questionnaire": _questionnaires})

SAME_MODEL = dg.MultiPartitionMapping(
    {"model": dg.DimensionPartitionMapping("model", dg.IdentityPartitionMapping())}
)
"""For the judge's and the reader's edges: a dataset may have no partition there, and Dagster would wait for one."""
ONE_RUN = dg.BackfillPolicy.single_run()


class PaidAsset(NamedTuple):
    """One that stands for replies in the journal."""

    partitions: dg.PartitionsDefinition
    role: str
    upstream: tuple[str, ...]


PAID = {
    "replies": PaidAsset(model_by_dataset, MODEL, ("models", "annotations")),
    "judge_replies": PaidAsset(model_by_judged_dataset, JUDGE, ("predictions",)),
    "reader_replies": PaidAsset(model_by_read_dataset, READER, ("replies",)),
    "answers": PaidAsset(model_by_questionnaire, MODEL, ("models", "questionnaires", "situations")),
}


def _subject_dimension(partitions: dg.PartitionsDefinition) -> str:
    return "questionnaire" if partitions is model_by_questionnaire else "dataset"


def key_of(partitions: dg.PartitionsDefinition, part: TablePartition) -> str:
    if part.model is None:
        return str(part.subject)
    return dg.MultiPartitionKey({"model": part.model, _subject_dimension(partitions): str(part.subject)})


def parts_of(partitions: dg.PartitionsDefinition, keys: Iterable[str]) -> dict[TablePartition, str]:
    """Each of Dagster's keys, by the model and subject that it names."""
    if not isinstance(partitions, dg.MultiPartitionsDefinition):
        return {TablePartition(subject=key): key for key in keys}
    split = {key: partitions.get_partition_key_from_str(key).keys_by_dimension for key in keys}
    return {
        TablePartition(by["model"], None, by[_subject_dimension(partitions)]): key
        for key, by in split.items()
    }


def keys_in_state(
    instance: dg.DagsterInstance,
    asset: str,
    partitions: dg.PartitionsDefinition,
    keys: Sequence[str],
    state: str,
) -> list[str]:
    """Those of the asset's keys that the UI shows as MATERIALIZED, or as FAILED."""
    states = instance.get_status_by_partition(dg.AssetKey(asset), keys, partitions) or {}
    return [key for key, found in states.items() if found and found.name == state]


def register_partitions(instance: dg.DagsterInstance, workspace: Workspace) -> None:
    """Give each of the home's models and subjects its key, and take away the keys of those that are gone."""
    home, journal, settings = workspace.home, workspace.journal, workspace.settings
    with home.lock("partitions"):
        answered = [place.subject for place in journal.places()]
        datasets, questionnaires = (
            [*study.in_home(), *filter(study.owns, answered)] for study in studies(workspace.catalog)
        )
        judged, read = (
            [
                name
                for name in datasets
                if settings.reviewer(role) and reviewer_of(known_datasets(home)[name]) == role
            ]
            for role in (JUDGE, READER)
        )
        for partitions, keys in (
            (by_model, [*journal.models(), *settings.model_names]),
            (by_dataset, datasets),
            (_judged, judged),
            (_read, read),
            (_questionnaires, questionnaires),
        ):
            name = str(partitions.name)
            present = instance.get_dynamic_partitions(name)
            if new := [key for key in dict.fromkeys(keys) if key not in present]:
                instance.add_dynamic_partitions(name, new)
            for gone in set(present) - set(keys):
                instance.delete_dynamic_partition(name, gone)
