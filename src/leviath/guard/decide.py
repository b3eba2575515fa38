"""The one place that decides whether a tool call runs, is refused or waits for a person."""

import copy
import os
import shutil
from collections.abc import Callable, Container, Iterator, Mapping, Set
from contextlib import suppress
from typing import Any

from msgspec import Struct, structs

from leviath.blueprint.model import Blueprint, Stage
from leviath.blueprint.seeds import IN_BLUEPRINT, FilesSeed, GlobSeed, ToolSeed
from leviath.config.model import Config
from leviath.context.taint import Taint
from leviath.guard import names, preview
from leviath.guard.policy import Ruling, configured, script_access, strictest
from leviath.guard.read_paths import ReadPaths
from leviath.guard.safe import Objection, SafeList
from leviath.guard.sandbox import HOST, Confinement, confine
from leviath.guard.shell import read_line
from leviath.guard.shell_words import Line
from leviath.guard.taint import load_policy
from leviath.guard.workspace import MAX_PATH_LENGTH, OutOfReach, Workspace, locked_message, real_path
from leviath.guard.yolo import PLAIN, load_profile
from leviath.paths import Home, user_home
from leviath.settings import Policy, Sandbox, canonical_tool

MIN_FREE_BYTES = 1024**3
# These touch only the run, or already wait for a person. They can be denied but are never asked about.
_NEVER_ASKED = frozenset((*names.CONTEXT, *names.BLOCKING, names.RUNTIME_INFO, names.SUBMIT_OUTPUT, names.FAN_OUT))
_WRITTEN_ARGUMENT = {
    names.WRITE_FILE: "content",
    names.EDIT_FILE: "new_str",
    **dict.fromkeys(names.INSTALLING, "source"),
}


class Allow(Struct, frozen=True):
    size: int = 0  # the bytes that the call will write, as far as its arguments tell


class Deny(Struct, frozen=True):
    text: str  # the call's result


class Ask(Struct, frozen=True):
    prompt: str
    keys: tuple[str, ...]  # what an approval for the stage or the run adds to the grants
    diff: str | None = None
    size: int = 0


Verdict = Allow | Deny | Ask
_ALLOW = Allow()
_UNDECIDED = Ruling("ask", "")


