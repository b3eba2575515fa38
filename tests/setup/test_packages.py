"""`lev pack`, `add`, `remove` and `list`."""

import gzip
import io
import os
import subprocess
import tarfile

import pytest
from support.lev import HEAD, stage

from leviath.blueprint import bundle

SECRETS = [".env", ".env.local", "deep/id_rsa.pub", "deep/tls.pem", ".git/HEAD", "config.toml", "a/.ssh/known"]


def fill(directory, *names, text="x"):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def tree(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file())


def entry(name, kind=tarfile.REGTYPE, **fields):
    info = tarfile.TarInfo(name)
    info.type = kind
    for field, value in fields.items():
        setattr(info, field, value)
    return info


def handmade(path, *entries):
    """A bundle with a good blueprint first. The other entries are headers alone."""
    manifest = entry("./agent.leviath", size=len(HEAD))
    blocks = [manifest.tobuf(), HEAD.encode().ljust(512, b"\0"), *(it.tobuf() for it in entries), bytes(1024)]
    path.write_bytes(gzip.compress(b"".join(blocks), 1))
    return path


def test_a_bundle_carries_everything_but_secrets(lev, here):
    fill(lev.blueprint, "notes/é.md", "run.sh", *SECRETS)
    (lev.blueprint / "run.sh").chmod(0o4755)
    (lev.blueprint / "alias.md").symlink_to("notes/é.md")
    (lev.blueprint / "innocent").symlink_to(".env")
    assert ".env" in here("pack", lev.blueprint).stderr
    here("add", "probe-1.0.0.leviath-bundle")
    assert tree(lev.home.agents) == [f"probe/{name}" for name in ("agent.leviath", "alias.md", "notes/é.md", "run.sh")]
    assert (lev.home.agents / "probe/run.sh").stat().st_mode & 0o7777 == 0o755


def test_the_same_files_pack_to_the_same_bytes(lev, here):
    here("pack", lev.blueprint, "-o", output := lev.blueprint / "out.tgz")
    first = output.read_bytes()
    os.utime(lev.blueprint / "agent.leviath", (1, 1))
    here("pack", lev.blueprint / "agent.leviath", "-o", output)
    assert output.read_bytes() == first


@pytest.mark.parametrize("target", ["../work", "..", ".", "nowhere", "link"])
def test_pack_refuses_a_link_that_leaves_or_loops(lev, here, target):
    (lev.blueprint / "link").symlink_to(target)
    assert "link is a symbolic link" in here.refusal("pack", lev.blueprint)
    assert tree(lev.work) == []


def test_pack_takes_no_installed_name_and_stays_in_the_directory(lev, here):
    lev.agent(stage(), head='[agent]\nname = "probe"\nversion = "/../../up"\n')
    here("add", lev.blueprint)
    assert "not found" in here.refusal("pack", "probe")
    here("pack", lev.blueprint)
    assert tree(lev.work) == ["probe-_.._.._up.leviath-bundle"]


def test_adding_a_directory_replaces_the_old_copy_and_leaves_secrets(lev, here):
    fill(lev.blueprint, "old.txt", *SECRETS)
    here("add", lev.blueprint)
    (lev.blueprint / "old.txt").rename(lev.blueprint / "new.txt")
    assert "in place of" in here("add", lev.blueprint).stdout
    here("add", lev.home.agents / "probe")
    assert tree(lev.home.agents) == ["probe/agent.leviath", "probe/new.txt"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[agent", "not valid TOML"),
        ('[agent]\nname = "../out"', "cannot name an agent"),
        ('[agent]\nname = ".."', "cannot name an agent"),
        (HEAD + stage(extra='hooks = { before_inference = "bad.rhai" }'), "bad.rhai"),
        (HEAD + stage(extra='hooks = { before_inference = "target/hook.rhai" }'), "not a file"),
    ],
)
def test_a_bad_agent_leaves_the_old_copy(lev, here, text, complaint):
    here("add", lev.blueprint)
    fill(lev.blueprint, "bad.rhai", "target/hook.rhai", text="fn (")
    lev.agent(text, head="")
    assert complaint in (message := here.refusal("add", lev.blueprint)) and ".adding" not in message
    assert os.listdir(lev.home.agents) == ["probe"] and here.json("list")["agents"][0]["version"] == "1.0.0"


def test_add_refuses_any_link(lev, here):
    (lev.blueprint / "same").symlink_to("agent.leviath")
    assert "symbolic link" in here.refusal("add", lev.blueprint)


def test_an_agent_without_a_name_takes_that_of_its_source(lev, here):
    lev.agent(stage(), head="[agent]\n")
    here("add", lev.blueprint)
    here("pack", lev.blueprint, "-o", "other.leviath-bundle")
    here("add", "other.leviath-bundle")
    assert sorted(os.listdir(lev.home.agents)) == ["other", "probe"]


@pytest.mark.parametrize(
    ("entries", "complaint"),
    [
        ([entry("../../escaped")], "outside"),
        ([entry("/escaped")], "outside"),
        ([entry("link", tarfile.SYMTYPE, linkname="..")], "symbolic link"),
        ([entry("hard", tarfile.LNKTYPE, linkname="agent.leviath")], "special file"),
        ([entry("pipe", tarfile.FIFOTYPE)], "special file"),
        ([entry("agent.leviath")], "twice"),
        ([entry("agent.leviath/below")], "twice"),
        ([entry("huge", size=bundle.MAX_BYTES)], "256 MiB"),
        ([entry("d", tarfile.DIRTYPE)] * bundle.MAX_ENTRIES, "10,000"),
        ([entry("d/" * 70 + "file")], "nest"),
        ([entry("short", size=1 << 20)], "damaged"),
    ],
)
def test_a_bad_bundle_writes_nothing(lev, here, entries, complaint):
    assert complaint in here.refusal("add", handmade(lev.work / "bad", *entries))
    assert tree(lev.home.root) == ["config.toml"] and os.listdir(lev.home.agents) == []


