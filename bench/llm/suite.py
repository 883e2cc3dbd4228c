"""a pretrained language model: prompts, decoding and perplexity beside llama.cpp; LoRA; loading"""

# The workers answer these commands:
#
#   load PRECISION          loads the model, and gives the bytes of its weights
#   prompt N                makes an iteration a prompt of N tokens
#   decode N COUNT          makes it COUNT single tokens after such a prompt, timed by the token
#   lora N LR ADAPTERS      makes it a training step on N tokens
#   time COUNT              gives the milliseconds of that many iterations
#   result                  gives the last logits, or the loss of every step
#   quality N WINDOWS PRECISION...
#                           gives, for each window of N tokens and each precision: the loss, the KL
#                           divergence from the first precision, and the bytes of the weights

from __future__ import annotations

import argparse
import math
import os
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from harness import (
    WITHOUT_NETWORK,
    Outcome,
    Worker,
    append_record,
    choose_device,
    device_name,
    positive_int,
    take_turns,
)
from launch import peer_environment, weft_environment
from llm import cases
from llm.cases import LLAMA_CPP, PRECISIONS, PYTORCH, RACES, precision_in_words
from steps.peers import WEFT

sys.path.append(str(Path(__file__).resolve().parents[2]))

from scripts.environment import llama_cpp_python

