"""Runs cases: starts a worker for each side, times them in turns, and compares their results.

On a GPU only one side at a time takes a step, since a first step picks its kernels by timing them.
The exception is `--prepare`, whose timings are never used.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from harness import (
    SIMULATED,
    WITHOUT_NETWORK,
    Outcome,
    Worker,
    append_record,
    ask_together,
    positive_int,
    take_turns,
    torch_device,
)
from launch import announce, inductor_cache, peer_environment, processor_flags, weft_environment
from steps import agreement, export, layers, networks, report
from steps.case import Case, Memory, Result, Side
from steps.peers import (
    ALL_PEERS,
    AVX2_SETTINGS,
    EXTRAS,
    MAX_AUTOTUNE,
    OPENVINO,
    PEERS,
    RUNTIMES,
    SWITCHED_OFF,
    WEFT,
    applies_to,
    is_compiled,
    why_left_out,
)

WARM_UPS = 5
# A stopped process wakes with cold caches and an idle device, which only a short step feels.
_SHORT_STEP_MS = 50
_MAX_STEPS_IN_A_TURN = 200
# The simulated device takes about a second over a step of the small MLP at this batch.
_SIMULATED_BATCH = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=[*ALL_PEERS, "all", "none"],
        default=["all"],
        metavar="PEER",
        help=f"'all' that suit the device, except {MAX_AUTOTUNE} (the default); 'none'; or some of "
        + ", ".join(ALL_PEERS),
    )
    parser.add_argument("--turns", type=positive_int, help="default: 10")
    parser.add_argument("--steps", type=positive_int, help="in a turn; default: from --seconds")
    parser.add_argument(
        "--seconds", type=float, help="of timing, for a side in a case; default: 2, or 0.3 on a GPU"
    )
    parser.add_argument("--warm-ups", type=positive_int, default=WARM_UPS)
    parser.add_argument(
        "--prepare", action="store_true", help="time nothing: only compile and export for the peers"
    )
    parser.add_argument("--avx2", action="store_true", help="keep the sides on the CPU to AVX2")
    parser.add_argument(
        "--first-step",
        action="store_true",
        help="also time Weft's first step, with an empty and with a warm disk cache",
    )
    parser.add_argument("--explain", action="store_true", help="list Weft's kernels for each case")
    parser.add_argument("--profile", action="store_true", help="then time each of Weft's kernels")
    parser.add_argument(
        "--switches",
        action="store_true",
        help="on a GPU, also time Weft without early start, and without the parallel branch",
    )


def _choose_peers(asked: list[str], on_gpu: bool) -> list[str]:
    for_gpu = [name for name, peer in PEERS.items() if peer.captured]
    unusable = [name for name in ALL_PEERS if name in (EXTRAS if on_gpu else for_gpu)]
    if refused := [name for name in unusable if name in asked]:
        raise SystemExit(f"bench: {', '.join(refused)} needs {'the CPU' if on_gpu else 'a GPU'}")
    if absent := [name for name in EXTRAS if name in asked and not _is_installed(name)]:
        raise SystemExit(f"bench: {', '.join(absent)} is not installed")
    usual = [name for name in ALL_PEERS if name != MAX_AUTOTUNE and name not in unusable]
    return [name for name in ALL_PEERS if name in asked or ("all" in asked and name in usual)]


def _is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def _forget_inductors_tuning() -> None:
    """Makes it time its kernels' launch settings again: it may have done so on a busy GPU."""
    for choice in inductor_cache().rglob("*.best_config"):
        choice.unlink(missing_ok=True)


def disk_cache_settings(folder: Path) -> dict[str, str]:
    return {"WEFT_CACHE": "1", "WEFT_CACHE_DIR": str(folder), "WEFT_CACHE_MAX_BYTES": ""}


