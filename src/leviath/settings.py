"""The tables that are written the same way in config.toml and in a blueprint."""

from typing import Annotated, Literal, get_args

from msgspec import Struct, field

from leviath.tomlkeys import ANY_CASE, Alias, Written

Policy = Literal["allow", "ask", "deny"]
ScriptAccess = Literal["allow", "inherit", "deny"]

TOOL_ALIASES = {"bash": "shell", "install_tool": "install_global_tool"}
_SECRET_FIELDS = ("api_key", "headers", "env", "options", "postgres")  # as endings of field names


def canonical_tool(name: str) -> str:
    return TOOL_ALIASES.get(name, name)


def _read_tools(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(canonical_tool, names)))


def _read_permissions(written: dict[str, Policy]) -> dict[str, Policy]:
    """Where a tool and its alias both have a policy, the stricter one holds."""
    policies: dict[str, Policy] = {}
    for name, policy in written.items():
        tool = canonical_tool(name)
        policies[tool] = max(policy, policies.get(tool, policy), key=get_args(Policy).index)
    return policies


Tools = Annotated[tuple[str, ...], Written(tuple[str, ...], _read_tools)]
Permissions = Annotated[dict[str, Policy], Written(dict[str, Annotated[Policy, ANY_CASE]], _read_permissions)]


class Discreet(Struct, frozen=True):
    """A table whose repr leaves out the fields that may hold credentials."""

    def __rich_repr__(self) -> list[tuple[str, object]]:
        return [(name, getattr(self, name)) for name in self.__struct_fields__ if not name.endswith(_SECRET_FIELDS)]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.__rich_repr__())})"


class McpServer(Discreet, frozen=True):
    name: str
    transport: Literal["stdio", "http"] | None = None
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)

    def fault(self) -> str | None:
        """Why this entry cannot be connected to, if it cannot."""
        if not 0 < len(self.name) < 64 or not all(c.isascii() and (c.isalnum() or c in "_-.") for c in self.name):
            return "its name must be 1 to 63 letters, digits, dots, '_' or '-'"
        if self.transport is None and bool(self.command) == bool(self.url):
            return "give it either 'command' or 'url'"
        if self.transport == "stdio" and not self.command:
            return "transport 'stdio' needs 'command'"
        if self.transport == "http" and not self.url:
            return "transport 'http' needs 'url'"
        return None


class Sandbox(Struct, frozen=True):
    kind: Literal["none", "namespace", "container"] = "none"
    image: str | None = None
    engine: str | None = None
    network: bool = True
    mounts: tuple[str, ...] = ()
    keep_warm: Annotated[bool, Alias("persist", old=True)] = False
    on_unavailable: Literal["error", "warn"] = "error"


class ScriptPermissions(Struct, frozen=True):
    """What a script tool may ask of its host."""

    http_get: ScriptAccess = "inherit"
    http_post: ScriptAccess = "inherit"
    shell: ScriptAccess = "inherit"
    read_file: ScriptAccess = "inherit"
    write_file: ScriptAccess = "inherit"
    env_var: ScriptAccess = "inherit"
