"""A worker's copies of the blueprints that came with runs."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from leviath.cluster import kits
from leviath.runs.plan import Kits
from leviath.store.journal import Journal


class TravellingKits(Kits):
    def __init__(self, journal: Journal, folder: Path, own_agents: Callable[[], list[Path]]) -> None:
        self._journal, self._folder, self._own_agents = journal, folder, own_agents

    def receive(self, kit: bytes) -> Path:
        folder = self.unpacked(self._journal.put_blob(kit))
        assert folder
        return folder

    def origin(self, path: Path) -> tuple[str, str | None]:
        if path.is_relative_to(self._folder):
            sha256, *rest = path.relative_to(self._folder).parts
            return str(Path("/", *rest)), sha256
        if not path.is_file():  # it came as text
            return str(path), None
        return str(path), self._journal.put_blob(kits.pack(path, self._own_agents()))

    def unpacked(self, sha256: str | None) -> Path | None:
        if sha256 and not (self._folder / sha256).is_dir():
            kits.unpack(self._journal.blob(sha256), self._folder / sha256)
        return self._folder / sha256 if sha256 else None

    def agent_folders(self, kit: Path) -> list[Path]:
        return kits.search_of(kit)