def side_command(
    side: str, device: str, options: argparse.Namespace
) -> tuple[list[str], dict[str, str]]:
    """What starts a side's worker, and what that adds to the environment."""
    threads = str(options.threads)
    limits = AVX2_SETTINGS if getattr(options, "avx2", False) else {}
    if side not in ALL_PEERS:
        env = weft_environment() | limits
        if side in SWITCHED_OFF:
            env[SWITCHED_OFF[side]] = "0"
        if device == SIMULATED:
            device, env["WEFT_TEST_DEVICE"] = "cuda", "simulated"
        return [str(options.worker_dir.absolute() / "bench_steps"), device, threads], env
    env = peer_environment(side in PEERS and PEERS[side].tuned and device == "cpu") | limits
    if limits:
        # Apart, so that no choice that Inductor made by timing wider kernels is used.
        env["TORCHINDUCTOR_CACHE_DIR"] = str(inductor_cache() / "avx2")
    worker = "steps.torch_worker" if side in PEERS else "steps.runtime_worker"
    return [sys.executable, "-m", worker, side, torch_device(device), threads], env


def _instructions(avx2: bool) -> str:
    flags = processor_flags() - ({"avx512f"} if avx2 else set())
    return "AVX-512" if "avx512f" in flags else "AVX2" if "avx2" in flags else "SSE"


def _small_enough_to_simulate(case: Case) -> Case:
    workload = "mlp" if case.workload in networks.NETWORKS else case.workload
    notes = (f"in place of {case}",)
    return replace(case, workload=workload, batch=_SIMULATED_BATCH, notes=notes, least_bytes=None)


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


def _load_command(case: Case) -> str:
    return f"load {case.workload} {case.mode} {case.dtype} weights batch"


@dataclass(eq=False)
class _Trial:
    """A case whose workers have started."""

    case: Case
    folder: Path
    workers: list[Worker]
    cleanup: ExitStack
    result: Result
    memory_before: dict[str, int] = field(default_factory=dict)


