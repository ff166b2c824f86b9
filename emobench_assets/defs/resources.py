"""Resources: the home, the two kinds of platform, BERTScore, and the warehouse's IO manager."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import dagster as dg
from pydantic import Field

from emobench_assets.defs.instance import PROCESS_TAG, this_process
from emobench_assets.defs.partitions import partitions_of
from emobench_assets.evaluation.asking import Cap, Outcome, run_task
from emobench_assets.evaluation.bert_scores import RememberedBertScore
from emobench_assets.evaluation.freshness import Inputs
from emobench_assets.evaluation.planning import Task
from emobench_assets.evaluation.selection import Selection
from emobench_assets.settings import load_settings
from emobench_assets.store.home import Home
from emobench_assets.store.schema import TABLES
from emobench_assets.store.warehouse import Rows, Warehouse


class HomeResource(dg.ConfigurableResource[Any]):
    """The folder that EMOBENCH_HOME names where the step runs; machines may mount it at different paths."""

    def setup_for_execution(self, context: dg.InitResourceContext) -> None:
        run, instance = context.run, context.instance
        if not (run and instance) or run.tags.get(PROCESS_TAG) == this_process():
            return
        # A run that is re-executed starts with its parent's tag. On a cluster, a tag is the coordinator's, and
        # this may be a worker, whose death does not end the run.
        if PROCESS_TAG not in run.tags or load_settings(self.open()).cluster is None:
            instance.add_run_tags(run.run_id, {PROCESS_TAG: this_process()})

    def open(self) -> Home:
        return Home.open(create=True)

    def inputs(self) -> Inputs:
        return Inputs(self.open())

    def warehouse(self) -> Warehouse:
        return Warehouse(self.open())


class SelectionResource(dg.ConfigurableResource[Any], Selection):
    """What to ask. Where a run has partitions, they name the models and subjects."""


class _Platforms(dg.ConfigurableResource[Any]):
    show_bar: bool = Field(False, description="Draw a progress bar if there is a terminal.")

    def overrides(self) -> dict[str, Any]:
        """The settings that take the place of those in each model's entry."""
        return self.model_dump(exclude_none=True, exclude={"show_bar"})

    def ask(self, home: Home, task: Task, run: str, cap: Cap | None) -> Outcome:
        return run_task(home, task, run, cap, self.show_bar)


class ApiPlatforms(_Platforms):
    """Models behind an API: openai, anthropic, gemini, deepinfra, togetherai, openkey, and your own."""

    max_workers: int | None = Field(None, description="Requests in flight. Default: the model's entry.")


class LocalPlatform(_Platforms):
    """Models that transformers runs on this machine, one at a time."""

    device: str | None = Field(None, description="Default: the entry's; else CUDA, else MPS, else CPU.")
    precision: str | None = Field(
        None, description="Default: the entry's; else bfloat16 where the hardware has it."
    )
    batch_size: int | None = Field(None, description="Default: the entry's; else chosen for the device.")


class BertScoreResource(dg.ConfigurableResource[Any]):
    """BERTScore's model, loaded at most once a step, on a GPU where there is one."""

    device: str | None = Field(None, description="Default: `bertscore.device` in emobench.yaml.")

    @contextmanager
    def scorer(self, inputs: Inputs) -> Iterator[RememberedBertScore]:
        settings = inputs.settings.bertscore.model_copy(update=self.model_dump(exclude_none=True))
        with closing(RememberedBertScore(inputs.home, settings)) as scorer:
            yield scorer


class WarehouseIOManager(dg.ConfigurableIOManager):
    """Each asset is the table of its name; a write replaces whole partitions in one transaction."""

    def handle_output(self, context: dg.OutputContext, obj: Rows) -> None:
        Warehouse(Home.open()).write(TABLES[context.asset_key.path[-1]], obj)

    def load_input(self, context: dg.InputContext) -> Rows:
        partitions = partitions_of(context.asset_partition_keys) if context.has_asset_partitions else None
        return Warehouse(Home.open()).read(TABLES[context.asset_key.path[-1]], partitions)


def resources() -> dict[str, Any]:
    return {
        "home": HomeResource(),
        "selection": SelectionResource.configure_at_launch(),
        "api": ApiPlatforms.configure_at_launch(),
        "local": LocalPlatform.configure_at_launch(),
        "bertscore": BertScoreResource.configure_at_launch(),
        "warehouse": WarehouseIOManager(),
    }