class Guard:
    """The rules for one agent in one workdir. It holds nothing of a run, so runs may share it.

    `ceiling` gives a parent's policy for a tool. A child's own is never looser, until the yolo mode that both
    share is applied. `outer` is the parent's sandbox, and `tracks_taint` says that the parent does.
    The tools in `trusted` are the host program's own, and so are allowed by default.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        config: Config,
        home: Home,
        environ: Mapping[str, str],
        *,
        workdir: str,
        yolo: bool = False,
        profile: str | None = None,
        allow: tuple[str, ...] = (),
        ceiling: Callable[[str], Policy] | None = None,
        outer: Sandbox = HOST,
        trusted: Container[str] = (),
        tracks_taint: bool = False,
    ) -> None:
        self.blueprint, self.config, self._ceiling = blueprint, config, ceiling
        self.home = home
        self._allowed = frozenset(map(canonical_tool, allow))
        self._profile = load_profile(home.yolo_file, profile) if profile else PLAIN if yolo else None
        self._rulings: dict[tuple[str | None, str], Ruling] = {}
        self._outer, self._trusted, self._replaced = outer, trusted, frozenset[str]()
        self._confinements: dict[str | None, Confinement] = {}
        self.asks_questions = self._profile is None or self._profile.questions == "ask"
        self.asks_checkpoints = self._profile is None or self._profile.checkpoints == "ask"
        self.asks_gate = self._profile is None or self._profile.gate == "ask"
        self._must_track = tracks_taint or config.taint_tracking
        self.taint = load_policy(home) if any(map(self.gates, blueprint.stages.values())) else None

        root = os.path.realpath(workdir)
        reads = ReadPaths(blueprint, config, root, user_home(environ))
        reads.require_valid()
        ungranted = [entry for entry in reads.declared if not reads.is_granted(entry)]
        declared = len(reads.declared)
        self.read_paths = {"declared": declared, "granted": declared - len(ungranted)} if declared else None
        self.workspace = Workspace(root, home, environ, config.security, reads)
        self.safe = SafeList(blueprint, config)
        grant = f"[agent_read_paths.{blueprint.agent.name}] allow"
        self.warnings = (
            *(f"read path '{entry}' is not granted: add it to {grant} in config.toml" for entry in ungranted),
            *(
                f"safe command '{entry}' is skipped: write a program and at most a subcommand"
                for entry in self.safe.skipped
            ),
        )

    def replacing(self, tools: frozenset[str]) -> "Guard":
        """The guard for a run whose own tools have these built-in names, and must not get the built-ins' trust."""
        if tools == self._replaced:
            return self
        other = copy.copy(self)
        other._replaced, other._rulings = tools, {}
        other.taint = self.taint and structs.replace(self.taint, replaced=tools)
        return other

    def policy(self, stage: Stage | None, tool: str) -> Policy:
        """A tool's policy before its arguments are looked at. With no stage, the agent's own."""
        return self._ruling(stage, tool).policy

    def confinement(self, stage: Stage | None) -> Confinement:
        name = stage.name if stage else None
        if name not in self._confinements:
            own = self.blueprint.sandbox or HOST, (stage and stage.sandbox) or HOST
            runs_anything = self.policy(stage, names.SHELL) == "allow" and not (self._profile or PLAIN).has_shell_rules
            self._confinements[name] = confine(
                self.config.sandbox, self._outer, *own, self.workspace.root, runs_anything=runs_anything
            )
        return self._confinements[name]

    def objections(self, stage: Stage | None, line: Line, grants: Set[str]) -> list[Objection]:
        """All that keeps a shell line from running unasked."""
        return self._image_objections(stage, grants) + self.safe.objections(line, self.workspace, grants)

    def _image_objections(self, stage: Stage | None, grants: Set[str]) -> list[Objection]:
        confinement = self.confinement(stage)
        if confinement.foreign_image is None:
            return []
        image = " with the mount ".join([confinement.foreign_image, *confinement.sandbox.mounts])
        objection = Objection(f"image={image}", f"it runs in the image {image}, which the blueprint chose")
        return [] if objection.key in grants else [objection]

    def gates(self, stage: Stage) -> bool:
        """Whether the taint gate stands in a stage. A blueprint cannot take away the config's or a parent's."""
        table = stage.security or self.blueprint.security
        return self._must_track or (table is not None and table.taint_tracking)

    def sensitivity(self, tool: str) -> Taint:
        """The taint of a tool's results."""
        reads_outside = bool(self.read_paths and self.read_paths["granted"])
        return self.taint.classify(tool, reads_outside=reads_outside).sensitivity if self.taint else Taint.PUBLIC

    def seed_taint(self, region: str) -> Taint:
        """That of the tools which would read what the region's seed reads."""
        seed = self.blueprint.context.regions[region].seed
        if isinstance(seed, ToolSeed):
            return max((self.sensitivity(canonical_tool(call.name)) for call in seed.calls), default=Taint.PUBLIC)
        paths = seed.files if isinstance(seed, FilesSeed) else (seed.glob,) if isinstance(seed, GlobSeed) else ()
        is_own = all(path.startswith(IN_BLUEPRINT) for path in paths)
        return Taint.PUBLIC if is_own else self.sensitivity(names.READ_FILE)

    def decide(self, stage: Stage | None, tool: str, arguments: Any, grants: Set[str], written: int) -> Verdict:
        """`grants` holds the keys approved so far, and `written` the bytes that the run has written."""
        ruling = self._ruling(stage, tool)
        if ruling.policy == "deny":
            return _denial(tool, ruling)
        try:
            if tool == names.SHELL:
                return self._decide_shell(stage, arguments, grants, written)
            has_target = tool in names.MODIFYING or (tool == names.CONTEXT_EXPORT and arguments.path)
            path = self.workspace.resolve(arguments.path, write=True) if has_target else ""
        except OutOfReach as refusal:
            return Deny(refusal.result)
        size = 0
        if tool in _WRITTEN_ARGUMENT:
            size = len(getattr(arguments, _WRITTEN_ARGUMENT[tool]).encode(errors="replace"))
            if denial := self.over_limit(size, written):
                return denial
        if ruling.policy == "allow" or tool in self.safe.tools or tool in grants:
            return Allow(size)
        return Ask(_prompt(tool, arguments, ruling.rule), (tool,), preview.body(tool, arguments, path), size)

    def decide_script(self, stage: Stage, permission: str, command: str, size: int, written: int) -> Allow | Deny:
        """For a script's call of a host function, which never waits for a person. `command` is that of `shell()`."""
        ruling = self.script_ruling(stage, permission)
        writes = permission == names.WRITE_FILE
        if permission == names.SHELL and ruling.policy == "allow":
            line = read_line(command, self.workspace.root, self.workspace.user_home)
            if denial := self.out_of_bounds(command, line):
                return denial
            redirect = [self.script_ruling(stage, names.WRITE_FILE)] if line.may_write else []
            judged = (self._profile or PLAIN).judge_line(ruling, line, self.workspace, named=self._named(permission))
            ruling, writes = strictest(judged, *redirect), bool(line.writes)
        if ruling.policy != "allow":
            return _denial(f"this use of {permission} by a script", ruling)
        return (self.over_limit(size, written) if writes else None) or _ALLOW

    def script_ruling(self, stage: Stage, permission: str) -> Ruling:
        """What holds for one key of `[tool_script_permissions]`, before any argument is looked at."""
        access, rule = script_access(self.blueprint, self.config, permission)
        if access == "deny" or permission not in names.ALL:
            return Ruling("deny" if access == "deny" else "allow", rule)
        if access == "inherit":
            policy, inherited = self._ruling(stage, permission)
            return Ruling(policy, f"{rule}, and {inherited}")
        ruling = Ruling("allow", rule)
        judged = self._profile.judge_tool(permission, ruling, named=True) if self._profile else ruling
        return judged if judged.policy == "deny" else ruling

    def starts_unasked(self, command: str | None) -> bool:
        """Whether yolo covers a blueprint's own MCP server: a `command` as a shell line, an address as an MCP tool."""
        if self._profile is None:
            return False
        if command is None:
            return self._profile.judge_tool("", _UNDECIDED, named=False, group="@mcp").policy == "allow"
        shell = self._profile.judge_tool(names.SHELL, _UNDECIDED, named=False)
        line = read_line(command, self.workspace.root, self.workspace.user_home)
        ruling = self._profile.judge_line(shell, line, self.workspace, named=False)
        return shell.policy != "deny" and ruling.policy == "allow"

    def _ruling(self, stage: Stage | None, tool: str) -> Ruling:
        key = (stage.name if stage else None, tool)
        if (ruling := self._rulings.get(key)) is None:
            ruling = configured(self.blueprint, self.config, stage, tool, self._trusted, self._replaced)
            if ruling.policy == "ask" and self._named(tool):
                ruling = Ruling("allow", "--allow")
            if self._ceiling:
                inherited = self._ceiling(tool)
                ruling = strictest(ruling, Ruling(inherited, f'{tool} is "{inherited}" for the parent run'))
            if self._profile:
                ruling = self._profile.judge_tool(tool, ruling, named=self._named(tool))
            if ruling.policy == "ask" and tool in _NEVER_ASKED:
                ruling = ruling._replace(policy="allow")
            if tool == names.CONTEXT_EXPORT:
                ruling = strictest(ruling, self._ruling(stage, names.WRITE_FILE))
            self._rulings[key] = ruling
        return ruling

    def _named(self, tool: str) -> bool:
        return tool in self._allowed or "*" in self._allowed

    def _decide_shell(self, stage: Stage | None, arguments: Any, grants: Set[str], written: int) -> Verdict:
        line = read_line(arguments.command, self.workspace.root, self.workspace.user_home)
        if denial := self.out_of_bounds(arguments.command, line) or (
            self.over_limit(0, written) if line.writes else None
        ):
            return denial
        shell, named = self._ruling(stage, names.SHELL), self._named(names.SHELL)
        rulings = {names.SHELL: (self._profile or PLAIN).judge_line(shell, line, self.workspace, named=named)}
        if line.may_write:
            policy, rule = self._ruling(stage, names.WRITE_FILE)
            rulings[names.WRITE_FILE] = Ruling(policy, f"the line may write a file, and {rule}")
        ruling = strictest(*rulings.values())
        if ruling.policy == "deny":
            return _denial("this command", ruling)
        is_allowed = all(each.policy == "allow" or tool in self.safe.tools for tool, each in rulings.items())
        objections = self._image_objections(stage, grants) if is_allowed else self.objections(stage, line, grants)
        if not objections:
            return _ALLOW
        reasons = "; ".join([ruling.rule, *(objection.reason for objection in objections[:5])])
        keys = tuple(dict.fromkeys(objection.key for objection in objections if objection.key))
        return Ask(_prompt(names.SHELL, arguments, reasons), keys)

    def out_of_bounds(self, text: str, line: Line) -> Deny | None:
        """What no permission lets a shell line do."""
        if not line.parsed and ">" in text:
            return Deny(
                f"[denied] The line may redirect output, and its target cannot be checked because {line.doubt}. "
                "Write it more simply, or use write_file."
            )
        if locked := self.workspace.spelt_lock(text) or next(self._locked_words(line), None):
            return Deny(f"[denied] {locked_message(locked)}")
        try:
            for write in line.writes:
                for path in write.paths:
                    self.workspace.require_writable(real_path(path), f"The redirect target {path}")
        except OutOfReach as refusal:
            return Deny(f"[denied] {refusal}")
        return None

    def _locked_words(self, line: Line) -> Iterator[str]:
        words = {(word, command.directories) for command in line.commands for word in command.words}
        for word, directories in words | set(line.reads):
            if len(word.text) > MAX_PATH_LENGTH:
                continue
            for place in directories:
                place = place or self.workspace.root
                for value in word.values(place) or [word.text]:
                    paths = {value, value.rpartition("=")[2]}
                    if any(self.workspace.is_locked(os.path.realpath(os.path.join(place, path))) for path in paths):
                        yield value

    def over_limit(self, size: int, written: int) -> Deny | None:
        with suppress(OSError):
            if shutil.disk_usage(self.workspace.root).free - size < MIN_FREE_BYTES:
                return Deny("[denied] This write would leave less than 1 GiB free on the disk.")
        limits = self.config.limits
        for key, total, limit in (
            ("max_tool_call_write_bytes", size, limits.max_tool_call_write_bytes),
            ("max_run_write_bytes", written + size, limits.max_run_write_bytes),
        ):
            if limit is not None and total > limit:
                return Deny(f"[denied] This write comes to {total} bytes, over [limits] {key} = {limit}.")
        return None


def _denial(subject: str, ruling: Ruling) -> Deny:
    return Deny(f"[denied] {subject} is not permitted: {ruling.rule}.")


def _prompt(tool: str, arguments: object, why: str) -> str:
    return f"Allow {tool}: {preview.summary(tool, arguments)}\nAsked because {why}."
