"""The tools that are not built in: finding them for a run, finding them again, and calling them."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import structs

from leviath.blueprint.locate import tools_of
from leviath.blueprint.model import Blueprint
from leviath.blueprint.seeds import ToolSeed
from leviath.config.model import Config
from leviath.context.messages import NO_EFFECT, ToolSpec
from leviath.errors import LeviathError
from leviath.guard import names
from leviath.guard.decide import Guard
from leviath.paths import Home
from leviath.runs import events as e
from leviath.scripts.script import on_thread
from leviath.settings import McpServer, canonical_tool
from leviath.tools.arguments import validator
from leviath.tools.found import FileTool, Found, FoundTool, FunctionTool, ServerTool
from leviath.tools.mcp import consent
from leviath.tools.mcp.launch import anchored
from leviath.tools.mcp.servers import McpServers
from leviath.tools.outcome import Outcome
from leviath.tools.python.calling import Function, call_file
from leviath.tools.scene import Scene

if TYPE_CHECKING:
    from leviath.runs.live import Run
    from leviath.runs.state import Batch

MAX_RESULT_FILES = 100


class Toolbox:
    """What a runtime has beyond its built-in tools: the host program's functions, and connections to MCP servers."""

    def __init__(self, home: Home, environ: Mapping[str, str], functions: Sequence[Callable[..., Any]]) -> None:
        self._home, self.servers = home, McpServers(home, environ)
        self.functions: dict[str, Function] = {}
        for function in map(Function, functions):
            if (name := function.spec.name) in self.functions or canonical_tool(name) in names.RESERVED:
                raise LeviathError(f"another tool is already named '{name}': rename the function")
            self.functions[name] = function

    async def find(
        self, blueprint: Blueprint, directory: Path, launch: e.Launch, config: Config, guard: Guard
    ) -> Found:
        """A blueprint that grants only built-in tools costs no look at the disk."""
        if not looks_for_tools(blueprint):
            return Found()
        functions = Found(tuple(FunctionTool(function.spec) for function in self.functions.values()))
        configured, brought = {s.name for s in config.mcp_servers}, list(_own_servers(blueprint, directory))
        if not configured and not brought:
            return await self.scan(functions, blueprint, directory, launch)
        wanted = _wanted(blueprint) - names.ALL
        wanted -= {tool.spec.name for tool in (await self.scan(functions, blueprint, directory, launch)).tools}
        own = [server for server in brought if server.name not in configured]
        servers = [server for server in (*config.mcp_servers, *own) if _is_wanted(server, wanted, blueprint)]
        unapproved = (s for s in servers if s in own and not consent.is_approved(self._home, s))
        waiting = [server for server in unapproved if not guard.starts_unasked(consent.as_line(server))]
        warnings = (f"config.toml's MCP server '{s.name}' replaces the blueprint's" for s in brought if s not in own)
        found = Found(functions.tools, tuple(server.name for server in waiting), tuple(warnings))
        found = await self.connect(found, [(s, s in own) for s in servers if s not in waiting], config)
        return await self.scan(found, blueprint, directory, launch)

    async def connect(self, found: Found, servers: list[tuple[McpServer, bool]], config: Config) -> Found:
        """`found`, with the tools of these servers. Each comes with whether it is the blueprint's own."""
        tools, warnings = {tool.spec.name: tool for tool in found.tools}, list(found.warnings)
        asked = (self.servers.tools(server, config, warnings.append) for server, _ in servers)
        listings = await asyncio.gather(*asked, return_exceptions=True)
        for (server, is_own), listing in zip(servers, listings, strict=True):
            if isinstance(listing, BaseException):
                warnings.append(f"the tools of MCP server '{server.name}' are left out: {listing}")
                continue
            for listed in listing:
                tool = ServerTool(listed.spec, server.name, is_own, listed.remote_name, listed.read_only)
                if tools.setdefault(tool.spec.name, tool) is not tool:
                    warnings.append(f"a tool of MCP server '{server.name}' is left out: {tool.spec.name} is taken")
        return Found(tuple(tools.values()), found.unapproved, tuple(warnings))

    async def scan(self, found: Found, blueprint: Blueprint, directory: Path, launch: e.Launch) -> Found:
        """`found`, with the tools that are now in files in place of those that were."""
        own, shared, worked_on = tools_of(directory), self._home.tools, Path(launch.workdir, "tools")
        places = [own, shared] if blueprint.agent.tool_rescan == "at_spawn" else [own, worked_on, shared]
        others = [tool for tool in found.tools if not isinstance(tool, FileTool)]
        taken = names.RESERVED.union(tool.spec.name for tool in others)

        def read(_: object) -> Found:
            from leviath.tools.discovery import discover

            # The Python files in a workdir's tools/ are its project's, or a model's.
            scripts, skipped = discover(places, taken, rhai_only=None if worked_on in (own, shared) else worked_on)
            files = [
                FileTool(ToolSpec(s.name, s.description, s.schema), str(s.path), s.source, s.path.parent == shared)
                for s in scripts
            ]
            tools = _used(Found((*files, *others)), blueprint)
            warnings = [*found.warnings, *(f"{path} is skipped: {why}" for path, why in map(structs.astuple, skipped))]
            return Found(tools, found.unapproved, tuple(dict.fromkeys([*warnings, *_doubts(tools)])))

        return await on_thread(read)

    def hold_servers(self, run: Run) -> None:
        """They stay connected until the run ends, however long it thinks or waits between calls."""
        plan = run.state.plan
        if used := {(tool.server, tool.is_own) for tool in plan.sources.found.tools if isinstance(tool, ServerTool)}:
            own = [server for server in _own_servers(plan.blueprint, plan.directory) if (server.name, True) in used]
            for server in (*own, *(server for server in run.config.mcp_servers if (server.name, False) in used)):
                self.servers.hold(server, run.config, run.state.id)

    async def call(self, tool: FoundTool, arguments: dict[str, Any], scene: Scene) -> Outcome:
        match tool:
            case FileTool(is_python=True):
                return await call_file(tool, arguments, scene)
            case FileTool():
                from leviath.tools.script_host import call_script

                return await call_script(tool, arguments, scene)
            case ServerTool():
                return await self._call_server(tool, arguments, scene)
        if tool.spec.name not in self.functions:
            raise LeviathError("it is a function of the program that started this run, which no longer hosts the run")
        return await self.functions[tool.spec.name].call(arguments)

    async def _call_server(self, tool: ServerTool, arguments: dict[str, Any], scene: Scene) -> Outcome:
        config = scene.guard.config
        servers = _own_servers(scene.guard.blueprint, scene.directory) if tool.is_own else config.mcp_servers
        server = _named(tool.server, servers)
        text, files = await self.servers.call(server, config, tool.remote_name, arguments)
        if len(files) > MAX_RESULT_FILES:
            text += f"\n[Only the first {MAX_RESULT_FILES} of this result's {len(files)} files were kept.]"
        parts = []
        for file in files[:MAX_RESULT_FILES]:
            try:
                parts += [await scene.shelf.keep(file)] if scene.shelf else []
            except LeviathError as error:  # the call has had its effect, so it must not look as if it failed
                text += f"\n[A file in this result was left out: {error}]"
        return Outcome(text, parts=tuple(parts))


