"""decoding, encoders, a force field and a ResNet, with a size that was never seen on every call"""

from __future__ import annotations

import argparse
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors.torch import load_file

from harness import (
    SIMULATED,
    WITHOUT_NETWORK,
    Outcome,
    Worker,
    append_record,
    ask_together,
    choose_device,
    positive_int,
    take_turns,
)
from launch import announce, peer_environment, weft_environment
from sizes import report
from sizes.cases import CASES, WARM_UPS
from sizes.inputs import load_inputs
from sizes.report import Probe, Result, Side
from steps import agreement
from steps.peers import WEFT

_PEERS = list(report.TARGETS)
# The first compiles and tunes, and the second may pack the weights.
_FIXED_WARM_UPS = 4
# No case that trains has a ReLU for rounding to flip, so gradients are as exact as outputs.
_GRADIENT_BOUND = 1e-4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cases",
        nargs="+",
        choices=CASES,
        default=[name for name, case in CASES.items() if case.dtype == "float32"],
        metavar="CASE",
        help=f"some of {', '.join(CASES)} (default: those in float32)",
    )
    parser.add_argument("--peers", nargs="+", choices=[*_PEERS, "none"], default=_PEERS)
    parser.add_argument("--seed", type=int, default=0, help="draws the weights, sizes and inputs")
    parser.add_argument("--turns", type=positive_int, default=5)
    parser.add_argument("--steps", type=positive_int, help="in a turn; default: by the case")
    parser.add_argument(
        "--prepare", action="store_true", help="time nothing: only fill torch.compile's cache"
    )
    parser.add_argument("--explain", action="store_true", help="list Weft's kernels for each case")


class _Sides:
    """Starts the sides' processes, in the folder through which they exchange files."""

    def __init__(self, options: argparse.Namespace, device: str, cleanup: ExitStack) -> None:
        self.options = options
        self.device = device
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="weft-bench-")))
        self._cleanup = cleanup
        self._peers: dict[str, Worker] = {}

    def weft(self, name: str, cleanup: ExitStack, disk_cache: bool) -> Worker:
        """A new process, which inherits no program and no knowledge of which sizes vary."""
        env = weft_environment() | {
            "WEFT_DEVICE": self.device,
            "WEFT_NUM_THREADS": str(self.options.threads),
            "WEFT_CACHE": str(int(disk_cache)),
            "WEFT_CACHE_DIR": cleanup.enter_context(tempfile.TemporaryDirectory(dir=self.folder)),
        }
        command = [str(self.options.worker_dir.absolute() / "bench_sizes")]
        return cleanup.enter_context(closing(Worker(name, command, env, self.folder)))

    def peer(self, name: str) -> Worker:
        """PyTorch takes seconds to start, so one process of each peer serves all cases."""
        if name not in self._peers or self._peers[name].failure:
            settings = [name, self.device, str(self.options.threads)]
            command = [*WITHOUT_NETWORK, sys.executable, "-m", "sizes.torch_worker", *settings]
            env = peer_environment(with_tcmalloc=self.device == "cpu")
            worker = Worker(name, command, env, self.folder)
            self._peers[name] = self._cleanup.enter_context(closing(worker))
        return self._peers[name]


def _programs(worker: Worker) -> int:
    return int(sum(worker.ask("programs")))


