"""Runs stages one after another, each within its share of the time.

A stage's tasks are generators, which yield when they have to wait and end once the stage is out of
time. No process outlives its stage, so a stage with one task has the GPU to itself.
"""

from __future__ import annotations

import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from checking.processes import Reaper
from checking.results import FAILED, Outcome, Results

_POLL_SECONDS = 0.02
# Killed processes are given this long to leave the GPU, and less past the deadline.
_EXIT_SECONDS = 10
_EXIT_SECONDS_PAST_DEADLINE = 1.5


@dataclass
class Run:
    """What all stages share."""

    bundle: Path
    # Temporary. The bundle's programs are in its `bin`.
    folder: Path
    # The names of each test program's tests.
    tests: dict[str, list[str]]
    simulated: bool
    cores: int
    results: Results
    deadline: float

    @property
    def programs(self) -> Path:
        return self.folder / "bin"


@dataclass(frozen=True)
class Turn:
    """A stage's part of a run."""

    run: Run
    stage: str
    start: float
    seconds: float

    def is_over(self) -> bool:
        return time.monotonic() >= min(self.start + self.seconds, self.run.deadline)

    def record(
        self, row: str, name: str, status: str, seconds: float = 0, output: str = ""
    ) -> None:
        self.run.results.add_outcome(Outcome(self.stage, row, name, status, seconds, output))


class Task(Protocol):
    @property
    def needs_the_gpu_alone(self) -> bool: ...

    def run(self, turn: Turn) -> Iterator[None]:
        """Records an outcome for all that it was meant to do, even if it has no time at all."""


class Stage:
    """Tasks that run side by side, for `share` of the time, relative to the stages after it."""

    def __init__(self, name: str, share: float, *tasks: Task) -> None:
        if len(tasks) > 1 and any(task.needs_the_gpu_alone for task in tasks):
            raise ValueError(f"stage {name}: what is timed needs a stage of its own")
        self.name = name
        self.share = share
        self.tasks = tasks


def together(turn: Turn, tasks: Sequence[Iterator[None]]) -> Iterator[None]:
    """Advances each in turn. A fault in one is recorded, and costs the others nothing."""
    running = list(tasks)
    while running:
        for task in list(running):
            try:
                next(task)
            except StopIteration:
                running.remove(task)
            except Exception:
                running.remove(task)
                turn.record("check itself", "a task", FAILED, output=traceback.format_exc())
        if running:
            yield


def run_stages(run: Run, stages: Sequence[Stage], reaper: Reaper) -> None:
    """The time that a stage leaves unused is shared among those after it."""
    for position, stage in enumerate(stages):
        now = time.monotonic()
        shares_left = sum(later.share for later in stages[position:])
        turn = Turn(run, stage.name, now, max(0, run.deadline - now) * stage.share / shares_left)
        run.results.show(f"{stage.name}, for up to {turn.seconds:.0f} s")
        for _ in together(turn, [task.run(turn) for task in stage.tasks]):
            time.sleep(_POLL_SECONDS)
        patience = min(time.monotonic() + _EXIT_SECONDS, run.deadline + _EXIT_SECONDS_PAST_DEADLINE)
        if stuck := reaper.end_all(patience):
            text = f"processes {sorted(stuck)} did not end when killed, and may disturb timings"
            turn.record("check itself", "ending the stage", FAILED, output=text)
        run.results.end_stage(stage.name, time.monotonic() - now)
