"""Partitions: a model by a dataset or a questionnaire. Each exists only for what the home holds."""

from collections.abc import Iterable

import dagster as dg

from emobench_assets.runs.studies import known_datasets, studies
from emobench_assets.samples.study import reviewer_of
from emobench_assets.settings import Settings
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal
from emobench_assets.store.journal_entries import JUDGE, READER
from emobench_assets.store.table import Part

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


def subject_dimension(partitions: dg.PartitionsDefinition) -> tuple[str, str]:
    """The name of the dimension that is not the model, and that of its list of keys."""
    dimensions = getattr(partitions, "partitions_defs", None)
    if dimensions is None:
        return "dataset", "dataset"
    return next((own.name, own.partitions_def.name) for own in dimensions if own.name != "model")


def key_of(partitions: dg.PartitionsDefinition, part: Part) -> str:
    if part.model is None:
        return str(part.subject)
    return dg.MultiPartitionKey({"model": part.model, subject_dimension(partitions)[0]: str(part.subject)})


def parts_of(partitions: dg.PartitionsDefinition, keys: Iterable[str]) -> dict[Part, str]:
    """Each of Dagster's keys, by the model and subject that it names."""
    if not isinstance(partitions, dg.MultiPartitionsDefinition):
        return {Part(subject=key): key for key in keys}
    split = {key: partitions.get_partition_key_from_str(key).keys_by_dimension for key in keys}
    return {
        Part(own["model"], None, own[subject_dimension(partitions)[0]]): key for key, own in split.items()
    }


def register_partitions(instance: dg.DagsterInstance, home: Home, settings: Settings) -> None:
    """Give each of the home's models and subjects its key, and take away the keys of those that are gone."""
    with home.lock("partitions"):
        journal = Journal(home)
        answered = [place.subject for place in journal.places()]
        datasets, questionnaires = (
            [*own.in_home(), *filter(own.owns, answered)] for own in studies(Catalog(home))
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
