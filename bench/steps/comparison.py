"""Runs cases: starts a worker for each side, times them in turns, and compares their results."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from harness import Outcome, Worker, device_name, find_tcmalloc, positive_int, take_turns
from steps import agreement, layers, networks, report
from steps.case import Case, Memory, Result, Side
from steps.peers import PEERS, WEFT, is_compiled

# A stopped process wakes with cold caches and an idle device, which only a short step feels.
_SHORT_STEP_MS = 50
_MAX_STEPS_IN_A_TURN = 200
# Workers that start together compile together, and each takes over 1 GiB of the host's memory.
_WORKERS_PER_CORE = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=[*PEERS, "all", "none"],
        default=["all"],
        metavar="PEER",
        help=f"'all' that suit the device (the default), 'none', or some of {', '.join(PEERS)}",
    )
    parser.add_argument("--turns", type=positive_int, help="default: 5, or 10 on a GPU")
    parser.add_argument("--steps", type=positive_int, help="in a turn; default: from --seconds")
    parser.add_argument(
        "--seconds", type=float, help="of timing, for a side in a case; default: 2, or 0.3 on a GPU"
    )
    parser.add_argument("--warm-ups", type=positive_int, default=5)
    parser.add_argument(
        "--prepare", action="store_true", help="time nothing: only fill torch.compile's cache"
    )
    parser.add_argument("--explain", action="store_true", help="list Weft's kernels for each case")


def _choose_peers(asked: list[str], on_gpu: bool) -> list[str]:
    usable = [name for name, peer in PEERS.items() if on_gpu or not peer.captured]
    if unusable := set(asked) - {*usable, "all", "none"}:
        raise SystemExit(f"bench: {', '.join(sorted(unusable))} needs a GPU")
    return [name for name in usable if name in asked or "all" in asked]


def _inductor_cache() -> str:
    ours = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weft-dev/inductor"
    return os.path.abspath(os.environ.get("WEFT_BENCH_CACHE") or ours)


def side_command(
    side: str, device: str, options: argparse.Namespace
) -> tuple[list[str], dict[str, str]]:
    """What starts a side's worker, and what that adds to the environment."""
    settings = [device, str(options.threads)]
    if side == WEFT:
        # The worker runs in a temporary folder.
        paths = {name: os.environ.get(name, "") for name in ("WEFT_PROFILE", "WEFT_DUMP")}
        env = {name: os.path.abspath(p) for name, p in paths.items() if p not in ("", "0", "1")}
        return [str(options.worker_dir.absolute() / "bench_steps"), *settings], env
    folders = [str(Path(__file__).resolve().parents[1]), os.environ.get("PYTHONPATH")]
    env = {
        "PYTHONPATH": os.pathsep.join(filter(None, folders)),
        "TORCHINDUCTOR_CACHE_DIR": _inductor_cache(),
        "TORCHINDUCTOR_COMPILE_THREADS": str(min(8, len(os.sched_getaffinity(0)))),
    }
    if PEERS[side].tuned and device == "cpu":
        env["LD_PRELOAD"] = find_tcmalloc()
    return [sys.executable, "-m", "steps.torch_worker", side, *settings], env


def write_problem(folder: Path, workload: str, batch: int) -> list[int]:
    """Writes the files `weights` and `batch`, and returns the input's shape."""
    torch.manual_seed(0)
    if workload in networks.NETWORKS:
        weights, data = networks.make_weights(workload), networks.make_batch(workload, batch)
    else:
        weights, data = layers.make_tensors(workload, batch)
    save_file(weights, folder / "weights")
    save_file(data, folder / "batch")
    main_input = {**weights, **data}.get("input")
    return [batch, layers.ROW] if main_input is None else list(main_input.shape)


@dataclass(eq=False)
class _Trial:
    """A case whose workers have started."""

    case: Case
    folder: Path
    workers: list[Worker]
    cleanup: ExitStack
    input_shape: list[int] = field(default_factory=list)
    memory_before: dict[str, int] = field(default_factory=dict)
    warm_ups: dict[str, list[float]] = field(default_factory=dict)


