"""The agents and the MCP servers of this machine."""

from __future__ import annotations

import shlex
from collections.abc import Awaitable, Callable, Iterable, Iterator
from pathlib import Path

from textual.binding import Binding
from textual.containers import Horizontal
from textual.widget import Widget
from textual.widgets import Input, OptionList, TextArea

from leviath.blueprint.drawing import draw
from leviath.blueprint.load import load, parse
from leviath.blueprint.locate import MANIFEST
from leviath.dash.dialogs import Confirm, Dialog, NewRun, titled
from leviath.dash.looks import BRIGHT, CYAN, FAINT, GREEN, HEADING, RED, text
from leviath.dash.pager import Pager, Row
from leviath.dash.screens import Page
from leviath.errors import LeviathError
from leviath.safe_text import harmless
from leviath.settings import McpServer
from leviath.setup import agents
from leviath.setup.browser import open_page
from leviath.tomlfile import read_text
from leviath.tools.mcp import catalog
from leviath.wording import one_line


class Listing(Page):
    """Names on the left, and on the right what there is to say of the one that is highlighted."""

    AUTO_FOCUS = "OptionList"
    BINDINGS = [
        Binding("escape", "app.pop_screen", "Back"),
        Binding("j", "move(1)", show=False),
        Binding("k", "move(-1)", show=False),
    ]

    def body(self) -> Iterator[Widget]:
        self._list, self.pager = OptionList(), Pager()
        yield Horizontal(self._list, self.pager)

    def read(self) -> list[tuple[str, str]]:
        """Each entry's name and a word on it."""
        raise NotImplementedError

    def about(self, index: int) -> Iterable[Row]:
        raise NotImplementedError

    def on_screen_resume(self) -> None:
        self.head(str(self.TITLE))
        index, entries = self._list.highlighted or 0, []
        with self.dash.reporting():
            entries = self.read()
        self._list.set_options(
            text((name, BRIGHT), (f" {word:>{max(1, 30 - len(name))}}", FAINT)) for name, word in entries
        )
        self._list.highlighted = min(index, len(entries) - 1) if entries else None
        self.pager.show(None, [("There are none. Press a to add one.", FAINT)])

    def on_option_list_option_highlighted(self) -> None:
        if (index := self._list.highlighted) is not None:
            with self.dash.reporting():
                self.pager.show(index, list(self.about(index)))

    def action_move(self, step: int) -> None:
        (self._list.action_cursor_down if step > 0 else self._list.action_cursor_up)()

    def action_do(self, name: str) -> None:
        """Call the method of that name with the index of the highlighted entry."""
        method: Callable[[int], Awaitable[None]] = getattr(self, name)
        if self._list.highlighted is not None:
            self.dash.attempt(method(self._list.highlighted))


class Agents(Listing):
    TITLE = "Agents"
    BINDINGS = [
        Binding("n", "do('start')", "Run"),
        Binding("e", "do('edit')", "Edit"),
        Binding("d", "do('uninstall')", "Remove"),
    ]

    def read(self) -> list[tuple[str, str]]:
        self._agents = self.dash.agents()
        return [(it.name, "broken" if it.error else it.source) for it in self._agents]

    def about(self, index: int) -> Iterator[Row]:
        it = self._agents[index]
        yield from ((f"{it.name} {it.version}", HEADING), (it.path, FAINT), (f"{it.description}\n", ""))
        if it.error:
            yield it.error, RED
        else:
            graph = draw(load(Path(it.path)).blueprint, max(40, self.size.width - 42))
            yield from (text((line, CYAN)) for line in graph)

    def on_option_list_option_selected(self) -> None:
        self.action_do("edit")

    async def start(self, index: int) -> None:
        if await self.dash.push_screen_wait(NewRun(self._agents, index)):
            self.dash.pop_screen()

    async def edit(self, index: int) -> None:
        self.dash.push_screen(Editor(self._agents[index]))

    async def uninstall(self, index: int) -> None:
        it = self._agents[index]
        if it.source != "installed":
            raise LeviathError(f"{it.name} is {it.source}, and only an installed agent can be removed")
        if await self.dash.push_screen_wait(Confirm(f"Remove {it.path} for good?")):
            agents.remove(self.dash.home, it.name)
            self.on_screen_resume()