class Comparison:
    def __init__(self, options: argparse.Namespace, device: str, with_memory: bool = True) -> None:
        self.options = options
        self.device = device
        self.with_memory = with_memory
        self.on_gpu = device != "cpu"
        if options.avx2 and (self.on_gpu or "avx2" not in processor_flags()):
            raise SystemExit("bench: --avx2 needs the device to be a CPU that has AVX2")
        self.peers = _choose_peers(options.peers, self.on_gpu)
        # PyTorch takes seconds to start, so one process of each peer serves all cases, unless its
        # memory is measured, for which only a fresh one will do.
        self.sharing = not with_memory
        self.outcome = Outcome()
        self._cleanup = ExitStack()
        self._shared_folder = self._make_folder(self._cleanup)
        self._shared_peers: dict[str, Worker] = {}

    def spawn(self, side: str, folder: Path) -> Worker:
        command, env = side_command(side, self.device, self.options)
        if self.options.switches and side not in ALL_PEERS:
            # Through one disk cache, all of Weft's sides run the algorithms that the first chose.
            env |= disk_cache_settings(folder / "cache")
        # A GPU host may not allow `unshare`, and runs nothing there but PyTorch.
        if side in ALL_PEERS and not self.on_gpu:
            command = [*WITHOUT_NETWORK, *command]
        return Worker(side, command, env, folder)

    def _left_out(self, case: Case) -> dict[str, str]:
        reasons = {
            name: why_left_out(name, case.dtype, processor_flags(), self.options.avx2)
            if _is_installed(name)
            else "it is not installed"
            for name in self.peers
            if name in EXTRAS and applies_to(name, case.mode)
        }
        return {name: reason for name, reason in reasons.items() if reason}

    def _peers(self, case: Case) -> list[str]:
        left_out = self._left_out(case)
        return [name for name in self.peers if applies_to(name, case.mode) and name not in left_out]

    def _sides(self, case: Case) -> list[str]:
        peers = self._peers(case)
        if self.options.prepare:
            return list(filter(is_compiled, peers))
        return [*peers, *(SWITCHED_OFF if self.options.switches and self.on_gpu else []), WEFT]

    def _waves(self, cases: Sequence[Case]) -> Iterator[list[Case]]:
        """On a GPU a worker takes longer to start than to time, so one starts on every core."""
        most_workers = len(os.sched_getaffinity(0)) if self.on_gpu and not self.sharing else 0
        wave: list[Case] = []
        for case in cases:
            if wave and sum(len(self._sides(each)) for each in [*wave, case]) > most_workers:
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
        own = self._cleanup.enter_context(ExitStack())
        folder = self._shared_folder if self.sharing else self._make_folder(own)
        workers = [
            self._shared_peer(side)
            if self.sharing and side in PEERS
            else own.enter_context(closing(self.spawn(side, folder)))
            for side in self._sides(case)
        ]
        return _Trial(case, folder, workers, own, Result(case, [], left_out=self._left_out(case)))

    def _write_problem(self, trial: _Trial) -> None:
        trial.result.input_shape = write_problem(
            trial.folder, trial.case.workload, trial.case.batch
        )

    def _export(self, trial: _Trial) -> None:
        case = trial.case
        for runtime in (name for name in self._peers(case) if name in RUNTIMES):
            try:
                export.link_exported(runtime, case.workload, case.batch, trial.folder)
            except subprocess.CalledProcessError:
                trial.result.errors.append(f"the model could not be exported for {runtime}")

    def _load(self, trials: list[_Trial]) -> None:
        for trial in trials:
            for worker in trial.workers:
                trial.memory_before[worker.name] = 0 if self.on_gpu else worker.resident_bytes()
                worker.send(_load_command(trial.case))
        for trial in trials:
            for worker in trial.workers:
                worker.receive()

    def _compare_results(self, trial: _Trial) -> dict[str, dict[str, float]]:
        """Compares each side with the first. All are warm, so this checks what was timed."""
        if len(trial.workers) == 1:
            return {}
        device = torch_device(self.device)
        start = load_file(trial.folder / "weights", device)
        first, reference = "", None
        found = {}
        for worker in trial.workers:
            # Each has a file of its own, since a loaded tensor may still be reading it.
            worker.ask(f"first_step {worker.name}.result")
            if worker.failure:
                continue
            results = load_file(trial.folder / f"{worker.name}.result", device)
            if reference is None:
                first, reference = worker.name, results
                continue
            found[worker.name] = figures = agreement.differences(results, reference, start)
            agrees = agreement.within(figures, trial.case.bounds)
            if worker.name == WEFT:
                trial.result.agrees = agrees
            if not agrees:
                bounds = {name: trial.case.bounds[name] for name in figures}
                trial.result.errors.append(
                    f"the first step of {worker.name} differs from that of {first} by "
                    f"{agreement.describe(figures)}; the bounds are {agreement.describe(bounds)}"
                )
            elif worker.name == WEFT:
                print(f"First steps agree: {agreement.describe(figures)}")
        return found

    def _steps_in_a_turn(self, step_ms: float, turns: int) -> int:
        seconds = self.options.seconds or (0.3 if self.on_gpu else 2)
        fitting = 1 if self.device == SIMULATED else round(seconds * 1e3 / turns / step_ms)
        return int(self.options.steps or max(1, min(fitting, _MAX_STEPS_IN_A_TURN)))

    def _peak_memory(self, worker: Worker) -> int:
        return int(sum(worker.ask("gpu_peak"))) if self.on_gpu else worker.peak_resident_bytes()

    def _time_first_steps(self, trial: _Trial) -> None:
        """In two new processes. The first fills the disk cache that the second finds."""
        result = trial.result
        command, env = side_command(WEFT, self.device, self.options)
        env |= disk_cache_settings(trial.folder / "first-step-cache")
        for state in ("empty", "warm"):
            with closing(Worker(f"{WEFT}, {state} cache,", command, env, trial.folder)) as worker:
                worker.ask(_load_command(trial.case))
                times = worker.ask("time 1")
                worker.finish()
            if worker.failure:
                result.errors.append(worker.failure)
                return
            result.first_step_extra_s[state] = (times[0] - result.sides[WEFT].timing.mean) / 1e3

    def _measure(self, trial: _Trial) -> None:
        print()
        self._load([trial])
        warm_ups = {}
        for worker in trial.workers:
            warm_ups[worker.name] = worker.ask(f"time {self.options.warm_ups}")
            if self.on_gpu:
                worker.ask("reset_gpu_peak")
            else:
                worker.reset_peak_resident()
        step_ms = {name: min(times, default=1.0) for name, times in warm_ups.items()}
        turns = self.options.turns or (1 if self.device == SIMULATED else 10)
        timings = take_turns(
            trial.workers,
            turns,
            steps={name: self._steps_in_a_turn(ms, turns) for name, ms in step_ms.items()},
            untimed=2 if self.on_gpu else 1 if min(step_ms.values()) < _SHORT_STEP_MS else 0,
        )
        peaks = {worker.name: self._peak_memory(worker) for worker in trial.workers}
        result, weft = trial.result, trial.workers[-1]
        if self.options.explain:
            weft.ask("explain")
        if self.options.profile:
            weft.ask("profile profile.txt")
            result.profile = None if weft.failure else (trial.folder / "profile.txt").read_text()
            print(result.profile or "")
        try:
            # After the memory is read, since this holds second copies of the weights.
            differences = self._compare_results(trial)
        except Exception as error:  # The times are worth keeping all the same.
            differences = {}
            result.errors.append(f"the results could not be compared: {error!r}")
        weft.finish()

        for name, timing in timings.items():
            memory = Memory(trial.memory_before[name], peaks[name]) if self.with_memory else None
            result.sides[name] = Side(timing, memory, warm_ups[name], differences.get(name, {}))
        if self.options.first_step and WEFT in result.sides:
            self._time_first_steps(trial)
        report.print_ratios(result)

    def _run_wave(self, cases: list[Case]) -> Iterator[Result]:
        trials = [self._spawn_all(case) for case in cases]
        for trial in trials:
            self._write_problem(trial)
            self._export(trial)
        everyone = [worker for trial in trials for worker in trial.workers]
        ask_together(everyone, "ready")
        if self.options.prepare:
            self._load(trials)
            ask_together(everyone, "prepare")
        for trial in trials:
            if self.options.prepare:
                print(f"Prepared {trial.case}")
            else:
                self._measure(trial)
            sys.stdout.flush()
            trial.result.errors += [worker.failure for worker in trial.workers if worker.failure]
            self.outcome.errors += [f"{trial.case}: {error}" for error in trial.result.errors]
            if not self.options.prepare:
                yield trial.result
            trial.cleanup.close()

    def run(self, cases: Sequence[Case], bandwidth: float | None = None) -> Outcome:
        """Measures and reports. `bandwidth` is the memory's, in bytes a second."""
        # This process only compares results; with one thread it leaves none spinning.
        torch.set_num_threads(1)
        running = [name for name in self.peers if any(name in self._peers(c) for c in cases)]
        facts = {"precision": "float32 with TF32 convolutions" if self.on_gpu else "float32"}
        if not self.on_gpu:
            facts["instructions"] = _instructions(self.options.avx2)
        facts |= {name: version(name) for name in running if name in EXTRAS}
        setup = announce(self.device, self.options.threads, **facts)
        print(f"Peers: {', '.join(running) or 'none'}", flush=True)
        if self.options.avx2 and OPENVINO in running and "avx512f" in processor_flags():
            print("OpenVINO's linear layers and element-wise kernels may still use AVX-512.")
        if bandwidth:
            print(f"Memory bandwidth: {bandwidth / 1e9:.1f} GB/s", flush=True)
        if self.device == SIMULATED:
            cases = [_small_enough_to_simulate(case) for case in cases]
        if self.on_gpu and not self.options.prepare:
            _forget_inductors_tuning()

        results = []
        with self._cleanup:
            for result in chain.from_iterable(map(self._run_wave, self._waves(cases))):
                results.append(result)
                record = {**setup, **report.to_json(result, bandwidth)}
                append_record(self.options.records, "case", record)
        if results:
            report.print_table(results, self.on_gpu, bandwidth)
        verdicts = report.judge(results)
        if verdicts:
            print("\nTargets", *verdicts, sep="\n")
        self.outcome.fast_enough = all(verdict.passed for verdict in verdicts)
        self.outcome.data = {
            **setup,
            "kept_to_avx2": self.options.avx2,
            "bandwidth_bytes_per_s": bandwidth,
            "cases": [report.to_json(result, bandwidth) for result in results],
            "groups": report.groups_to_json(results),
            "targets": [{**asdict(verdict), "passed": verdict.passed} for verdict in verdicts],
        }
        return self.outcome