# Weft's first iteration compiles and tunes, and its second packs the weights.
_WARM_UPS = {WEFT: 2, LLAMA_CPP: 1, PYTORCH: 1}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--cases", nargs="+", choices=cases.CASES, default=cases.CASES)
    add("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS, help="8 and 4 are bits")
    add("--activations", choices=PRECISIONS[:2], default="bfloat16", help="beside 8 and 4 bits")
    add("--turns", type=positive_int, help="default: by the case")
    add("--windows", type=positive_int, default=16, help="of 512 tokens, for perplexity")
    add("--text", type=Path, metavar="FILE", help="default: Python's language reference")
    add("--no-peer", action="store_true", help="time Weft alone")
    add("--explain", action="store_true", help="list Weft's kernels for each timed case")
    add("--profile", action="store_true", help="time each of them over one more iteration")


class _Run:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.folder = folder
        self.device = choose_device(options.device)
        self.outcome = Outcome()
        for name in ("config.json", "model.safetensors", "tokenizer.json"):
            self.model = Path(hf_hub_download(cases.MODEL, name)).parent
        text = options.text.read_text("utf-8-sig") if options.text else "\n".join(topics.values())
        ids = Tokenizer.from_file(str(self.model / "tokenizer.json")).encode(text).ids
        (folder / "tokens").write_text(" ".join(map(str, ids)))
        if len(ids) <= max(options.windows * cases.PERPLEXITY_WINDOW, 2048):
            raise SystemExit(f"bench: the text's {len(ids)} tokens are too few")

    def _start(self, side: str, cleanup: ExitStack) -> Worker:
        threads = str(self.options.threads)
        inputs = [str(self.model), "tokens"]
        if side == WEFT:
            command = [str(self.options.worker_dir.absolute() / "bench_llm"), *inputs]
            command.append(self.options.activations)
            env = weft_environment() | {"WEFT_DEVICE": self.device, "WEFT_NUM_THREADS": threads}
        elif side == PYTORCH:
            command = [sys.executable, "-m", "llm.torch_worker", *inputs, threads, self.device]
            env = peer_environment(with_tcmalloc=self.device == "cpu")
        else:
            python = llama_cpp_python(Path(os.environ["CONDA_PREFIX"]))
            command = [str(python), "-m", "llm.llama_worker", *inputs, threads]
            env = peer_environment(with_tcmalloc=False) | {"OPENBLAS_NUM_THREADS": "1"}
        if side != WEFT:
            command = [*WITHOUT_NETWORK, *command]
        return cleanup.enter_context(closing(Worker(side, command, env, self.folder)))

    def _sides(self, peer: str) -> list[str]:
        """llama.cpp is built for the processor, so it is no peer of a GPU."""
        alone = self.options.no_peer or (peer == LLAMA_CPP and self.device != "cpu")
        return [WEFT] if alone else [WEFT, peer]

    def _failed(self, title: str, workers: list[Worker]) -> bool:
        failures = [f"{title}: {worker.failure}" for worker in workers if worker.failure]
        self.outcome.errors += failures
        return bool(failures)

    def _compare(self, title: str, ours: list[float], theirs: list[float], bound: float) -> float:
        count = min(len(ours), len(theirs))
        apart = math.dist(ours[:count], theirs[:count]) / math.hypot(*theirs[:count])
        if not apart <= bound:
            self.outcome.errors.append(f"{title}: the results are {apart:.2g} apart, over {bound}")
        return apart

    def race(self, name: str, precision: str) -> dict[str, Any]:
        race = RACES[name]
        title = f"{name}, {precision_in_words(precision)}"
        data: dict[str, Any] = {"case": name, "precision": precision}
        with ExitStack() as cleanup:
            workers = []
            for side in self._sides(race.peer):
                workers.append(worker := self._start(side, cleanup))
                worker.ask(f"load {precision}")
                for chosen in worker.ask(race.command):
                    data["peer_settings"] = str(cases.LLAMA_SETTINGS[int(chosen)])
                worker.ask(f"time {_WARM_UPS[side]}")
                worker.reset_peak_resident()
            timings = take_turns(workers, self.options.turns or race.turns, steps=1, untimed=0)
            peaks = {worker.name: worker.peak_resident_bytes() for worker in workers}
            results = [worker.ask("result") for worker in workers]
            if self.options.explain:
                workers[0].ask("explain")
            if self.options.profile:
                workers[0].ask("profile 1")
            if self._failed(title, workers):
                return data

        data |= {"ms": {side: timing.samples for side, timing in timings.items()}, "peak": peaks}
        row = f"{title:24}" + "".join(f"{s} {t.median:.2f} ms  " for s, t in timings.items())
        if race.peer in timings:
            bounds = cases.LOSS_AGREEMENT if race.peer == PYTORCH else cases.AGREEMENT
            data["distance"] = self._compare(title, results[0], results[1], bounds[precision])
            data["ratio"] = ratio = timings[race.peer].median / timings[WEFT].median
            target = race.targets[precision]
            row += f"{ratio:.2f}x {self.outcome.mark(ratio >= target)} target {target:g}"
            row += f"  ({data['peer_settings']})" if "peer_settings" in data else ""
        if race.peer == PYTORCH and self.device == "cpu":
            row += f"\n{'  peak memory':24}"
            row += "".join(f"{side} {peak / 2**20:.0f} MiB  " for side, peak in peaks.items())
            row += self.outcome.mark(peaks[WEFT] <= peaks[PYTORCH]) if PYTORCH in peaks else ""
        print(row, flush=True)
        return data

    def _quality(self, side: str, precisions: list[str]) -> dict[str, dict[str, float]]:
        with ExitStack() as cleanup:
            worker = self._start(side, cleanup)
            sizes = f"{cases.PERPLEXITY_WINDOW} {self.options.windows}"
            answer = worker.ask(f"quality {sizes} {' '.join(precisions)}")
            if self._failed("perplexity", [worker]):
                return {}
        table = torch.tensor(answer, dtype=torch.float64).reshape(-1, len(precisions), 3)
        losses, divergences, weights = table.unbind(2)
        rises = losses - losses[:, :1]
        return {
            precision: {
                "perplexity": losses[:, i].mean().exp().item(),
                "rise": rises[:, i].mean().expm1().item(),
                "rise_error": rises[:, i].std(correction=0).item() / math.sqrt(len(rises)),
                "divergence": divergences[:, i].mean().item(),
                "bits": (32 * weights[0, i] / weights[0, 0]).item(),
            }
            for i, precision in enumerate(precisions)
        }

    def perplexity(self) -> dict[str, Any]:
        narrow = [bits for bits in ("8", "4") if bits in self.options.precisions]
        sides = {side: self._quality(side, ["float32", *narrow]) for side in self._sides(LLAMA_CPP)}
        for side, figures in sides.items():
            for precision, one in figures.items():
                title = f"perplexity, {precision_in_words(precision)}"
                print(
                    f"{title:24}{side:10}{one['perplexity']:8.4f}"
                    f"  rise {one['rise']:7.3%} ± {one['rise_error']:.3%}"
                    f"  KL {one['divergence']:.5f}  {one['bits']:.3f} bits a weight"
                )
        if (ours := sides[WEFT]) and (theirs := sides.get(LLAMA_CPP)):
            wide = [[side["float32"]["perplexity"]] for side in (ours, theirs)]
            self._compare("perplexity, float32", wide[0], wide[1], 1e-3)
            for bits in narrow:
                one, other = ours[bits], theirs[bits]
                rise, size = (
                    self.outcome.mark(round(one[key], digits) <= round(other[key], digits))
                    for key, digits in (("rise", 9), ("bits", 3))
                )
                print(
                    f"{'  ' + precision_in_words(bits):24}no more rise {rise}  no more bits {size}"
                )
        return {"case": "perplexity", "sides": sides}

    def loading(self) -> dict[str, Any]:
        """The target is for the file's own dtype, in which the model is as large as the file."""
        size = (self.model / "model.safetensors").stat().st_size
        peaks = {}
        for precision in self.options.precisions:
            with ExitStack() as cleanup:
                worker = self._start(WEFT, cleanup)
                weights = worker.ask(f"load {precision}")
                peaks[precision] = peak = worker.peak_resident_bytes()
                if self._failed("loading", [worker]):
                    continue
            row = f"{'loading, ' + precision_in_words(precision):24}peak {peak / 2**20:.0f} MiB: "
            row += f"{peak / weights[0]:.2f} times the weights, {peak / size:.2f} times the file"
            if precision == "bfloat16":
                row += f" {self.outcome.mark(peak <= cases.LOADING_LIMIT * size)}"
                row += f" limit {cases.LOADING_LIMIT}"
            print(row, flush=True)
        return {"case": "loading", "file_bytes": size, "peak": peaks}


def run(options: argparse.Namespace) -> Outcome:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory(prefix="weft-bench-") as folder:
        bench = _Run(options, Path(folder))
        setup = {
            "model": cases.MODEL,
            "device": device_name(bench.device),
            "threads": options.threads,
        }
        print("{model} on {device}, {threads} threads\n".format(**setup), flush=True)
        results = []

        def keep(result: dict[str, Any]) -> None:
            append_record(options.records, "case", result)
            results.append(result)

        for name in options.cases:
            if name in RACES:
                for precision in options.precisions:
                    if precision in RACES[name].targets:
                        keep(bench.race(name, precision))
            else:
                keep(bench.perplexity() if name == "perplexity" else bench.loading())
    bench.outcome.data = {**setup, "cases": results}
    return bench.outcome
