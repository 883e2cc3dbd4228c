"""The task that runs GoogleTest's tests, many to a process.

A process ends at its first failure, since a faulting kernel ends CUDA for all of it. The tests that
it had not reached go to another, as do those behind a test that seems to hang.
"""

from __future__ import annotations

import itertools
import math
import os
import re
import shutil
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from checking.processes import Process
from checking.results import FAILED, NO_TIME, PASSED, SKIPPED
from checking.schedule import Turn

_MOST_IN_A_PROCESS = 24
# After this much of its stage, a test no longer keeps others waiting.
_PATIENCE_SHARE = 0.3
_KEPT_LINES = 400

_EVENT = re.compile(r"\[ +(RUN|OK|FAILED|SKIPPED) +\] ([\w./]+)")
_STATUSES = {"OK": PASSED, "FAILED": FAILED, "SKIPPED": SKIPPED}


@dataclass(frozen=True)
class Sanitizer:
    tool: str

    # What it prints where the driver does not let it attach, as in some sandboxes.
    REFUSAL: ClassVar[str] = "Device not supported"

    def command(self, simulated: bool) -> list[str] | None:
        """None if it is not installed, or has no GPU to watch."""
        toolkit = os.environ.get("CUDA_HOME") or "/usr/local/cuda"
        folders = os.pathsep.join([*os.get_exec_path(), f"{toolkit}/bin"])
        program = shutil.which("compute-sanitizer", path=folders)
        if program is None or simulated:
            return None
        # Weft and the libraries expect some calls to fail, and handle that.
        return [program, "--tool", self.tool, "--error-exitcode", "1", "--report-api-errors", "no"]


@dataclass
class _Batch:
    """Tests of one program, in its own order."""

    program: str
    names: list[str]


class _Runner:
    """A batch in a process."""

    def __init__(self, turn: Turn, row: str, batch: _Batch, prefix: list[str]) -> None:
        self.turn = turn
        self.row = row
        self.program = batch.program
        self.waiting = list(batch.names)
        self.current: str | None = None
        self.since = time.monotonic()
        self.ended = False
        self._has_begun = False
        self._is_sanitized = bool(prefix)
        self._refused = False
        self._output: deque[str] = deque(maxlen=_KEPT_LINES)
        self._all_output: deque[str] = deque(maxlen=_KEPT_LINES)
        program = str(turn.run.programs / batch.program)
        command = [*prefix, program, f"--gtest_filter={':'.join(batch.names)}", "--gtest_color=no"]
        self._process = Process(command, turn.run.folder, {"WEFT_NUM_THREADS": "2"})

    def _record(self, name: str, status: str, output: deque[str]) -> None:
        text = "\n".join(output)
        status = SKIPPED if self._refused else status
        heading = f"--- {status}: {self.program} {name}"
        self.turn.run.results.log("".join(f"{line}\n" for line in (heading, *output)))
        self.turn.record(self.row, f"{self.program} {name}", status, self.seconds(), text)

    def seconds(self) -> float:
        return time.monotonic() - self.since

    def _take(self, line: str) -> None:
        self._refused |= self._is_sanitized and Sanitizer.REFUSAL in line
        match = _EVENT.search(line)
        event, name = (str(match[1]), str(match[2])) if match else ("", "")
        if event == "RUN" and not self.current:
            if name not in self.waiting:  # Another process has taken it over.
                self.ended = True
                return
            self.waiting.remove(name)
            self.current, self.since, self._has_begun = name, time.monotonic(), True
            self._output.clear()
        elif event in _STATUSES and name == self.current:
            self._record(name, _STATUSES[event], self._output)
            self.current = None
            self.ended = event == "FAILED"
        else:
            self._output.append(line)
            self._all_output.append(line)

    def _take_exit(self) -> None:
        for output in (self._output, self._all_output):
            output.append(f"The process ended with {self._process.how_it_ended()}.")
        if self.current:
            self._record(self.current, FAILED, self._output)
        elif not self._has_begun:  # Another process would fare no better.
            for name in self.hand_over().names:
                self._record(name, FAILED, self._output)
        elif self._process.status:  # A sanitizer's findings, or a fault at exit.
            self._record("after its tests", FAILED, self._all_output)
        self.ended = True

    def poll(self) -> None:
        for line in self._process.read():
            if not self.ended:
                self._take(line)
        if not self.ended and self._process.status is not None:
            self._take_exit()
        if self.ended:
            self._process.kill()

    def hand_over(self) -> _Batch:
        """The tests that it has not reached, which are then no longer its to run."""
        rest, self.waiting = self.waiting, []
        return _Batch(self.program, rest)

    def cut_off(self) -> None:
        self._process.kill()
        if self.current:
            self._record(self.current, NO_TIME, self._output)
        elif not self.waiting:  # A sanitizer's verdict would have come with its exit.
            self._record("after its tests", NO_TIME, self._all_output)


@dataclass(frozen=True)
class Tests:
    """The tests that match `pattern` and not `but`."""

    pattern: str
    but: str | None = None
    # In the table; by default each program has its own.
    row: str | None = None
    under: Sanitizer | None = None
    # Processes at a time, as a share of the cores. There is at least one.
    cores: float = 1
    needs_the_gpu_alone: ClassVar[bool] = False

    def _batches(self, tests: dict[str, list[str]], slots: int) -> Iterator[_Batch]:
        """The programs take turns, so that a run that is cut short has seen something of each."""

        def matches(pattern: str | None, program: str, name: str) -> bool:
            return pattern is not None and bool(re.search(pattern, f"{program} {name}"))

        def cut(program: str) -> list[_Batch]:
            names = [
                name
                for name in tests[program]
                if matches(self.pattern, program, name) and not matches(self.but, program, name)
            ]
            size = max(1, min(math.ceil(len(names) / slots), _MOST_IN_A_PROCESS))
            return [_Batch(program, names[at : at + size]) for at in range(0, len(names), size)]

        for batches in itertools.zip_longest(*map(cut, tests)):
            yield from filter(None, batches)

    def _record_all(self, turn: Turn, batches: deque[_Batch], status: str, why: str = "") -> None:
        for batch in batches:
            for name in batch.names:
                turn.record(self.row or batch.program, f"{batch.program} {name}", status, 0, why)

    def run(self, turn: Turn) -> Iterator[None]:
        slots = max(1, round(self.cores * turn.run.cores))
        queue = deque(self._batches(turn.run.tests, slots))
        if not queue:
            turn.record(self.row or "tests", self.pattern, FAILED, output="No test matches.")
        prefix = self.under.command(turn.run.simulated) if self.under else []
        if prefix is None:
            self._record_all(turn, queue, SKIPPED, "compute-sanitizer is missing, or has no GPU.")
            return

        def is_slow(runner: _Runner) -> bool:
            return bool(runner.current) and runner.seconds() > _PATIENCE_SHARE * turn.seconds

        runners: list[_Runner] = []
        while (queue or runners) and not turn.is_over():
            if queue and sum(not is_slow(runner) for runner in runners) < slots:
                batch = queue.popleft()
                runners.append(_Runner(turn, self.row or batch.program, batch, prefix))
            yield
            for runner in runners:
                runner.poll()
                if runner.waiting and (runner.ended or is_slow(runner)):
                    queue.appendleft(runner.hand_over())
            runners = [runner for runner in runners if not runner.ended]
        for runner in runners:
            runner.cut_off()
            queue.append(runner.hand_over())
        self._record_all(turn, queue, NO_TIME)
