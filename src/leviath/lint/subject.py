"""What a rule looks at, and what it gives back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from leviath.blueprint.load import Loaded
from leviath.blueprint.locate import tools_of
from leviath.blueprint.model import Region, Stage
from leviath.blueprint.models import ModelRef
from leviath.config.model import Config
from leviath.guard import names
from leviath.guard.read_paths import ReadPaths
from leviath.paths import Home, user_home
from leviath.providers.catalog import Catalog
from leviath.providers.choose import Lineup, line_up
from leviath.providers.contract import Model
from leviath.providers.model_cache import ModelCache
from leviath.tomlfile import KeyPath
from leviath.tomlread import Suggestions

if TYPE_CHECKING:
    from leviath.scripts.annotations import ScriptTool, Skipped

# Each hit is a key, the rest of a sentence whose subject is that key, and a fix.
Hits = Iterator[tuple[KeyPath, str, str | None]]


class Subject:
    """A blueprint on one machine. The catalog holds the config; None means that the config did not load."""

    def __init__(
        self, loaded: Loaded, home: Home, catalog: Catalog | None, environ: Mapping[str, str], workdir: str = "."
    ) -> None:
        self.loaded, self.blueprint, self.home = loaded, loaded.blueprint, home
        self.has_config = catalog is not None
        self.catalog = catalog or Catalog(Config(), ModelCache())
        self.config = self.catalog.config
        self.read_paths = ReadPaths(self.blueprint, self.config, workdir, user_home(environ))
        self.suggest = Suggestions()

    def stages(self) -> Iterator[tuple[KeyPath, Stage]]:
        return ((("stages", name), stage) for name, stage in self.blueprint.stages.items())

    def regions(self) -> Iterator[tuple[KeyPath, Region]]:
        return (((*at, name), region) for at, layout in self.blueprint.layouts() for name, region in layout.items())

    @cached_property
    def script_tools(self) -> tuple[dict[str, ScriptTool], list[Skipped]]:
        """The blueprint's and the global script tools by name, and the files that cannot be used."""
        directories = [path for path in (tools_of(self.loaded.directory), self.home.tools) if path.is_dir()]
        if not directories:
            return {}, []
        from leviath.tools.discovery import discover

        tools, skipped = discover(directories, names.RESERVED)
        return {tool.name: tool for tool in tools}, skipped

    def exists(self, tool: str) -> bool:
        """An MCP tool is taken on trust, as only its server knows."""
        return tool in names.ALL or "__" in tool or tool in self.script_tools[0]

    def grants(self, stage: Stage, tool: str) -> bool:
        """Whether a stage has a tool by name, or through a group, a connector or the global directory."""
        if tool in stage.available_tools:
            return True
        if not self.exists(tool):
            return False
        script = self.script_tools[0].get(tool)
        return (
            any(names.in_group(tool, group) for group in names.GROUPS if group in stage.available_tools)
            or ("__" in tool and bool(stage.available_connectors))
            or (stage.available_global_tools and script is not None and script.path.parent == self.home.tools)
        )

    @cached_property
    def lineups(self) -> dict[str, Lineup]:
        return {name: line_up(self.blueprint, stage, self.catalog) for name, stage in self.blueprint.stages.items()}

    def pinned(self, ref: ModelRef) -> Model | None:
        """What is known of a model, if the entry says which provider serves it."""
        provider, name = self.catalog.pin(ref)
        return self.catalog.model(provider, name) if provider else None

    def pinned_models(self, stage: Stage) -> list[Model]:
        return list(dict.fromkeys(filter(None, map(self.pinned, stage.model.models))))