class Comparison:
    def __init__(self, options: argparse.Namespace, device: str, with_memory: bool = True) -> None:
        self.options = options
        self.device = device
        self.with_memory = with_memory
        self.on_gpu = device != "cpu"
        self.peers = _choose_peers(options.peers, self.on_gpu)
        self.outcome = Outcome()
        self._cleanup = ExitStack()
        self._shared_folder = self._make_folder(self._cleanup)
        self._shared_peers: dict[str, Worker] = {}

    def spawn(self, side: str, folder: Path) -> Worker:
        return Worker(side, *side_command(side, self.device, self.options), folder)

    def _sides(self, case: Case) -> list[str]:
        peers = [name for name in self.peers if case.mode == "backward" or not PEERS[name].joint]
        return list(filter(is_compiled, peers)) if self.options.prepare else [*peers, WEFT]

    def _waves(self, cases: Sequence[Case]) -> Iterator[list[Case]]:
        """Starting a worker takes longer than timing it on a GPU, so start all that fit there."""
        free = torch.cuda.mem_get_info(self.device)[0] if self.on_gpu else 0
        most_workers = _WORKERS_PER_CORE * len(os.sched_getaffinity(0))
        wave: list[Case] = []
        for case in cases:
            sizes = [each.gpu_bytes for each in [*wave, case] for _ in self._sides(each)]
            if wave and (sum(sizes) > free or len(sizes) > most_workers):
                yield wave
                wave = []
            wave.append(case)
        yield wave

    @staticmethod
    def _make_folder(cleanup: ExitStack) -> Path:
        return Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="weft-bench-")))

    def _shared_peer(self, side: str) -> Worker:
        if side not in self._shared_peers or self._shared_peers[side].failure:
            worker = self.spawn(side, self._shared_folder)
            self._shared_peers[side] = self._cleanup.enter_context(closing(worker))
        return self._shared_peers[side]

    def _spawn_all(self, case: Case) -> _Trial:
        # PyTorch takes seconds to start, so where cases run one at a time it serves them all,
        # unless its memory is measured, for which only a fresh process will do.
        sharing = not (self.with_memory or self.on_gpu)
        own = self._cleanup.enter_context(ExitStack())
        folder = self._shared_folder if sharing else self._make_folder(own)
        workers = [
            self._shared_peer(side)
            if sharing and side != WEFT
            else own.enter_context(closing(self.spawn(side, folder)))
            for side in self._sides(case)
        ]
        return _Trial(case, folder, workers, own)

    def _load(self, trials: list[_Trial]) -> None:
        for trial in trials:
            trial.input_shape = write_problem(trial.folder, trial.case.workload, trial.case.batch)
        for trial in trials:
            case = trial.case
            for worker in trial.workers:
                worker.ask("ready")
                trial.memory_before[worker.name] = 0 if self.on_gpu else worker.resident_bytes()
                worker.send(f"load {case.workload} {case.mode} {case.dtype} weights batch")
        for trial in trials:
            for worker in trial.workers:
                worker.receive()

    def _take_first_steps(self, trials: list[_Trial]) -> None:
        """A first step picks kernels by timing them, so it needs the device to itself.

        Those of torch.compile may overlap the others on a GPU: they spend their minute on the host.
        """
        everyone = [(trial, worker) for trial in trials for worker in trial.workers]
        overlapping = [(t, w) for t, w in everyone if self.on_gpu and is_compiled(w.name)]
        for _, worker in overlapping:
            worker.send("time 1")
        for trial, worker in everyone:
            if (trial, worker) not in overlapping:
                trial.warm_ups[worker.name] = worker.ask("time 1")
        for trial, worker in overlapping:
            trial.warm_ups[worker.name] = worker.receive()

    def _compare_results(self, trial: _Trial) -> dict[str, dict[str, float]]:
        """Compares each side with the first peer. All are warm, so this checks what was timed."""
        if len(trial.workers) == 1:
            return {}
        start = load_file(trial.folder / "weights", self.device)
        reference = None
        found = {}
        for worker in trial.workers:
            # Each has a file of its own, since a loaded tensor may still be reading it.
            worker.ask(f"first_step {worker.name}.result")
            if worker.failure:
                continue
            results = load_file(trial.folder / f"{worker.name}.result", self.device)
            if reference is None:
                reference = results
                continue
            found[worker.name] = figures = agreement.differences(results, reference, start)
            if not agreement.within(figures, trial.case.bounds):
                bounds = {name: trial.case.bounds[name] for name in figures}
                self.outcome.errors.append(
                    f"{trial.case}: the first step of {worker.name} differs from PyTorch's by "
                    f"{agreement.describe(figures)}; the bounds are {agreement.describe(bounds)}"
                )
            elif worker.name == WEFT:
                print(f"First steps agree: {agreement.describe(figures)}")
        return found

    def _steps_in_a_turn(self, step_ms: float, turns: int) -> int:
        seconds = self.options.seconds or (0.3 if self.on_gpu else 2)
        fitting = round(seconds * 1e3 / turns / step_ms)
        return int(self.options.steps or max(1, min(fitting, _MAX_STEPS_IN_A_TURN)))

    def _peak_memory(self, worker: Worker) -> int:
        return int(sum(worker.ask("gpu_peak"))) if self.on_gpu else worker.peak_resident_bytes()

    def _measure(self, trial: _Trial) -> Result:
        print()
        for worker in trial.workers:
            trial.warm_ups[worker.name] += worker.ask(f"time {self.options.warm_ups - 1}")
            if self.on_gpu:
                worker.ask("reset_gpu_peak")
            else:
                worker.reset_peak_resident()
        step_ms = {name: min(times, default=1.0) for name, times in trial.warm_ups.items()}
        turns = self.options.turns or (10 if self.on_gpu else 5)
        timings = take_turns(
            trial.workers,
            turns,
            steps={name: self._steps_in_a_turn(ms, turns) for name, ms in step_ms.items()},
            untimed=2 if self.on_gpu else 1 if min(step_ms.values()) < _SHORT_STEP_MS else 0,
        )
        peaks = {worker.name: self._peak_memory(worker) for worker in trial.workers}
        weft = trial.workers[-1]
        if self.options.explain:
            weft.ask("explain")
        # After the memory is read, since this holds second copies of the weights.
        differences = self._compare_results(trial)
        weft.finish()

        result = Result(trial.case, trial.input_shape)
        for name, timing in timings.items():
            memory = Memory(trial.memory_before[name], peaks[name]) if self.with_memory else None
            result.sides[name] = Side(
                timing, memory, trial.warm_ups[name], differences.get(name, {})
            )
        report.print_ratios(result)
        return result

    def _run_wave(self, cases: list[Case]) -> Iterator[Result]:
        trials = [self._spawn_all(case) for case in cases]
        self._load(trials)
        self._take_first_steps(trials)
        for trial in trials:
            if self.options.prepare:
                print(f"Prepared {trial.case}")
            else:
                yield self._measure(trial)
            sys.stdout.flush()
            failures = [worker.failure for worker in trial.workers if worker.failure]
            self.outcome.errors += [f"{trial.case}: {failure}" for failure in failures]
            trial.cleanup.close()

    def run(self, cases: Sequence[Case], bandwidth: float | None = None) -> Outcome:
        """Measures and reports. `bandwidth` is the memory's, in bytes a second."""
        # This process only compares results; with one thread it leaves none spinning.
        torch.set_num_threads(1)
        setup = {
            "device": device_name(self.device),
            "threads": self.options.threads,
            "precision": "float32 with TF32 convolutions" if self.on_gpu else "float32",
            "pytorch": torch.__version__,
        }
        print("{device}, {threads} threads, {precision}, PyTorch {pytorch}".format(**setup))
        running = [name for name in self.peers if any(name in self._sides(c) for c in cases)]
        print(f"Peers: {', '.join(running) or 'none'}", flush=True)
        if bandwidth:
            print(f"Memory bandwidth: {bandwidth / 1e9:.1f} GB/s", flush=True)

        with self._cleanup:
            results = [result for wave in self._waves(cases) for result in self._run_wave(wave)]
        if results:
            report.print_table(results, self.on_gpu, bandwidth)
        verdicts = report.judge(results)
        if verdicts:
            print("\nTargets", *verdicts, sep="\n")
        self.outcome.fast_enough = all(verdict.passed for verdict in verdicts)
        self.outcome.data = {
            **setup,
            "bandwidth_bytes_per_s": bandwidth,
            "cases": [report.to_json(result, bandwidth) for result in results],
            "targets": [{**asdict(verdict), "passed": verdict.passed} for verdict in verdicts],
        }
        return self.outcome
