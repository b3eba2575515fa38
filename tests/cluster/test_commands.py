"""`lev cluster`, and what `lev doctor` and `lev rage` make of a cluster."""

import os
import signal
import stat
import subprocess
import tomllib
from zipfile import ZipFile

import pytest
import tomlkit
from support.cluster import need_programs
from support.lev import stage, until
from support.model import calls

from leviath.cluster.detached import Detached
from leviath.config.cluster import cluster_of
from leviath.config.load import load_config
from leviath.errors import LeviathError
from leviath.paths import Home

PASSWORD, API_KEY = "sesame-and-more", "temporal-says-yes"
ASK = calls("ask_user_text", prompt="Which?")


@pytest.fixture
def trial(lev):
    need_programs()
    yield lev
    lev.start("cluster", "down").communicate()


def join(lev, table):
    """A machine that only submits: its config holds nothing else."""
    lev.home.config_file.write_text(tomlkit.dumps({"cluster": table}))


def unserved(folder):
    """A table that leads to no server."""
    return {"temporal": "127.0.0.1:0", "postgres": f"postgresql://me:{PASSWORD}@/db?host={folder}"}


def pids(lev):
    return {file.stem: Detached(file.parent, file.stem).pid for file in lev.home.trial.glob("*.pid")}


def checks(lev, *flags, code=0, **options):
    return {
        it["name"]: (it["status"], it["detail"]) for it in lev.json("doctor", *flags, code=code, **options)["checks"]
    }


def test_a_trial_runs_agents_mends_itself_and_keeps_its_runs(trial):
    lev, config = trial, trial.home.config_file
    config.write_text(before := "# mine\n" + config.read_text())
    lev.agent(stage(tools=["ask_user_text", "shell"]))
    local = lev.spawn(ASK)
    lev.wait(local, "waiting_input")

    assert "1 unfinished run" in lev("cluster", "up", env={"PGPASSWORD": PASSWORD, "COLOUR": "teal"}).stderr
    assert config.read_text().startswith(before.rstrip()) and stat.S_IMODE(config.stat().st_mode) == 0o600
    first = pids(lev)
    assert {it["pid"] for it in lev.json("cluster", "status")["workers"]} == {first["worker-1"], first["worker-2"]}
    assert {status for name, (status, _) in checks(lev, "--offline").items() if name != "search"} == {"ok"}
    run = lev.spawn(
        calls("shell", command="env >env.txt"), ASK, "Done.", flags=["--allow", "shell", "--allow", "write_file"]
    )
    lev.question()
    assert "COLOUR=teal" in (seen := (lev.work / "env.txt").read_text()) and PASSWORD not in seen

    os.kill(first["worker-1"], signal.SIGKILL)
    until(lambda: not pids(lev)["worker-1"])
    lev("cluster", "up")
    assert [name for name, pid in pids(lev).items() if pid != first[name]] == ["worker-1"]
    assert str(pids(lev)["worker-1"]) in lev("cluster", "status").stdout

    assert "1 unfinished run" in lev("cluster", "down").stdout
    assert not any(pids(lev).values()) and config.read_text().strip() == before.strip()
    assert lev.json("cluster", "status")["workers"] == []
    assert local in (listed := lev("ps", "--all").stdout) and run not in listed

    lev("cluster", "up", "--workers", 1)
    assert len(lev.json("cluster", "status")["workers"]) == 1
    lev("daemon", "stop")  # as on another machine, where none has been started
    lev("respond", run, "That one.")
    assert lev("watch", run).stdout.strip() == "Done."


