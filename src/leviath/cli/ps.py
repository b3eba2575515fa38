"""`lev ps`: the runs, and the health of the daemon."""

from __future__ import annotations

import time
from typing import Any

import click

from leviath.cli import reach
from leviath.cli.output import json_option, print_json, print_table, say, warn
from leviath.daemon.client import try_connect
from leviath.wording import duration, one_line, status_in_words

Json = dict[str, Any]

ABANDONED_AFTER_SECS = 300
UNFINISHED = {"starting": "Idle", "running": "Active", "waiting_input": "Waiting", "paused": "Paused"}
FINISHED = {"complete": "Complete", "complete_interactive": "Complete", "cancelled": "Cancelled", "error": "Error"}


@click.command("ps")
@click.option("-a", "--all", "everything", is_flag=True, help="Add the runs that are only on disk. Needs no daemon.")
@json_option
def command(everything: bool, as_json: bool) -> None:
    """List runs."""
    records: list[Json] = []
    health = None
    if daemon := try_connect(reach.home().socket) if everything else reach.running_daemon():
        with daemon:
            records, health = daemon.call("runs"), daemon.call("health")
    stored = _others_on_disk({record["run_id"] for record in records}) if everything else []
    now = int(time.time())
    if not as_json:
        _print([*stored, *records], health, now)
        return
    listing: Json = {
        "runs": [_row(record, now) for record in records if record["status"] in UNFINISHED],
        "finished": [_row(record, now) for record in records if record["status"] in FINISHED],
        "health": health,
    }
    if everything:
        listing["daemon_reachable"] = bool(daemon)
        listing["not_running"] = [_stored_row(record, now, bool(daemon)) for record in stored]
    print_json(listing)


def _others_on_disk(known: set[str]) -> list[Json]:
    from msgspec import to_builtins

    return [to_builtins(record) for record in reach.history().records() if record.run_id not in known]


def _shared_columns(record: Json, now: int) -> Json:
    clock, flags = record["active"], record["flags"]
    return {
        **{key: record[key] for key in ("run_id", "started_at", "last_progress_at", "active")},
        "age_secs": max(0, now - record["started_at"]),
        "working_secs": int(clock["banked_secs"] + max(0, now - (clock["since"] or now))),
        "empty_output": flags["empty_output"],
        "splits_degraded": flags["splits_degraded"],
        "has_final_output": bool(record.get("final_output")),
    }


def _if_set(**values: object) -> Json:
    return {key: value for key, value in values.items() if value}


def _row(record: Json, now: int) -> Json:
    status = (UNFINISHED | FINISHED)[record["status"]]
    return {
        **_shared_columns(record, now),
        **{key: record[key] for key in ("title", "stage_index", "num_stages", "iteration", "tool_calls")},
        "status": {status: {"message": record["error"] or ""}} if status == "Error" else status,
        "stage": record["current_stage"],
        "unattended": record["yolo"],
        **_if_set(
            wait_reason=record.get("waiting_on"),
            paused=record.get("paused"),
            yolo_profile=record.get("yolo_profile"),
            broken_scripts=record["flags"].get("broken_scripts"),
            read_paths=record.get("read_paths"),
        ),
    }


def _stored_row(record: Json, now: int, daemon_reachable: bool) -> Json:
    unmoved = now - record["last_progress_at"] >= ABANDONED_AFTER_SECS
    return {
        **_shared_columns(record, now),
        "status": record["status"],
        "updated_at": record["updated_at"],
        "broken_scripts": record["flags"].get("broken_scripts", []),
        "abandoned": daemon_reachable and record["status"] in UNFINISHED and unmoved,
        **_if_set(error=record["error"]),
    }


def _cells(record: Json, now: int) -> tuple[object, ...]:
    shared, reads = _shared_columns(record, now), record.get("read_paths")
    return (
        record["run_id"],
        one_line(record["title"] or "", 40),
        status_in_words(record),
        f"{record['current_stage']} {record['stage_index'] + 1}/{record['num_stages']}",
        record["iteration"],
        record["tool_calls"],
        *map(duration, (shared["age_secs"], shared["working_secs"], now - record["last_progress_at"])),
        f"{reads['granted']}/{reads['declared']}" if reads else "",
    )


def _print(records: list[Json], health: Json | None, now: int) -> None:
    if records:
        header = ("RUN", "TITLE", "STATUS", "STAGE", "ITER", "TOOLS", "AGE", "WORK", "MOVED", "READS")
        print_table(header, (_cells(record, now) for record in records), optional=("TITLE", "READS"))
    else:
        say("no runs")
    for remedy in dict.fromkeys(record.get("waiting_on", {}).get("remedy") for record in records):
        if remedy:
            warn(remedy)
    if health is None:
        from leviath.config.cluster import cluster_of

        effect = "run directories fall behind" if cluster_of(reach.home()) else "no run is moving"
        warn(f"the daemon is not running, so {effect}: start it with `lev daemon start`")
        return
    for down in health["providers_down"]:
        warn(f"{down['provider']} is down ({down['reason']}); it is tried again in {duration(down['retry_in_secs'])}")
    for queue in health.get("unserved_queues", ()):
        warn(f"no worker serves the queue '{queue}', so its runs cannot move: start `lev worker --queue {queue}`")
    if error := health["journal"]["last_error"]:
        warn(f"a write to the journal failed: {error}")