def looks_for_tools(blueprint: Blueprint) -> bool:
    stages = blueprint.stages.values()
    return bool(_wanted(blueprint)) or any(s.available_connectors or s.available_global_tools for s in stages)


def _own_servers(blueprint: Blueprint, directory: Path) -> Iterable[McpServer]:
    return (anchored(server, directory) for server in blueprint.mcp_servers)


def _named(name: str, servers: Iterable[McpServer]) -> McpServer:
    for server in servers:
        if server.name == name:
            return server
    raise LeviathError(f"the MCP server '{name}' is no longer in config.toml")


def _seeded(blueprint: Blueprint) -> Iterator[str]:
    seeds = (region.seed for region in blueprint.context.regions.values())
    return (call.name for seed in seeds if isinstance(seed, ToolSeed) for call in seed.calls)


def _wanted(blueprint: Blueprint) -> set[str]:
    """The names and groups that the blueprint uses, and that built-in tools do not cover."""
    return set(_seeded(blueprint)).union(*map(names.granted, blueprint.stages.values())) - names.RESERVED


def _is_wanted(server: McpServer, wanted: set[str], blueprint: Blueprint) -> bool:
    """A name that no file has claimed and that has no server in it could be any server's tool."""
    prefix = names.of_mcp_tool(server.name, "")
    return any(name.startswith(prefix) or "__" not in name for name in wanted - {"@scripts"}) or any(
        server.name in stage.available_connectors for stage in blueprint.stages.values()
    )


