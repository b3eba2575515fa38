"""Starting and steering runs. The operator's guards are checked here, and all else by the daemon."""

from __future__ import annotations

import os
from typing import Annotated, Literal

from msgspec import Meta, Struct
from yarl import URL

from leviath.errors import LeviathError
from leviath.http import blueprints
from leviath.http.binding import check_part_size
from leviath.http.call import Call, Json, Refusal, Whole, inside, refused_as
from leviath.http.reading import question
from leviath.mime.parts import Delivery
from leviath.runs import webhook
from leviath.runs.records import Answer, Attachment, OutputRequest, SpawnRequest, Started, Status

Dollars = Annotated[float, Meta(gt=0)]
_OVER: tuple[Status, ...] = ("complete", "error", "cancelled")


class WorkdirFile(Struct):
    path: str
    region: str | None = None
    name: str | None = None
    mime_type: str | None = None
    deliver: Delivery | None = None
    caption: str | None = None


class Spawn(Struct):
    blueprint: str
    task: str = ""
    model: str | None = None
    max_depth: Whole | None = None
    max_cost_usd: Dollars | None = None
    yolo: bool = False
    yolo_profile: str | None = None
    allow: tuple[str, ...] = ()
    no_seed_commands: bool = False
    capture_model_input: bool = False
    workdir: str | None = None
    queue: str | None = None
    regions: dict[str, str] = {}
    metadata: dict[str, str] = {}
    callback_url: str | None = None
    callback_secret: str | None = None
    output_format: str | None = None
    output_instructions: str | None = None
    output_schema: Json | None = None
    parts: tuple[WorkdirFile, ...] = ()


class Fork(Struct):
    at: Whole | str | None = None
    model: str | None = None
    blueprint: str | None = None
    message: str | None = None
    max_cost_usd: Dollars | None = None


class Begun(Struct, omit_defaults=True):
    agent_id: str
    run_id: str
    warnings: tuple[str, ...] = ()


class Message(Struct):
    message: str
    target_region: str | None = None
    parts: tuple[WorkdirFile, ...] = ()


class Reply(Struct):
    request_id: str
    value: str | None = None
    choice_index: Whole | None = None
    approved: bool | None = None
    scope: Literal["once", "stage", "session", "run"] | None = None
    feedback: str | None = None
    parts: tuple[WorkdirFile, ...] = ()


async def spawn(call: Call, body: Spawn) -> Begun:
    """Start a run."""
    manifest = blueprints.manifest_of(call, body.blueprint)
    workdir = call.within_root(body.workdir or ".")
    _check_attended(call, body.yolo or body.yolo_profile is not None or bool(body.allow))
    if body.callback_url is not None:
        await _check_callback(call, body.callback_url)
    output = OutputRequest(body.output_format, body.output_instructions, body.output_schema)
    request = SpawnRequest(
        agent=str(manifest),
        cwd=workdir,
        task=body.task,
        inputs=body.regions,
        model=body.model,
        yolo=body.yolo,
        yolo_profile=body.yolo_profile,
        allow=body.allow,
        max_depth=body.max_depth,
        no_seed_commands=body.no_seed_commands or call.options.no_remote_seed_commands,
        capture_model_input=body.capture_model_input,
        output=None if output == OutputRequest() else output,
        max_cost_usd=body.max_cost_usd,
        metadata=body.metadata,
        attachments=_attachments(call, workdir, body.parts),
        callback_url=body.callback_url,
        callback_secret=body.callback_secret,
        queue=body.queue,
    )
    return _begun(await call.host.spawn(request))


async def fork(call: Call, run_id: str, body: Fork) -> Begun:
    """Start a run that keeps what this one did before a turn, or before its first turn in a stage."""
    call.within_root(call.record(run_id).workdir)
    launch = call.history.spawned(run_id).launch
    _check_attended(call, launch.yolo or bool(launch.allow))
    if call.options.no_remote_seed_commands and not launch.no_seed_commands:  # the fork's children would run theirs
        raise Refusal(403, "this server has --no-remote-seed-commands, so it forks only a run with `no_seed_commands`")
    manifest = str(blueprints.manifest_of(call, body.blueprint)) if body.blueprint else None
    return _begun(await call.host.fork(run_id, body.at, body.model, manifest, body.message, body.max_cost_usd))


