"""Every TOML block of the manual loads, and every `lev` command that it shows is one that `lev` takes."""

import re
import shlex
import tomllib
from contextlib import suppress
from itertools import takewhile

import click
import pytest
import tomlkit
from support.manual import FENCE, PAGES, blocks

from leviath.blueprint.load import load, parse
from leviath.blueprint.locate import BUNDLED
from leviath.blueprint.model import Blueprint
from leviath.cli import flags, main
from leviath.config.file import checked_settings
from leviath.errors import LeviathError
from leviath.guard.taint import checked_policy
from leviath.guard.yolo import load_profiles
from leviath.testing import cases
from leviath.tomlfile import TomlFile
from leviath.tomlread import Report, convert

pytestmark = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def as_blueprint(file):
    """A fragment may name stages and regions that it does not show, so only its keys and values are checked."""
    report = Report()
    convert({"agent": {}} | tomllib.loads(file.read_text()), Blueprint, report)
    return report.problems


def as_config(file):
    checked_settings(TomlFile(file.read_text()), file, warnings := [])
    return warnings


READERS = (
    as_blueprint,
    as_config,
    lambda file: not cases.read(file, pytest.fail) if "[[test]]" in file.read_text() else "it has no case",
    lambda file: not checked_policy(TomlFile(file.read_text()), file),
    lambda file: not load_profiles(file),
)


def objection(reader, file):
    try:
        return reader(file)
    except LeviathError as error:
        return error


def test_toml_loads(page, tmp_path):
    for text in blocks(page, "toml"):
        if "agent" in (data := tomllib.loads(text)):
            assert parse(text).blueprint.agent.name == data["agent"]["name"]
        for key, value in data.items():  # a block may show tables of two files
            (file := tmp_path / "block.toml").write_text(tomlkit.dumps({key: value}))
            assert not all(objections := [objection(reader, file) for reader in READERS]), objections


def command_of(words):
    """The command that the first words name, and the words after them."""
    command = main
    while isinstance(command, click.Group) and words and re.fullmatch("[a-z][a-z-]*", words[0]):
        command, words = command.get_command(click.Context(command), name := words[0]), words[1:]
        assert command, f"there is no command '{name}'"
    return command, words


def options_of(command):
    return [it for it in command.get_params(click.Context(command)) if isinstance(it, click.Option)]


def test_command_lines_parse(page):
    script = "".join(blocks(page, "sh", "console")).replace("\\\n", "")
    for line in re.findall(r"^(?:\$ |\./dev |\w+=\$\(|(?:\w+=\S+ )*)lev (.*)", script, re.MULTILINE):
        words = takewhile(lambda word: word not in ("|", "||", "&", "&&", ">"), shlex.split(line, comments=True))
        command, words = command_of(list(words))
        if command.name == "run":  # its own parser would ask a daemon for the agent's inputs
            split = flags.split(words, options_of(command))
            words = split.ours + split.paths
            known = load(BUNDLED / split.paths[0]).blueprint.inputs if split.inputs else ()
            assert split.inputs.keys() <= {given.key for given in known}
        with suppress(LeviathError):  # a file that it attaches is not here
            click.Command.parse_args(command, click.Context(command), words)


def test_commands_in_the_text_have_those_flags(page):
    for span in re.findall(r"`lev ([^`]+)`", FENCE.sub("", page.read_text())):
        command, words = command_of(span.split())
        known = {flag for option in options_of(command) for flag in (*option.opts, *option.secondary_opts)}
        assert set(re.findall(r"--[a-z][a-z-]*", " ".join(words))) <= known, span


def test_no_merge_conflict_is_left(page):
    assert not re.search("^(<{7}|>{7}) ", page.read_text(), re.MULTILINE)
