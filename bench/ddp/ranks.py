"""A side that is several processes.

mpirun starts them, and gives every command to all. Each works in a folder of its own, where it
finds its batch and leaves its process's id in SIDE.pid. Rank 0 answers, once all have finished.
"""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from harness import Worker

_MPIRUN = Path(__file__).resolve().parents[2] / "scripts/local_mpirun"


def rank_folder(folder: Path, rank: int) -> Path:
    return folder / f"rank{rank}" if rank else folder


class Ranks(Worker):
    def __init__(
        self, name: str, command: list[str], env: dict[str, str], folder: Path, count: int
    ) -> None:
        self._folders = [rank_folder(folder, rank) for rank in range(count)]
        for each in self._folders:
            each.mkdir(exist_ok=True)
        settings = [f"{variable}={value}" for variable, value in env.items()]
        launch = [str(_MPIRUN), "-n", str(count), "--stdin", "all", "env", *settings, *command]
        super().__init__(name, launch, {"TMPDIR": str(folder)}, folder)

    def _pids(self) -> list[int]:
        files = [folder / f"{self.name}.pid" for folder in self._folders]
        return [int(text) for file in files if file.exists() and (text := file.read_text())]

    def _signal(self, number: int) -> None:
        # mpirun puts each rank in a process group of its own.
        if self._process.returncode is None:
            for pid in self._pids():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
        super()._signal(number)

    def _status_bytes(self, name: str) -> int:
        """Of the largest rank."""
        if self.failure:
            return 0
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in self._pids()]
        return max(int(status.partition(f"\n{name}:")[2].split()[0]) for status in statuses) << 10

    def reset_peak_resident(self) -> None:
        for pid in [] if self.failure else self._pids():
            Path(f"/proc/{pid}/clear_refs").write_text("5")
