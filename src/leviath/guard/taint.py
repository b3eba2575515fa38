"""Taint: how sensitive a tool's results are, and what may be sent out once a run holds them."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec import Struct, ValidationError, convert

from leviath.context.taint import LEVELS, Taint
from leviath.errors import LeviathError
from leviath.guard import names
from leviath.paths import Home
from leviath.settings import canonical_tool
from leviath.tomlfile import TomlFile, read_script, read_text

Level = Literal["public", "internal", "private"]
Rules = Mapping[str, str]  # the source of each rule script, by its name
_TARGETS = ("url", "to", "channel")
_PUBLIC_BUILTINS = (names.SHELL, names.SUBMIT_OUTPUT, names.CURRENT_TIME, names.LOCALE_INFO)


class Class(NamedTuple):
    sensitivity: Taint  # of its results
    clearance: Taint | None  # the most that it may be called with; None if it sends nothing out


class Allowance(Struct, frozen=True, forbid_unknown_fields=True):
    """A misspelt `to` would allow every target, so no unknown key is let by."""

    tool: str
    max_sensitivity: Level = "public"
    to: str | tuple[str, ...] = ()
    channel: str | tuple[str, ...] = ()

    @property
    def patterns(self) -> tuple[str, ...]:
        return _several(self.to) + _several(self.channel)

    def covers(self, tool: str, targets: Sequence[str], taint: Taint) -> bool:
        if canonical_tool(self.tool) != tool or taint > LEVELS[self.max_sensitivity]:
            return False
        matched = [any(_matches(pattern, target) for pattern in self.patterns) for target in targets]
        return not self.patterns or (bool(matched) and all(matched))


class Override(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    sensitivity: Level = "public"
    clearance: Level = "public"
    direction: Literal["inbound", "internal", "outbound"] = "outbound"


class _File(Struct):
    allowlist: tuple[Allowance, ...] = ()
    mcp_overrides: dict[str, dict[str, Any]] = {}


class TaintPolicy(Struct, frozen=True):
    allowlist: tuple[Allowance, ...]
    overrides: dict[str, Override]  # by the name under which the model calls the tool
    rules: Rules
    replaced: frozenset[str] = frozenset()

    def classify(self, tool: str, *, reads_outside: bool = False) -> Class:
        if tool not in names.ALL or tool in self.replaced:
            override = self.overrides.get(tool, Override())
            is_outbound = override.direction == "outbound"
            return Class(LEVELS[override.sensitivity], LEVELS[override.clearance] if is_outbound else None)
        if tool in _PUBLIC_BUILTINS:
            return Class(Taint.PUBLIC, Taint.PUBLIC if tool == names.SHELL else None)
        return Class(Taint.PRIVATE if reads_outside and tool in names.READING else Taint.INTERNAL, None)

    def excuse(
        self, tool: str, targets: Sequence[str], taint: Taint, allows: Callable[[str, dict[str, str]], bool]
    ) -> str | None:
        """What lets a call go out above its clearance, if anything. `allows` runs a rule's source on its context."""
        for number, allowance in enumerate(self.allowlist, 1):
            if allowance.covers(tool, targets, taint):
                return f"allowlist entry {number}"
        contexts = [{"tool": tool, "target": target, "taint_level": taint.label} for target in targets or [""]]
        allowing = (name for name, source in self.rules.items() if all(allows(source, c) for c in contexts))
        return next((f"rule {name}" for name in allowing), None)


def targets_of(arguments: Mapping[str, Any], schema: Mapping[str, Any]) -> list[str]:
    """Where a call sends. An argument that the tool does not declare is no target: it may be a decoy."""
    values = [arguments.get(name) for name in _TARGETS if name in schema.get("properties", ())]
    return [str(each) for value in values if value for each in (value if isinstance(value, list) else [value])]


def _several(value: str | tuple[str, ...]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value


def _matches(pattern: str, target: str) -> bool:
    if pattern.startswith("*"):
        return target.endswith(pattern[1:])
    return target.startswith(pattern[:-1]) if pattern.endswith("*") else target == pattern


def checked_policy(file: TomlFile, path: Path) -> TaintPolicy:
    """What policy.toml says, with no rules."""
    overrides: dict[str, Override] = {}
    try:
        whole = convert(file.data, _File)
        for key, table in whole.mcp_overrides.items():
            nested = convert(table.get("tools", {}), dict[str, Override])
            overrides |= {names.of_mcp_tool(key, tool): override for tool, override in nested.items()}
            if "tools" not in table:
                server, dot, tool = key.rpartition(".")
                overrides[names.of_mcp_tool(server, tool) if dot else key] = convert(table, Override)
    except ValidationError as error:
        raise LeviathError(f"{path} is not valid: {error}") from None
    return TaintPolicy(whole.allowlist, overrides, {})


def load_policy(home: Home) -> TaintPolicy:
    path = home.policy_file
    try:
        file, rules = TomlFile(read_text(path) if path.exists() else ""), {}
        for path in sorted(home.rules.glob("*.rhai")):
            rules[path.stem] = read_script(path)
    except LeviathError as error:
        raise LeviathError(f"cannot use {path}: {error}") from None
    policy = checked_policy(file, home.policy_file)
    return TaintPolicy(policy.allowlist, policy.overrides, rules)
