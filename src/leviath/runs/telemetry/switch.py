"""Turns telemetry on and off as the config says. While it is off, the SDK is not even imported."""

from __future__ import annotations

import asyncio
import logging
from typing import TYPE_CHECKING

from leviath.config.model import Observability
from leviath.errors import install_extra
from leviath.runs.engine import Engine

if TYPE_CHECKING:
    from leviath.runs.telemetry.reader import Reader

INSTALL = install_extra("telemetry")


class Switch:
    def __init__(self) -> None:
        self.warnings: tuple[str, ...] = ()
        self._settings = Observability()
        self._reader: Reader | None = None

    async def follow_config(self, engine: Engine) -> None:
        if (settings := engine.read_config().observability) == self._settings:
            return
        self._settings, self.warnings = settings, ()
        old, self._reader = self._reader, None
        if old:
            old.stop()
        if settings.enabled and settings.exporter != "none":
            try:
                from leviath.runs.telemetry.reader import Reader

                self._reader = Reader(engine)
            except Exception as error:  # the SDK refuses a bad OTEL_ variable in many ways, and runs must go on
                remedy = INSTALL if isinstance(error, ImportError) else f"mend the OTEL_ variables ({error})"
                self.warnings = (f"[observability] is on, but nothing is sent: {remedy}, then `lev daemon restart`",)
                logging.getLogger("leviath").warning(*self.warnings)
        if old:
            await asyncio.to_thread(old.join)

    async def close(self) -> None:
        """Call it once the journal is closed. It sends all that is left."""
        reader, self._reader, self._settings = self._reader, None, Observability()
        if reader:
            reader.stop()
            await asyncio.to_thread(reader.join)
