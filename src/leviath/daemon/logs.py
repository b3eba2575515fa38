"""Where the log goes: to stderr when asked for, and in the daemon to a file that rolls."""

from __future__ import annotations

import logging
import os
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

from leviath.safe_text import harmless


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return harmless(super().format(record))


class _PrivateFile(RotatingFileHandler):
    def _open(self) -> TextIOWrapper:
        descriptor = os.open(self.baseFilename, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        return open(descriptor, "a", encoding="utf-8", errors="backslashreplace")


def to_stderr(level: int = logging.DEBUG) -> None:
    if not any(type(handler) is logging.StreamHandler for handler in logging.getLogger().handlers):
        _attach(logging.StreamHandler(), level)


def to_file(path: Path) -> RotatingFileHandler:
    """It rolls once its `maxBytes` is set."""
    handler = _PrivateFile(path, backupCount=1)
    _attach(handler, logging.INFO)
    return handler


def _attach(handler: logging.Handler, level: int) -> None:
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger().addHandler(handler)  # the root logger, so that what asyncio reports is kept too
    ours = logging.getLogger("leviath")
    ours.setLevel(min(ours.getEffectiveLevel(), level))
