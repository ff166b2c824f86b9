"""An open home: its settings, data and journal, as one object to pass around."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

from emobench_assets.llm.base import LLMChat
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.settings import Settings, load_settings
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal


class Workspace:
    """The settings and the catalog are read when first used, and then kept. The journal is always read anew."""

    def __init__(self, home: Home, settings: Settings | None = None, catalog: Catalog | None = None) -> None:
        self.home, self.journal = home, Journal(home)
        self._settings, self._catalog = settings, catalog

    @classmethod
    def open(cls, create: bool = False, path: Path | str | None = None) -> Workspace:
        """The home at `path`, or else the one that EMOBENCH_HOME names."""
        return cls(Home.open(create, path))

    @cached_property
    def settings(self) -> Settings:
        return self._settings or load_settings(self.home)

    @cached_property
    def catalog(self) -> Catalog:
        return self._catalog or Catalog(self.home)

    def with_current_data(self) -> Workspace:
        """With the same settings, and the data as it is on the disk now."""
        return Workspace(self.home, self.settings)

    def platform_of(self, spec: ModelSpec) -> type[LLMChat]:
        return self.settings.platform_of(spec, self.home)
