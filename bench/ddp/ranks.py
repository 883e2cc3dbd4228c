"""A side that is several processes.

mpirun starts them. It passes its input to one rank only, so each reads its commands from a named
pipe. Each works in a folder of its own, where it finds its batch and leaves its process's id in
SIDE.pid. Rank 0 answers, once all have finished.
"""

from __future__ import annotations

import contextlib
import os
import signal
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
        self._pipes: list[int] = []
        for rank, each in enumerate(self._folders):
            each.mkdir(exist_ok=True)
            os.mkfifo(folder / f"{name}.{rank}")
            # For reading too, so that opening it does not wait for the rank.
            self._pipes.append(os.open(folder / f"{name}.{rank}", os.O_RDWR))
        settings = [f"{variable}={value}" for variable, value in env.items()]
        piped = ["sh", "-c", 'exec env "$@" <"$0.$OMPI_COMM_WORLD_RANK"', name]
        launch = [str(_MPIRUN), "-n", str(count), "--stdin", "none", *piped, *settings, *command]
        super().__init__(name, launch, {"TMPDIR": str(folder)}, folder)

    def send(self, command: str) -> None:
        self._signal(signal.SIGCONT)
        for pipe in self._pipes:
            os.write(pipe, f"{command}\n".encode())

    def _close_pipes(self) -> None:
        while self._pipes:
            os.close(self._pipes.pop())

    def finish(self) -> None:
        self._close_pipes()
        super().finish()

    def close(self) -> None:
        self._close_pipes()
        super().close()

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
