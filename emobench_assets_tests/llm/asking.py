"""Asking a platform through the runner, as a run does."""

import os
from unittest.mock import patch

import pytest

from emobench_assets.llm.base import Message, Reply, Request
from emobench_assets.llm.registry import KEY_VARIABLES, platform_class, resolve_modalities
from emobench_assets.llm.runner import ask
from emobench_assets.llm.spec import ModelSpec

KEY = "sk-known-0123456789abcdef"
every_client = pytest.mark.parametrize("platform", ["openai", "deepinfra", "anthropic", "gemini"])


def questions(count, clip=None):
    return [Request(str(n), (Message("user", f"question {n}"),), clip) for n in range(count)]


class Run:
    """Keeps the outcomes, also those of a run that stops."""

    def __init__(self, platform, server=None, **settings):
        own = isinstance(platform, type)
        self.cls = platform if own else platform_class(platform)
        address = {"base_url": server.base_url(platform)} if server else {}
        spec = ModelSpec(
            **{"name": "model-1", "platform": "mine" if own else platform, **address, **settings}
        )
        self.spec = spec.model_copy(update={"modalities": resolve_modalities(self.cls, spec)})
        self.outcomes, self.attempts = {}, []

    def ask(self, requests, budget=None):
        variables = KEY_VARIABLES.get(self.spec.platform, ()) if self.spec.platform != "openkey" else ()
        with patch.dict(os.environ, {name: KEY for name in variables[:1] if name not in os.environ}):
            ask(self.cls, self.spec, requests, self._keep, budget, lambda _, a: self.attempts.append(a))
        return self

    def one(self, clip=None):
        return self.ask(questions(1, clip)).outcomes["0"]

    @property
    def replies(self):
        return {key: outcome for key, outcome in self.outcomes.items() if isinstance(outcome, Reply)}

    def _keep(self, request, outcome):
        assert request.key not in self.outcomes
        self.outcomes[request.key] = outcome
