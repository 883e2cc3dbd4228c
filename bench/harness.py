"""What suites share: worker processes that take turns, and statistics of their timings.

Each side of a comparison is a process, so that it has its own allocator and thread pool. It reads
one command a line and answers each with a line of numbers. Between turns it is stopped with a
signal, because idle OpenMP threads spin.
"""

from __future__ import annotations

import contextlib
import ctypes.util
import json
import os
import platform
import select
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# As a device: Weft on the simulated GPU, and PyTorch on the CPU in a GPU's place. The times mean
# nothing.
SIMULATED = "simulated"
SIMULATED_NAME = "the simulated device, not a GPU"

# Goes before a peer's command.
WITHOUT_NETWORK = ["unshare", "--net", "--map-root-user"]


@dataclass
class Outcome:
    data: dict[str, Any] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    fast_enough: bool = True

    def mark(self, holds: bool) -> str:
        """Notes whether a target holds, and gives the sign to print beside it."""
        self.fast_enough &= holds
        return "✔️" if holds else "❌"


def append_record(path: Path | None, kind: str, data: Mapping[str, Any]) -> None:
    """Adds a line of JSON to the file of `--records`, if there is one."""
    if path:
        with path.open("a") as file:
            print(json.dumps({"kind": kind, **data}), file=file)


class Worker:
    """One side's process. After it dies, `failure` says how, and it answers with no numbers."""

    # The seconds that any worker may take over an answer, or over ending, before it is killed.
    patience: float | None = None

    def __init__(self, name: str, command: list[str], env: dict[str, str], folder: Path) -> None:
        self.name = name
        self.failure: str | None = None
        # A group of its own lets one signal reach its children too, and makes the system end it,
        # even while stopped, if this process is killed.
        self._process = subprocess.Popen(
            command,
            cwd=folder,
            env={**os.environ, **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            preexec_fn=os.setpgrp,
        )

    def _signal(self, number: int) -> None:
        if self._process.returncode is None:
            os.killpg(self._process.pid, number)

    def send(self, command: str) -> None:
        assert self._process.stdin
        self._signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(f"{command}\n".encode())

    def _read(self, until_exit: bool = False) -> bytes:
        """Its output up to a line's end. Nothing once it has exited, or was killed for delay."""
        assert self._process.stdout
        start = time.monotonic()
        text = b""
        while until_exit or not text.endswith(b"\n"):
            # A child that it leaves behind may keep the pipe open, so its exit is looked for too.
            exited = self._process.poll() is not None
            if select.select([self._process.stdout], [], [], 0 if exited else 0.1)[0]:
                if more := self._process.stdout.read(1 << 16):
                    text += more
                    continue
                time.sleep(0.01)
            if exited:
                return b""
            if self.patience and time.monotonic() - start > self.patience:
                self.failure = f"{self.name} was killed after {self.patience:g} s with no answer"
                self._kill()
        return text

    def _note_exit(self) -> None:
        self.failure = self.failure or f"{self.name} ended with status {self._process.returncode}"

    def receive(self) -> list[float]:
        line = self._read()
        if not line:
            self._note_exit()
        self._signal(signal.SIGSTOP)
        return [float(word) for word in line.split()]

    def ask(self, command: str) -> list[float]:
        self.send(command)
        return self.receive()

    def system_seconds(self) -> float:
        """The processor time that the operating system has spent on it so far."""
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return int(fields[12]) / os.sysconf("SC_CLK_TCK")

    def _status_bytes(self, name: str) -> int:
        if self.failure:
            return 0
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.partition(f"\n{name}:")[2].split()[0]) << 10

    def resident_bytes(self) -> int:
        return self._status_bytes("VmRSS")

    def peak_resident_bytes(self) -> int:
        """The most since reset_peak_resident()."""
        return self._status_bytes("VmHWM")

    def reset_peak_resident(self) -> None:
        if not self.failure:
            Path(f"/proc/{self._process.pid}/clear_refs").write_text("5")

    def finish(self) -> None:
        """Lets it end by itself, which is when a profile is printed."""
        assert self._process.stdin
        self._signal(signal.SIGCONT)
        self._process.stdin.close()
        self._read(until_exit=True)
        if self._process.returncode:
            self._note_exit()

    def _kill(self) -> None:
        self._signal(signal.SIGKILL)
        self._process.wait()

    def close(self) -> None:
        with self._process:
            self._kill()


