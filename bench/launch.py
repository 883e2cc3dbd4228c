"""How a suite starts its sides, and what it records about the machine that they run on."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import WITHOUT_NETWORK, Outcome, Worker, choose_device, device_name, find_tcmalloc

_BENCH = Path(__file__).resolve().parent


def commit() -> str:
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    try:
        found = subprocess.check_output(command, cwd=_BENCH, text=True, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
    return found.strip()


def processor_flags() -> set[str]:
    flags = Path("/proc/cpuinfo").read_text().partition("\nflags")[2].partition("\n")[0]
    return set(flags.partition(":")[2].split())


def announce(device: str, threads: int, **more: Any) -> dict[str, Any]:
    """Prints a report's first line, and returns the same facts for its JSON."""
    import torch

    name, version = device_name(device), torch.__version__
    further = [f"{key} {value}" for key, value in more.items()]
    print(name, f"{threads} threads", f"PyTorch {version}", *further, sep=", ", flush=True)
    return {"device": name, "threads": threads, "pytorch": version, **more}


def cache_root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weft-dev"


def inductor_cache() -> Path:
    return Path(os.environ.get("WEFT_BENCH_CACHE") or cache_root() / "inductor").absolute()


def weft_environment() -> dict[str, str]:
    """The settings that name files, made absolute, since a worker runs in a temporary folder."""
    paths = {name: os.environ.get(name, "") for name in ("WEFT_PROFILE", "WEFT_DUMP")}
    return {name: os.path.abspath(p) for name, p in paths.items() if p not in ("", "0", "1")}


def peer_environment(with_tcmalloc: bool) -> dict[str, str]:
    folders = [str(_BENCH), os.environ.get("PYTHONPATH")]
    compilers = os.environ.get("TORCHINDUCTOR_COMPILE_THREADS")
    env = {
        "PYTHONPATH": os.pathsep.join(filter(None, folders)),
        "TORCHINDUCTOR_CACHE_DIR": str(inductor_cache()),
        "TORCHINDUCTOR_COMPILE_THREADS": compilers or str(min(8, len(os.sched_getaffinity(0)))),
        "ORT_DISABLE_TELEMETRY": "1",
    }
    if with_tcmalloc:
        env["LD_PRELOAD"] = find_tcmalloc()
    return env


def add_cases_option(parser: argparse.ArgumentParser, cases: Mapping[str, object]) -> None:
    parser.add_argument(
        "--cases",
        nargs="+",
        choices=cases,
        default=list(cases),
        metavar="CASE",
        help=f"some of {', '.join(cases)} (default: all)",
    )


@dataclass
class Sides:
    weft: list[Worker]
    peer: Worker
    # Where they all work.
    folder: Path


@contextmanager
def start_sides(
    options: argparse.Namespace,
    outcome: Outcome,
    names: tuple[str, ...] = ("Weft",),
    tcmalloc: bool = True,
) -> Iterator[Sides]:
    """Starts the suite's worker.cpp under each of `names`, and its torch_worker.py.

    The run's facts go into `outcome`, and at the end so does the failure of any side.
    """
    device = choose_device(options.device)
    outcome.data |= announce(device, options.threads)
    print()
    settings = [device, str(options.threads)]
    ours = [str(options.worker_dir.absolute() / f"bench_{options.suite}"), *settings]
    theirs = [*WITHOUT_NETWORK, sys.executable, "-m", f"{options.suite}.torch_worker", *settings]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="weft-bench-")))

        def start(name: str, command: list[str], env: dict[str, str]) -> Worker:
            return stack.enter_context(closing(Worker(name, command, env, folder)))

        # Where the disk cache is on, each has an empty one, so that its first calls compile.
        caches = {name: {"WEFT_CACHE_DIR": str(folder / f"{name}-cache")} for name in names}
        weft = [start(name, ours, weft_environment() | caches[name]) for name in names]
        peer = start("PyTorch", theirs, peer_environment(tcmalloc and device == "cpu"))
        yield Sides(weft, peer, folder)
        outcome.errors += [worker.failure for worker in [*weft, peer] if worker.failure]
