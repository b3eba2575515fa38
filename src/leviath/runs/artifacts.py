"""The files that go with an answer: from the workdir, from the stored parts, or routed there by the stage."""

from __future__ import annotations

import asyncio
import hashlib
import os
import time
from collections.abc import Sequence

from msgspec import Struct, structs

from leviath.blueprint.settings import Artifact as Declared
from leviath.context.messages import NO_EFFECT
from leviath.errors import LeviathError
from leviath.guard import names
from leviath.guard.workspace import regular_file
from leviath.mime.parts import File, Part
from leviath.mime.patterns import matches
from leviath.runs import events as e
from leviath.runs import shelf
from leviath.runs.live import Run
from leviath.runs.records import Artifact, Output
from leviath.tools.outcome import FAILURES, Outcome, failure
from leviath.tools.parts import file_name, write_out
from leviath.tools.reading import whole_file
from leviath.tools.run_level import ArtifactFile

MAX_ARTIFACTS = 100


class Found(Struct, frozen=True):
    part: Part  # under the artifact's name
    path: str  # relative to the workdir
    data: bytes | None  # None for a part that is stored already


def listed(part: Part, path: str) -> Artifact:
    return Artifact(part.name or "", path, part.mime_type, part.size, part.sha256)


async def gather(run: Run, given: Sequence[str | ArtifactFile]) -> list[Found]:
    """Raises LeviathError unless all can be had, and meet what the stage declares. It changes nothing."""
    if len(given) > MAX_ARTIFACTS:
        raise LeviathError(f"an answer takes at most {MAX_ARTIFACTS} artifacts: put the rest in an archive")
    every = [await _find(run, ArtifactFile(it) if isinstance(it, str) else it) for it in given]
    found = {each.part.name: each for each in every}
    for declared in run.state.visit.plan.output.artifacts or ():
        if declared.name not in found:
            if declared.required:
                hint = f'{{"name": "{declared.name}", "path": "..."}}'
                raise LeviathError(f"the artifact '{declared.name}' ({declared.type}) is required: list it as {hint}")
        elif not matches(declared.type, actual := found[declared.name].part.mime_type):
            raise LeviathError(f"the artifact '{declared.name}' must be {declared.type}, and is {actual}")
    return list(found.values())


async def _find(run: Run, it: ArtifactFile) -> Found:
    state, workspace, held = run.state, run.guard.workspace, shelf.Shelf(run, names.SUBMIT_OUTPUT)
    if not workspace.contains(real := workspace.resolve(it.path, write=False)):
        raise LeviathError(f"the artifact {it.path} is outside the workdir")
    path = workspace.relative(real)
    # The copy that went with an earlier answer must not hide the file as it has been corrected since.
    outdated = {(part.sha256, part.name) for part in state.artifacts} if os.path.exists(real) else ()
    candidates = (part for part in reversed(held.parts()) if (part.sha256, part.name) not in outdated)
    if part := next((part for part in candidates if part.answers_to(it.path)), None):
        path = path if part.name == it.path else file_name(part)
        if it.type:
            file = File(await held.read(part), part.name, it.type)
            part = await shelf.examine(run.engine, state.plan, file)
        return Found(structs.replace(part, deliver=None).renamed(it.name or os.path.basename(path)), path, None)
    try:
        data = await whole_file(real, held.max_bytes)
    except OSError as error:
        raise LeviathError(f"the artifact {it.path} cannot be read ({error.strerror}): write the file first") from None
    part = await shelf.examine(run.engine, state.plan, File(data, os.path.basename(path), it.type))
    return Found(part.renamed(it.name or os.path.basename(path)), path, data)


async def settle(run: Run, found: list[Found]) -> tuple[list[Found], Outcome]:
    """Stores the files and writes out the parts. Writing one again after a crash would change nothing."""
    settled, total = [], Outcome("")
    for each in found:
        each, outcome = await _put_in_workdir(run, each, run.tree.written + total.written)
        total = Outcome(total.text + outcome.text, total.modified + outcome.modified, total.written + outcome.written)
        settled.append(each)
        if each.data is None:
            run.emit(e.Stored(each.part))  # under the artifact's name
        else:
            shelf.store(run, each.part, each.data)
    return settled, total


async def _put_in_workdir(run: Run, found: Found, written: int) -> tuple[Found, Outcome]:
    """Writes a stored part out, if `write_file` could. The outcome's text is what the model must be told, if any."""
    state, part, path = run.state, found.part, found.path
    overwrite = state.visit.plan.output.overwrite_artifacts
    if found.data is not None or (there := await _hash_at(run, path)) == part.sha256:
        return found, Outcome("")
    if there and not (run.config.mime.overwrite_artifacts if overwrite is None else overwrite):
        stem, suffix = os.path.splitext(path)
        path = f"{stem}-{part.sha256[:8]}{suffix}"
    kept = f" '{part.name}' stays in the run's store and is not in the workdir:"
    if run.guard.policy(state.stage, names.WRITE_FILE) != "allow":
        return found, Outcome(f"{kept} write_file is not allowed outright.")
    try:
        outcome = await write_out(part, path, structs.replace(run.scene(names.SUBMIT_OUTPUT), written=written))
    except FAILURES as error:
        outcome = Outcome(failure(error, path))
    if outcome.text.startswith(NO_EFFECT):
        return found, Outcome(f"{kept} {outcome.text}")
    moved = f" A different file is at {found.path}, so '{part.name}' went to {path}." if path != found.path else ""
    return Found(part, path, None), structs.replace(outcome, text=moved)


async def _hash_at(run: Run, path: str) -> str | None:
    def digest() -> str | None:
        try:
            with regular_file(run.guard.workspace.resolve(path, write=False)) as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except FileNotFoundError:
            return None
        except FAILURES:
            return "unreadable"

    return await asyncio.to_thread(digest)


def answer_with_routed_parts(run: Run) -> bool:
    """A stage that gave no answer of its own answers with the parts that it routed, if they are what it declares."""
    state, spec = run.state, run.state.visit.plan.output
    regions = state.stage.output_routing.values()
    chosen = _matched(spec.artifacts or (), state.window.parts(*regions) if regions else [])
    if not chosen:
        return False
    parts = tuple(structs.replace(part, deliver=None).renamed(name) for name, part in chosen.items())
    files = tuple(listed(renamed, file_name(part)) for renamed, part in zip(parts, chosen.values(), strict=True))
    content = "Produced " + ", ".join(f"{file.name} ({file.mime_type}, {file.size} bytes)" for file in files)
    run.emit(e.Submitted(Output(content, spec.format, state.stage.name, int(time.time()), False, files), parts))
    return True


def _matched(declared: Sequence[Declared], parts: list[Part]) -> dict[str, Part]:
    """The newest part for each artifact, one each: required ones choose first, and the narrowest types among them."""
    chosen = {}
    for artifact in sorted(declared, key=lambda artifact: (not artifact.required, artifact.type.count("*"))):
        if part := next((part for part in reversed(parts) if matches(artifact.type, part.mime_type)), None):
            parts.remove(part)
            chosen[artifact.name] = part
        elif artifact.required:
            return {}
    return {artifact.name: chosen[artifact.name] for artifact in declared if artifact.name in chosen}