async def cancel(call: Call, run_id: str) -> None:
    """Cancel a run and its descendants."""
    _require_not(call, run_id, _OVER, 409)
    await call.host.cancel(run_id)


async def pause(call: Call, run_id: str) -> None:
    """Pause a run and its descendants, once the steps in flight end."""
    _require_not(call, run_id, _OVER, 409)
    with refused_as(404):
        await call.host.pause(run_id)


async def resume(call: Call, run_id: str, max_cost_usd: Dollars | None = None) -> None:
    """Resume a paused or cancelled run, perhaps with a new spend cap."""
    _require_not(call, run_id, ("complete", "error"), 409)
    with refused_as(400 if max_cost_usd else 404):
        await call.host.resume(run_id, max_cost_usd)


async def message(call: Call, run_id: str, body: Message) -> None:
    """Queue a message for the run's model."""
    _require_not(call, run_id, _OVER, 404)
    files = _attachments(call, call.record(run_id).workdir, body.parts)
    try:
        await call.host.message(run_id, body.message, body.target_region, files)
    except LeviathError:
        _require_not(call, run_id, _OVER, 404)  # it may have ended meanwhile
        raise


async def answer(call: Call, run_id: str, body: Reply) -> None:
    """Answer the run's open question."""
    files = _attachments(call, call.record(run_id).workdir, body.parts)
    if body.approved and body.feedback is not None:
        raise LeviathError("`feedback` goes only with a denial")
    if files and body.value is None:
        raise LeviathError("files can be attached only to an answer that has a `value`")
    _require_open(call, run_id, body.request_id)
    scope = "session" if body.scope == "run" else body.scope or "once"
    given = Answer(body.value, body.choice_index, body.approved, scope, body.feedback, files)
    try:
        await call.host.answer(body.request_id, given)
    except LeviathError:
        _require_open(call, run_id, body.request_id)  # somebody else may have been quicker
        raise


def _begun(started: Started) -> Begun:
    return Begun(started.run_id, started.run_id, started.warnings)


def _require_not(call: Call, run_id: str, statuses: tuple[Status, ...], refusal: int) -> None:
    if (status := call.record(run_id).status) in statuses:
        raise Refusal(refusal, f"run {run_id} has ended ({status}): start another, or fork it")


def _require_open(call: Call, run_id: str, request_id: str) -> None:
    if (asked := question(call, run_id)).id != request_id:
        raise Refusal(404, f"run {run_id} is not asking '{request_id}': its open question is {asked.id}")


def _check_attended(call: Call, is_unattended: bool) -> None:
    if is_unattended and call.options.no_remote_yolo:
        raise Refusal(403, "this server has --no-remote-yolo, so it starts no run with `yolo` or `allow`")


async def _check_callback(call: Call, url: str) -> None:
    try:
        await webhook.outbound(call.config, call.environ).addresses(URL(url))
    except ValueError:
        raise LeviathError("`callback_url` is not a URL") from None
    except LeviathError as error:
        if (cause := str(error).removeprefix("[denied] ")) != str(error):  # else it is only out of reach for now
            raise Refusal(403, f"`callback_url` is refused: {cause}") from None


def _attachments(call: Call, workdir: str, parts: tuple[WorkdirFile, ...]) -> tuple[Attachment, ...]:
    found = []
    for part in parts:
        if os.path.isfile(path := inside(workdir, part.path)):
            check_part_size(call, part.path, os.path.getsize(path))
        name = part.name or os.path.basename(part.path)
        found.append(Attachment(path, part.region, part.mime_type, part.deliver, name, part.caption or ""))
    return (*found, *call.uploads)