def _used(found: Found, blueprint: Blueprint) -> tuple[FoundTool, ...]:
    """Without the files that nothing grants. The other tools stay, as no later scan would bring them back."""
    used = set(_seeded(blueprint)).union(*map(found.granted, blueprint.stages.values()))
    return tuple(tool for tool in found.tools if tool.spec.name in used or not isinstance(tool, FileTool))


def _doubts(tools: Iterable[FoundTool]) -> Iterator[str]:
    for tool in tools:
        if validator(tool.spec.schema) is None:
            yield f"the schema of {tool.spec.name} cannot be compiled, so its arguments are not checked"


# Changes during a run


async def rescan(run: Run, batch: Batch) -> None:
    """Look at the tool directories again, if the blueprint's `tool_rescan` asks for it at this point of a batch."""
    state = run.state
    plan = state.plan
    if plan.blueprint.agent.tool_rescan == "before_dispatch":
        # In between, a call could run something other than what a person approved.
        is_due = not (batch.finished or batch.answers) or len(batch.finished) == len(batch.message.calls)
    else:
        is_due = len(batch.finished) == len(batch.message.calls) and any(map(_wrote_a_tool, batch.finished.values()))
    if is_due:
        _replan(run, await run.engine.toolbox.scan(plan.sources.found, plan.blueprint, plan.directory, state.launch))


def _wrote_a_tool(call: e.ToolFinished) -> bool:
    if call.tool in names.INSTALLING:
        return not call.text.startswith(NO_EFFECT)
    return call.tool in names.MODIFYING and any(path.endswith(".rhai") for path in call.modified)


async def settle_server(run: Run) -> None:
    """Ask a person about the first of the blueprint's servers that nobody has approved, or act on their answer."""
    state, engine = run.state, run.engine
    found = state.plan.sources.found
    server = _named(found.unapproved[0], _own_servers(state.plan.blueprint, state.plan.directory))
    answer, found = state.server_answers.get(server.name), structs.replace(found, unapproved=found.unapproved[1:])
    if answer and answer.approved:
        consent.approve(engine.home, server)
    if consent.is_approved(engine.home, server):
        found = await engine.toolbox.connect(found, [(server, True)], run.config)
    elif answer is None:
        prompt = (
            f"Let the agent {state.plan.blueprint.agent.name} use its own MCP server '{server.name}', "
            f"now and in later runs? It is outside any sandbox.\n{consent.describe(server)}"
        )
        run.emit(e.Asked(run.question("server", kind="confirm", prompt=prompt), server=server.name))
        return
    else:
        why = "nobody approved it" if answer.approved is None else "it was refused"
        warning = f"the blueprint's MCP server '{server.name}' was not started, as {why}"
        found = structs.replace(found, warnings=(*found.warnings, warning))
    _replan(run, found)


def _replan(run: Run, found: Found) -> None:
    sources = run.state.plan.sources
    if found != sources.found and not run.state.finish:
        plan = run.engine.plan_of(structs.replace(sources, found=found))
        run.emit(e.Replanned(plan.sha256))
        run.guard = run.guard.replacing(found.replaced)
        run.engine.toolbox.hold_servers(run)
        for warning in found.warnings[len(sources.found.warnings) :]:
            run.emit(e.Warned(warning))