def test_what_follows_the_files_is_bounded_too(lev, here):
    with handmade(lev.work / "long").open("ab") as file:
        file.write(gzip.compress(bytes(1 << 20)) * 400)
    assert "256 MiB" in here.refusal("add", "long")


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: b"text", lambda data: data[:-6]])
def test_a_damaged_bundle_is_refused(lev, here, damage):
    path = handmade(lev.work / "cut")
    path.write_bytes(damage(path.read_bytes()))
    assert "damaged" in here.refusal("add", path)


def test_a_bundle_is_a_plain_tar(lev):
    data = bundle.pack(lev.blueprint, bundle.contents(lev.blueprint, follow_links=True).files)
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:gz") as archive:
        assert [(it.name, it.uid, it.mtime) for it in archive] == [("agent.leviath", 0, 0)]


def test_add_clones_a_branch_or_tag(lev, here):
    def git(*words):
        identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
        subprocess.run(["git", *identity, *words], cwd=lev.blueprint, env=lev.env, check=True, capture_output=True)

    for words in (["init"], ["add", "."], ["commit", "-m", "One"], ["tag", "v1"]):
        git(*words)
    lev.agent(stage(), head=HEAD.replace("1.0.0", "2.0.0"))
    git("commit", "-am", "Two")
    assert "2.0.0" in here("add", lev.blueprint.as_uri()).stdout
    assert "1.0.0" in here("add", f"{lev.blueprint.as_uri()}#v1").stdout
    assert tree(lev.home.agents) == ["probe/agent.leviath"]
    assert "could not clone" in here.refusal("add", f"{lev.blueprint.as_uri()}#v9")


def test_a_clone_is_stopped_once_it_is_too_large(lev, here):
    (git := lev.work / "git").write_text(
        '#!/bin/sh\nfor last; do :; done\nmkdir "$last"\n'
        'dd if=/dev/null of="$last/pack" bs=1 seek=600000000\nexec sleep 100\n'
    )
    git.chmod(0o755)
    assert "512 MiB" in here.refusal("add", "file:///large", env={"PATH": f"{lev.work}:{lev.env['PATH']}"})
    assert tree(lev.home.agents) == []


def test_add_lists_what_the_agent_asks_for_and_runs_none_of_it(lev, here):
    lev.configure(tables='[agent_read_paths.probe]\nallow = ["/data/open"]')
    fill(lev.blueprint, "tools/t.rhai", text="// @tool tally\n// @description Count\n// @requires network\n1")
    python = 'import leviath\nopen("ran", "w")\n@leviath.tool\ndef twice(n: int) -> int:\n    """Double."""\n'
    fill(lev.blueprint, "tools/p.py", text=python)
    lev.agent(
        stage(extra='tool_permissions = { write_file = "allow" }')
        + '[tool_permissions]\nbash = "allow"\n[tool_script_permissions]\nhttp_post = "allow"\n'
        + '[sandbox]\nkind = "none"\n[read_paths]\nallow = ["/data/open", "/data/shut"]\n'
        + '[context.regions.log]\nseed = { command = "touch ran" }\n'
        + '[[mcp_servers]]\nname = "own"\ncommand = "touch"\nargs = ["ran\\u001b[2J"]\n'
    )
    said = here("add", lev.blueprint).stdout
    for wish in (
        *(
            "script tool tally",
            "network",
            "Python tool twice",
            "MCP server 'own'",
            "allow shell",
            "scripts: http_post\n",
        ),
        *(
            "write_file without asking in stage work",
            "no sandbox",
            "open (granted)",
            "shut (not granted)",
            "`touch ran`",
        ),
    ):
        assert wish in said
    assert "\x1b" not in said and tree(lev.work) == []
    assert here.json("list")["agents"][0]["read_paths"] == "2 declared, 1 granted"


def test_remove_deletes_only_what_is_installed(lev, here):
    here("add", lev.blueprint)
    for name in ("..", ".", "", "../agents", "probe/"):
        assert "cannot name" in here.refusal("remove", name)
    assert "did you mean 'probe'" in here.refusal("remove", "prob")
    (lev.home.agents / "linked").symlink_to(lev.blueprint)
    here("remove", "linked")
    here("remove", "probe")
    assert os.listdir(lev.home.agents) == [] and tree(lev.blueprint) == ["agent.leviath"]


def test_list_shows_each_source_and_why_one_does_not_load(lev, here):
    lev.configure(top=f'agent_paths = ["{lev.root}/more"]')
    fill(lev.root, "more/far/agent.leviath", "more/too/deep/agent.leviath", text='[agent]\nname = "far"')
    fill(lev.work, "agent.leviath", text='[agent]\nname = "near"')
    fill(lev.home.agents, "bent/agent.leviath", text="[agent")
    here("add", lev.blueprint)
    listed = here.json("list")
    sources = [(it["name"], it["source"], "error" in it) for it in listed["agents"]]
    assert sources == [
        *[("bent", "installed", True), ("probe", "installed", False)],
        *[("far", "configured", False), ("near", "local", False)],
    ]
    assert "not valid TOML" in here("list").stdout
    assert here.json("list", "-f", "agents") == listed | {"bundled": []}
    assert here.json("list", "-f", "blueprints") == listed | {"agents": []} and listed["bundled"]
