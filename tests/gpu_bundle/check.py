#!/usr/bin/env python3
"""Checks and times Weft on this machine's GPU. Needs a driver, NVIDIA's libraries and PyTorch."""

from __future__ import annotations

import argparse
import datetime
import importlib.util
import json
import math
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

from checking.commands import Benchmark, Unpack
from checking.gtests import Tests
from checking.plan import CUDA_TESTS, PLAN
from checking.processes import Reaper
from checking.results import FAILED, NO_TIME, Results, summary
from checking.schedule import Run, Stage, run_stages

HERE = Path(__file__).resolve().parent

# Leaves half a minute of the ten for the host's own delays.
DEADLINE_SECONDS = 570
CLEAN_UP_SECONDS = 1.5

USAGE = """check all [STAGE...] [OPTIONS]       every stage, or these
       check tests [PATTERN] [OPTIONS]      the CUDA tests whose "PROGRAM SUITE.TEST" matches
       check bench SUITE [ARGS] [OPTIONS]   one suite of benchmarks"""


def choose_stages(command: str, words: list[str]) -> list[Stage]:
    if command == "all":
        names = [stage.name for stage in PLAN]
        if unknown := [word for word in words if word not in names]:
            raise ValueError(f"there is no stage {unknown[0]}; there are {', '.join(names)}")
        return [stage for stage in PLAN if stage.name in ("machine", *(words or names))]
    if command == "tests" and len(words) <= 1:
        pattern = re.compile("".join(words)).pattern
        stage = Stage("tests", 300, Tests(f"^(?=.*(?:{CUDA_TESTS})).*(?:{pattern})"))
    elif command == "bench" and words:
        stage = Stage("bench", 300, Benchmark(" ".join(words)))
    else:
        raise ValueError("`tests` takes at most one pattern, and `bench` needs a suite")
    return [PLAN[0], stage]


def parse_arguments() -> tuple[argparse.Namespace, list[Stage]]:
    parser = argparse.ArgumentParser(usage=USAGE, description=__doc__, allow_abbrev=False)
    parser.add_argument("command", choices=["all", "tests", "bench"])
    parser.add_argument("--seconds", type=float, default=DEADLINE_SECONDS, help="the time limit")
    parser.add_argument(
        "--results", type=Path, default="check-results", metavar="FOLDER", help="gets four files"
    )
    parser.add_argument(
        "--simulated", action="store_true", help="rehearse: the simulated device, and CPU peers"
    )
    options, words = parser.parse_known_args()
    if not 0 < options.seconds < math.inf:
        parser.error("--seconds must be a positive number")
    try:
        return options, choose_stages(options.command, words)
    except (ValueError, re.error) as error:
        parser.error(str(error))


def wheel_folders() -> list[str]:
    """Where PyTorch's wheels keep NVIDIA's libraries. Weft itself looks in the toolkit."""
    spec = importlib.util.find_spec("nvidia")
    roots = (spec and spec.submodule_search_locations) or []
    return [str(folder) for root in roots for folder in sorted(Path(root).glob("*/lib"))]


def set_environment(run: Run) -> None:
    os.environ.update(
        WEFT_TEST_DEVICE="simulated" if run.simulated else "gpu",
        WEFT_CACHE="0",
        PYTHONUNBUFFERED="1",
        PYTHONIOENCODING="utf-8",
        # So that what a killed program leaves behind is removed with the rest.
        TMPDIR=str(run.folder),
        # One rank needs no network, and the host may have none.
        NCCL_SOCKET_IFNAME="lo",
        NCCL_IB_DISABLE="1",
        NCCL_RAS_ENABLE="0",
    )
    # With the same libraries on both sides, a benchmark compares the frameworks.
    os.environ.setdefault("WEFT_CUDA_LIBRARY_PATH", os.pathsep.join(wheel_folders()))


def main() -> int:
    start = time.monotonic()
    options, stages = parse_arguments()
    manifest = json.loads((HERE / "manifest.json").read_text())
    cores = len(os.sched_getaffinity(0))
    heading = {
        "commit": manifest["commit"],
        "simulated": options.simulated,
        "date": datetime.date.today().isoformat(),
        "arguments": sys.argv[1:],
        "cores": cores,
    }
    try:
        results = Results(options.results.absolute(), heading)
    except OSError as error:
        sys.exit(f"check: cannot write to {options.results}: {error.strerror}")
    folder = Path(tempfile.mkdtemp(prefix="weft-check-"))
    deadline = start + options.seconds
    run = Run(HERE, folder, manifest["tests"], options.simulated, cores, results, deadline)
    set_environment(run)

    # An interruption only brings the deadline forward, so the table is still whole.
    def end_now(*_: object) -> None:
        run.deadline = min(run.deadline, time.monotonic())

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, end_now)
    reaper = Reaper()
    try:
        # Nothing can run without the programs, so their share is all the time that there is.
        run_stages(run, [Stage("unpack", 1, Unpack())], reaper)
        run_stages(run, stages, reaper)
        print(f"\n{summary(results.records)}\nThe results are in {results.folder}", flush=True)
    finally:
        reaper.end_all(time.monotonic())
        removing = threading.Thread(target=shutil.rmtree, args=(folder, True), daemon=True)
        removing.start()
        removing.join(CLEAN_UP_SECONDS)
    return 1 if FAILED in results.statuses() else 3 if NO_TIME in results.statuses() else 0


if __name__ == "__main__":
    sys.exit(main())