def test_a_failed_up_leaves_nothing_running(trial, tmp_path):
    (broken := tmp_path / "temporal").write_text("#!/bin/sh\necho out of order\n")
    broken.chmod(0o700)
    before = trial.home.config_file.read_text()
    assert "out of order" in trial.refusal("cluster", "up", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert pids(trial) == {"postgres": None, "temporal": None}
    assert trial.home.config_file.read_text() == before


def test_up_says_how_to_install_what_is_missing(trial):
    assert "conda-forge temporalio-cli" in trial.refusal("cluster", "up", env={"PATH": str(trial.work)})
    assert not trial.home.trial.exists()


def test_another_cluster_is_left_alone(trial):
    join(trial, table := unserved(trial.work))
    assert "already names a cluster" in trial.refusal("cluster", "up")
    assert "started nothing" in trial("cluster", "down").stdout
    assert tomllib.loads(trial.home.config_file.read_text()) == {"cluster": table}


def test_down_spares_a_process_that_was_given_an_old_id(lev):
    lev.home.trial.mkdir()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as bystander:
        for name in ("worker-1", "temporal", "postgres"):
            (lev.home.trial / f"{name}.pid").write_text(f"{bystander.pid}\n")
        lev("cluster", "down")
    assert bystander.returncode == 0


def test_the_doctor_names_the_part_at_fault_and_asks_for_no_provider(lev, servers):
    join(lev, servers.fresh() | {"namespace": "absent"})
    found = checks(lev, "--no-daemon", code=1)
    assert [found[name][0] for name in ("postgres", "temporal", "workers", "resolve")] == ["ok", "fail", "fail", "ok"]
    assert "no namespace 'absent'" in found["temporal"][1] and "lev worker" in found["workers"][1]


def test_no_secret_is_shown_or_reported(lev, servers):
    url = f"postgresql://leviath:{PASSWORD}@{servers.postgres.partition('@')[2]}"
    join(lev, {"temporal": servers.temporal, "postgres": url, "api_key": API_KEY, "tls": False})
    lev.home.trial.mkdir()
    (lev.home.trial / "worker-1.log").write_text(f"began with {PASSWORD} and {API_KEY}\n")
    lev("rage", "--output", lev.root / "report.zip")
    with ZipFile(lev.root / "report.zip") as report:
        shown = "".join(report.read(name).decode() for name in report.namelist())
    assert "began with" in shown and "authentication failed" in shown
    shown += lev.refusal("cluster", "status") + lev.refusal("ps", "--all") + repr(load_config(lev.home, {}))
    assert PASSWORD not in shown and API_KEY not in shown


async def test_the_http_api_neither_shows_nor_sets_the_table(api):
    await api.start(allow_admin=True)
    config, table = api.runs.home.config_file, unserved(api.runs.work)
    before = config.read_text()
    assert await api.status("PUT", "/api/config", {"cluster": table}) in (400, 422)
    assert config.read_text() == before
    config.write_text(before + tomlkit.dumps({"cluster": table}))
    try:
        assert PASSWORD not in str(await api.get("/api/config"))
    finally:
        config.write_text(before)


@pytest.mark.parametrize(
    ("key", "value", "complaint"),
    [
        ("temporal", "http://localhost:7233", "a host and a port"),
        ("postgres", f"host=a password={PASSWORD}", "must be a URL"),
        ("postgres", f"postgresql://me:a@{PASSWORD}@host/db", "%40"),
        ("postgres", f"postgresql://me:{PASSWORD}/a@host/db", "%2F"),
        ("postgres", f"postgresql://me:{PASSWORD}%@host/db", "%25"),
        ("failover_secs", 0, "failover_secs"),
        ("queue", "a,b", "letters, digits"),
        ("tls_certificate", "a.pem", "tls_certificate"),
    ],
)
def test_a_mistake_in_the_table_is_refused_without_quoting_the_password(tmp_path, key, value, complaint):
    table = {"temporal": "localhost:7233", "postgres": "postgresql:///db", key: value}
    (tmp_path / "config.toml").write_text(tomlkit.dumps({"cluster": table}))
    with pytest.raises(LeviathError, match=complaint) as refusal:
        cluster_of(Home(tmp_path))
    assert PASSWORD not in str(refusal.value)