class Editor(Dialog):
    BINDINGS = [Binding("escape", "leave")]
    keys = "Ctrl-S checks and saves · Esc closes"

    def __init__(self, agent: agents.Listed) -> None:
        super().__init__()
        self._agent, self._file = agent, Path(agent.path, MANIFEST)
        self._text = harmless(read_text(self._file)).removeprefix("\ufeff")
        self.heading = f"Your own copy of {agent.name}" if agent.source == "bundled" else str(self._file)

    def body(self) -> Iterator[Widget]:
        yield TextArea(self._text, show_line_numbers=True)

    def action_leave(self) -> None:
        self.dash.attempt(self._leave())

    async def _leave(self) -> None:
        is_changed = self.query_one(TextArea).text != self._text
        if not is_changed or await self.dash.push_screen_wait(Confirm("Discard your changes?")):
            self.dismiss(False)

    async def submit(self) -> None:
        edited, file, home = self.query_one(TextArea).text, self._file, self.dash.home
        parse(edited, file)
        if self._agent.source == "bundled":
            if (home.agents / self._agent.name).exists():
                raise LeviathError(f"you have a copy of {self._agent.name} already: edit the installed one")
            file = agents.add(home, self._agent.path).loaded.path
        file.write_text(edited, encoding="utf-8")


class Servers(Listing):
    TITLE = "MCP servers"
    BINDINGS = [
        Binding("a", "add", "Add"),
        Binding("t", "do('test')", "Test"),
        Binding("l", "do('log_in')", "Log in"),
        Binding("d", "do('drop')", "Remove"),
    ]

    def read(self) -> list[tuple[str, str]]:
        self._servers = self.dash.config.current().mcp_servers
        return [(it.name, catalog.summary(self.dash.home, it)["transport"]) for it in self._servers]

    def about(self, index: int) -> Iterator[Row]:
        summary = catalog.summary(self.dash.home, self._servers[index])
        yield summary["name"], HEADING
        yield from (text((f"{key:11}", FAINT), summary[key]) for key in ("transport", "endpoint", "auth"))

    def action_add(self) -> None:
        self.dash.push_screen(NewServer())

    async def test(self, index: int) -> None:
        from leviath.tools.mcp.servers import tools_on_offer

        dash, about = self.dash, list(self.about(index))
        self.pager.show(index, [*about, ("\nConnecting…", FAINT)])
        try:
            tools = await tools_on_offer(dash.home, dash.environ, self._servers[index], dash.config.current())
            about.append((f"\nConnected. Tools: {len(tools)}", GREEN))
            about += [text((it.spec.name, CYAN), "  ", one_line(it.spec.description)) for it in tools]
        except LeviathError as error:
            about.append((f"\n{error}", RED))
        self.pager.show(index, about)

    async def log_in(self, index: int) -> None:
        def show(url: str) -> None:
            self.pager.show(index, [*self.about(index), (f"\nTo log in, open this page:\n{url}", "")])
            open_page(url)

        dash = self.dash
        is_needed = await catalog.log_in(dash.home, dash.environ, dash.config.current(), self._servers[index], show)
        dash.tell("Logged in." if is_needed else "It needs no login.")
        self.on_screen_resume()

    async def drop(self, index: int) -> None:
        name = self._servers[index].name
        if await self.dash.push_screen_wait(Confirm(f"Remove the server {name}, and forget its login?")):
            catalog.remove(self.dash.home, self.dash.environ, name)
            self.on_screen_resume()


class NewServer(Dialog):
    heading, keys = "New MCP server", "Enter adds · Tab moves · Esc closes"

    def body(self) -> Iterator[Widget]:
        yield from (titled(Input(), "Name"), titled(Input(), "URL, or command with its arguments"))

    async def submit(self) -> None:
        name, target = (field.value.strip() for field in self.query(Input))
        if target.startswith(("http://", "https://")):
            server = McpServer(name, url=target)
        else:
            try:
                program, *arguments = shlex.split(target)
            except ValueError:
                raise LeviathError("give a URL, or a command whose quotes are closed") from None
            server = McpServer(name, command=program, args=tuple(arguments))
        catalog.add(self.dash.home, self.dash.environ, server)
