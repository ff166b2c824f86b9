"""Resources: the home, what to ask, the models, and BERTScore."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from emobench_assets.datasets.metrics import TextScorer
from emobench_assets.defs.instance import claim_run
from emobench_assets.results.refresh import bert_scorer
from emobench_assets.store.home import Home
from emobench_assets.study.selection import Selection
from emobench_assets.workspace import Workspace


@dg.resource(description="The folder that EMOBENCH_HOME names where the step runs.")
def home(context: dg.InitResourceContext) -> Home:
    opened = Home.open(create=True)
    if context.run and context.instance:
        claim_run(context.instance, context.run, opened)
    return opened


@dg.resource(
    {
        "device": dg.Field(
            dg.Noneable(dg.StringSource), None, False, "Default: `bertscore.device` in emobench.yaml."
        )
    },
    required_resource_keys={"home"},
    description="BERTScore's model, loaded at most once a run, on a GPU where there is one.",
)
def bertscore(context: dg.InitResourceContext) -> Iterator[TextScorer]:
    with bert_scorer(Workspace(context.resources.home), context.resource_config["device"]) as scorer:
        yield scorer


class SelectionResource(dg.ConfigurableResource[Any], Selection):
    """What to ask. Where a run has partitions, they name the models and subjects."""

    def selection(self) -> Selection:
        """Only what differs from a default counts as given."""
        values = {name: getattr(self, name) for name in Selection.model_fields}
        return Selection(**{k: v for k, v in values.items() if v != Selection.model_fields[k].default})


class Models(dg.ConfigurableResource[Any]):
    def overrides(self) -> dict[str, Any]:
        """The settings that take the place of those in each model's entry."""
        return self.model_dump(exclude_none=True)


class ApiModels(Models):
    """Models behind an API: openai, anthropic, gemini, deepinfra, togetherai, openkey, and your own."""

    max_workers: int | None = Field(
        None,
        description="The most requests in flight. Default: the entry's; else as many as the service takes.",
    )


class LocalModels(Models):
    """Models that transformers runs on this machine, one at a time."""

    device: str | None = Field(None, description="Default: the entry's; else CUDA, else MPS, else CPU.")
    precision: str | None = Field(
        None, description="Default: the entry's; else bfloat16 where the hardware has it."
    )
    batch_size: int | None = Field(None, description="Default: the entry's; else chosen for the device.")


def resources() -> dict[str, Any]:
    return {
        "home": home,
        "selection": SelectionResource.configure_at_launch(),
        "api": ApiModels.configure_at_launch(),
        "local": LocalModels.configure_at_launch(),
        "bertscore": bertscore,
    }
