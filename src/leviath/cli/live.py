"""A run's progress on a terminal: coloured lines, above the reply that is arriving and a status bar."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from leviath.cli.view import Json, PlainView
from leviath.safe_text import harmless
from leviath.wording import one_line, status_in_words

STYLES = {"stage": "bold cyan", "call": "blue", "result": "dim", "usage": "dim", "note": "dim", "warning": "yellow"}
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
STREAMED_ROWS = 8
STREAMED_CHARS = 4000


class LiveView(PlainView):
    def __init__(self, run_id: str) -> None:
        super().__init__(run_id)
        self._console = Console(stderr=True)
        self._streamed = ""
        self._calls: list[str] = []  # those of the latest reply that have no result yet
        self._progress: Json | None = None
        self._held: list[Text] | None = None
        self._live = self._start()

    def _start(self) -> Live:
        live = Live(console=self._console, get_renderable=self._footer, transient=True, refresh_per_second=10)
        live.start()
        return live

    def line(self, line: Json) -> None:
        self._progress = None
        kind, is_own = line["kind"], line["run_id"] == self.run_id
        if is_own:
            self._streamed = ""
            if kind == "call":
                self._calls.append(line["text"].partition(" ")[0])
            elif kind == "result" and self._calls:
                tool = line["text"].partition(":")[0]
                self._calls.remove(tool if tool in self._calls else self._calls[0])  # it may be called by an alias
        if kind != "usage" and not (is_own and kind == "status"):  # the status bar tells these
            super().line(line)

    def delta(self, delta: Json) -> None:
        self._progress = None
        if delta["run_id"] == self.run_id and not self._calls:
            self._streamed = (self._streamed + delta["text"])[-STREAMED_CHARS:]

    def preparing(self, progress: Json) -> None:
        self._progress = progress

    def write(self, text: str, kind: str) -> None:
        styled = Text(harmless(text), STYLES.get(kind, ""))
        if kind in ("call", "result"):
            styled.truncate(self._console.width, overflow="ellipsis")
        if self._held is None:
            self._console.print(styled)
        else:
            self._held.append(styled)

    def hold(self, held: bool) -> None:
        if held and self._held is None:
            self._live.stop()
            self._held = []
        elif not held and self._held is not None:
            self._release()
            self._live = self._start()

    def close(self) -> None:
        self._live.stop()
        if self._held is not None:
            self._console.line()  # the cursor is after a prompt
        self._release()
        super().close()

    def _release(self) -> None:
        lines, self._held = self._held or [], None
        for line in lines:
            self._console.print(line)

    def _footer(self) -> Group:
        return Group(*self._footer_rows())

    def _footer_rows(self) -> Iterator[RenderableType]:
        if streamed := self._streamed.strip():
            yield from Text(harmless(streamed)).wrap(self._console, self._console.width)[-STREAMED_ROWS:]
        if progress := self._progress:
            yield _bar(progress)
        if snapshot := self.latest:
            record = snapshot["record"]
            tools = one_line(", ".join(self._calls), 40) if record["status"] == "running" else ""
            doing = tools or status_in_words(record)
            where = f"{record['current_stage']} {record['stage_index'] + 1}/{record['num_stages']}"
            status = Text(harmless(f" {where} · turn {record['iteration']} · {doing} · {self.spend(snapshot)}"), "dim")
            row = Text.assemble(SPINNER[int(10 * self._console.get_time()) % len(SPINNER)], status)
            row.truncate(self._console.width, overflow="ellipsis")
            yield row


def _bar(progress: Json) -> Table:
    done, total = progress["done"] or 0, progress["total"]
    row = Table.grid(padding=(0, 1))
    share = f"{100 * done // total}%" if total else ""
    row.add_row(Text(one_line(progress["text"])), ProgressBar(total or None, done, width=30), share)
    return row
