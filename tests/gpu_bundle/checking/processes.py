"""Starts programs so that none can hold `check` up, and ends them with all that they started."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36
# The most that one look at a file reads, so that a flood of output does not delay the deadline.
_READ_BYTES = 1 << 18


class Tail:
    """The lines that are added to a file."""

    def __init__(self, folder: Path) -> None:
        descriptor, name = tempfile.mkstemp(dir=folder)
        os.close(descriptor)
        self.path = Path(name)
        self.at_end = False
        self._offset = 0
        self._unfinished = b""

    def read(self, writer_ended: bool = False) -> list[str]:
        with self.path.open("rb") as file:
            file.seek(self._offset)
            more = file.read(_READ_BYTES)
        self._offset += len(more)
        self.at_end = len(more) < _READ_BYTES
        *lines, self._unfinished = (self._unfinished + more).split(b"\n")
        if writer_ended and self.at_end and self._unfinished:
            lines.append(self._unfinished)
            self._unfinished = b""
        return [line.decode(errors="replace") for line in lines]


class Process:
    """Its output goes to a file: a pipe stays open for as long as any of its children lives."""

    def __init__(
        self, command: Sequence[str | Path], folder: Path, env: Mapping[str, str] | None = None
    ) -> None:
        # Set once it has ended and all its output has been read.
        self.status: int | None = None
        self._output = Tail(folder)
        with self._output.path.open("ab") as file:
            # The shell turns a program that cannot start into a message and a status.
            self._popen = subprocess.Popen(
                ["sh", "-c", 'exec "$@"', "sh", *command],
                env={**os.environ, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                preexec_fn=os.setpgrp,
            )

    def read(self) -> list[str]:
        """The lines that it has written since the last call."""
        status = self._popen.poll()
        lines = self._output.read(writer_ended=status is not None)
        if self._output.at_end:
            self.status = status
        return lines

    def how_it_ended(self) -> str:
        assert self.status is not None
        return f"signal {-self.status}" if self.status < 0 else f"status {self.status}"

    def kill(self) -> None:
        if self._popen.returncode is None:
            _kill({self._popen.pid, *_descendants(self._popen.pid)})


def _kill(pids: set[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def _descendants(ancestor: int) -> set[int]:
    children = defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError):  # It has just ended.
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            children[int(fields[1])].append(int(pid))
    found = [ancestor]
    for parent in found:
        found += children.pop(parent, [])
    return set(found[1:])


class Reaper:
    """Ends every process that this one started, whatever group or session it has moved to."""

    def __init__(self) -> None:
        # Orphans become this process's children, and so can still be found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._unkillable: set[int] = set()

    def end_all(self, deadline: float) -> set[int]:
        """Returns those that outlived the deadline, as one that is stuck in the driver may."""
        while left := _descendants(os.getpid()) - self._unkillable:
            _kill(left)
            if time.monotonic() >= deadline:
                self._unkillable |= left
                return left
            time.sleep(0.01)
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
        return set()