class _Trial:
    """One case, with its workers loaded."""

    def __init__(self, name: str, peers: list[str], sides: _Sides, cleanup: ExitStack) -> None:
        self.sides = sides
        self.options = options = sides.options
        self.cleanup = cleanup
        self.result = Result(name)
        self.steps: int = options.steps or CASES[name].calls_in_a_turn
        # The disk cache is on, as it is for users, so that a new size pays for what it writes.
        self.weft = sides.weft(WEFT, cleanup, disk_cache=True)
        self.peers = [sides.peer(peer) for peer in peers]
        # One for the last size of each turn.
        self.fixed: list[Worker] = []
        self.weft.ask(f"load {name} {options.seed}")
        # The results of one more call are compared.
        self.weft.ask(f"save {WARM_UPS + options.turns * self.steps + 1}")
        if self.weft.failure:
            raise SystemExit(f"bench: {name}: {self.weft.failure}")
        self.result.sizes = [each.size for each in load_inputs(sides.folder / "inputs")]
        ask_together(self.peers, f"load {name}")

    def _last_call(self, turn: int) -> int:
        return WARM_UPS + (turn + 1) * self.steps - 1

    def _start_fixed(self) -> None:
        for turn in range(self.options.turns):
            call = self._last_call(turn)
            name = f"{WEFT} fixed at {self.result.sizes[call]}"
            worker = self.sides.weft(name, self.cleanup, disk_cache=False)
            self.fixed.append(worker)
            worker.ask(f"fix {self.result.name} {self.options.seed} {call}")
            worker.ask(f"time {_FIXED_WARM_UPS}")

    def measure(self) -> None:
        workers = [*self.peers, self.weft]
        # One at a time, since Weft picks some of its kernels by timing them.
        warm_ups = {worker: worker.ask(f"time {WARM_UPS}") for worker in workers}
        early = {worker: _programs(worker) for worker in workers}
        self._start_fixed()
        steps = {worker.name: self.steps for worker in workers}
        steps |= {worker.name: max(1, self.steps // 4) for worker in self.fixed}
        timings = take_turns([*workers, *self.fixed], self.options.turns, steps, untimed=0)
        for worker in workers:
            programs = _programs(worker)
            if not worker.failure:
                timing, late = timings[worker.name], programs - early[worker]
                self.result.sides[worker.name] = Side(timing, warm_ups[worker], programs, late)
        for turn, worker in enumerate(self.fixed):
            if WEFT in timings and worker.name in timings:
                size = self.result.sizes[self._last_call(turn)]
                new_ms = timings[WEFT].turns[turn][-1]
                self.result.probes.append(Probe(size, new_ms, timings[worker.name].median))
        if self.options.explain:
            self.weft.ask("explain")

    def compare_results(self) -> None:
        """Compares each side with the first, at one more new size. That checks what was timed."""
        found = {}
        for worker in [*self.peers, self.weft]:
            worker.ask(f"results {worker.name}.result")
            if not worker.failure:
                found[worker.name] = load_file(self.sides.folder / f"{worker.name}.result")
        network = "resnet50" if self.result.name == "resnet" else self.result.name
        dtype, on_gpu = CASES[self.result.name].dtype, self.sides.device != "cpu"
        bounds = {**agreement.network_bounds(network, dtype, on_gpu), "gradient": _GRADIENT_BOUND}
        first, *others = found or [""]
        for name in others:
            figures = agreement.differences(found[name], found[first], start={})
            self.result.differences[name] = figures
            if agreement.within(figures, bounds):
                print(f"  {name} agrees with {first}: {agreement.describe(figures)}")
            else:
                limits = agreement.describe({kind: bounds[kind] for kind in figures})
                self.result.errors.append(
                    f"{name} differs from {first} by {agreement.describe(figures)}; "
                    f"the bounds are {limits}"
                )

    def run(self) -> Result:
        if self.options.prepare:
            ask_together(self.peers, f"time {len(self.result.sizes)}")
            print(f"Prepared {self.result.name}; graphs: {sum(map(_programs, self.peers))}")
        else:
            self.measure()
            report.print_result(self.result)
            self.compare_results()
        self.weft.finish()
        everyone = [*self.peers, self.weft, *self.fixed]
        self.result.errors += [worker.failure for worker in everyone if worker.failure]
        sys.stdout.flush()
        return self.result


def run(options: argparse.Namespace) -> Outcome:
    device = choose_device(options.device)
    if device == SIMULATED:
        raise SystemExit("bench: the models of this suite are too large for the simulated device")
    # This process only compares results; with one thread it leaves none spinning.
    torch.set_num_threads(1)
    peers = ["compile"] if options.prepare else [name for name in _PEERS if name in options.peers]
    setup = announce(device, options.threads, seed=options.seed)

    outcome = Outcome()
    results = []
    with ExitStack() as cleanup:
        sides = _Sides(options, device, cleanup)
        for name in dict.fromkeys(options.cases):
            with ExitStack() as own:
                result = _Trial(name, peers, sides, own).run()
            results.append(result)
            outcome.errors += [f"{name}: {error}" for error in result.errors]
            append_record(options.records, "sizes", {**setup, **report.to_json(result)})
    verdicts = [verdict for result in results for verdict in report.judge(result)]
    if verdicts:
        print("\nTargets", *verdicts, sep="\n")
    outcome.fast_enough = all(verdict.passed for verdict in verdicts)
    outcome.data = {
        **setup,
        "cases": [report.to_json(result) for result in results],
        "targets": [{**asdict(verdict), "passed": verdict.passed} for verdict in verdicts],
    }
    return outcome