def answer_commands(commands: Mapping[str, Callable[..., list[float]]]) -> None:
    """The main loop of a worker in Python. A command's further words are its arguments."""
    # Whatever a library prints must not be taken for an answer.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        command, *args = line.split()
        print(*commands[command](*args), file=answers, flush=True)


def serve_pytorch(make_side: Callable[[Any], object], *commands: str) -> None:
    """The `main` of a worker on PyTorch whose arguments are DEVICE THREADS.

    Each command is the method of that name, of the side that is made for the device.
    """
    import torch

    torch.set_num_threads(int(sys.argv[2]))
    side = make_side(torch.device(sys.argv[1]))
    answer_commands({name: getattr(side, name) for name in commands})


def time_calls(call: Callable[[], object], count: int, device_type: str) -> list[float]:
    """The milliseconds of each of `count` calls. Only a GPU needs PyTorch, to wait for it."""
    if device_type == "cuda":
        import torch

    times = []
    for _ in range(count):
        start = time.perf_counter()
        call()
        if device_type == "cuda":
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e3)
    return times


def ask_together(workers: Sequence[Worker], command: str) -> None:
    for worker in workers:
        worker.send(command)
    for worker in workers:
        worker.receive()


@dataclass
class Timing:
    """The milliseconds of each iteration, turn by turn."""

    turns: list[list[float]] = field(default_factory=list)

    @property
    def samples(self) -> list[float]:
        return [sample for turn in self.turns for sample in turn]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.samples)

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def middle_half(self) -> tuple[float, float]:
        ordered = sorted(self.samples)
        return ordered[len(ordered) // 4], ordered[-1 - len(ordered) // 4]


def take_turns(
    workers: list[Worker], turns: int, steps: int | Mapping[str, int], untimed: int
) -> dict[str, Timing]:
    """Times `steps` iterations of each worker in each turn, after `untimed` that wake it up."""
    timings = {worker.name: Timing() for worker in workers}
    for turn in range(turns):
        first = turn % len(workers)
        for worker in workers[first:] + workers[:first]:
            count = untimed + (steps if isinstance(steps, int) else steps[worker.name])
            timings[worker.name].turns.append(worker.ask(f"time {count}")[untimed:])
    return {worker.name: timings[worker.name] for worker in workers if not worker.failure}


def find_tcmalloc() -> str:
    """What `LD_PRELOAD` takes to load it."""
    ours = Path(os.environ.get("CONDA_PREFIX", "/usr")) / "lib/libtcmalloc_minimal.so.4"
    found = str(ours) if ours.exists() else ctypes.util.find_library("tcmalloc_minimal")
    if found is None:
        raise SystemExit("bench: PyTorch needs tcmalloc (gperftools) for a fair run on the CPU")
    return found


def choose_device(asked: str | None) -> str:
    import torch

    if asked == SIMULATED:
        return asked
    best = os.environ.get("WEFT_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
    device = asked or best
    if device != "cpu" and not (device.startswith("cuda") and torch.cuda.is_available()):
        raise SystemExit(f"bench: PyTorch has no device '{device}' here")
    return device


def torch_device(device: str) -> str:
    return "cpu" if device == SIMULATED else device


def device_name(device: str) -> str:
    if device == SIMULATED:
        return SIMULATED_NAME
    if device != "cpu":
        import torch

        return str(torch.cuda.get_device_name(device))
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def positive_int(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)
