"""What a yolo profile would make of one call. Nothing is run."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from leviath.blueprint.load import parse
from leviath.blueprint.model import Blueprint
from leviath.config.model import Config
from leviath.guard import names
from leviath.guard.decide import Guard
from leviath.guard.policy import Ruling, configured, strictest
from leviath.guard.shell import read_line
from leviath.guard.yolo import load_profile
from leviath.paths import Home
from leviath.settings import Policy, canonical_tool

Kind = Literal["builtin", "subagent", "script", "mcp"]
GROUPS: dict[Kind, str] = {"builtin": "@builtin", "subagent": "@subagent", "script": "@scripts", "mcp": "@mcp"}


class Trial(Struct, frozen=True):
    profile: str
    tool: str
    command: str | None = None
    arguments: dict[str, Any] = {}
    workdir: str = "."
    configured: Policy | None = None  # in place of the config's
    kind: Kind | None = None  # the tool's group, where its name does not tell
    allowed: bool = False  # as if --allow named the tool


class Judgement(Struct, frozen=True):
    profile: str
    tool: str
    configured: Policy
    policy: Policy
    reason: str
    passes_as_safe: bool


def blank_blueprint(name: str) -> Blueprint:
    return parse(f"[agent]\nname = {json.dumps(name)}\n[stages.only]").blueprint


def judge(it: Trial, home: Home, config: Config, environ: Mapping[str, str]) -> Judgement:
    blueprint, tool, profile = blank_blueprint("?"), canonical_tool(it.tool), load_profile(home.yolo_file, it.profile)
    guard, policy = Guard(blueprint, config, home, environ, workdir=it.workdir), it.configured
    text = it.arguments.get("command") if it.command is None else it.command
    before = Ruling(policy, f"--configured is {policy}") if policy else configured(blueprint, config, None, tool)
    lifted = Ruling("allow", "--allow names it") if it.allowed and before.policy == "ask" else before
    ruling, is_safe = profile.judge_tool(tool, lifted, named=it.allowed, group=it.kind and GROUPS[it.kind]), False
    if tool == names.SHELL and isinstance(text, str) and ruling.policy != "deny":
        line = read_line(text, guard.workspace.root, guard.workspace.user_home)
        rulings = [profile.judge_line(ruling, line, guard.workspace, named=it.allowed)]
        if line.may_write:
            writing = configured(blueprint, config, None, names.WRITE_FILE)
            rulings.append(profile.judge_tool(names.WRITE_FILE, writing, named=False))
        if denial := guard.out_of_bounds(text, line):
            rulings.append(Ruling("deny", denial.text.removeprefix("[denied] ")))
        ruling, is_safe = strictest(*rulings), not guard.safe.objections(line, guard.workspace, frozenset())
    is_safe = ruling.policy == "ask" and (is_safe or tool in guard.safe.tools)
    return Judgement(it.profile, tool, before.policy, ruling.policy, ruling.rule, is_safe)
