"""Runs `check` with its real plan, from a bundle whose programs are shell scripts."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
import unittest
from contextlib import closing
from pathlib import Path
from typing import Any

from checking.figures import of_kind
from checking.plan import PLAN
from checking.results import read_runs

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]

# Every stand-in starts with this. `misbehave` does as $FAULT says. What it leaves running has
# left its session, ignores all signals that it can, and keeps its output open.
PRELUDE = """#!/bin/sh
linger() {
  trap '' HUP INT TERM
  setsid sh -c 'echo $$ >>"$SPY/pids"; exec sleep 600' &
  while [ ! -s "$SPY/pids" ]; do sleep 0.01; done
}
misbehave() {
  case $FAULT in
    hang) linger; echo $$ >>"$SPY/pids"; exec sleep 600 ;;
    stop) linger; echo $$ >>"$SPY/pids"; kill -STOP $$ ;;
    flood) echo $$ >>"$SPY/pids"; for i in $(seq 40); do seq 100000; done; exec sleep 600 ;;
    kill) linger; kill -KILL $$ ;;
  esac
}
[ "$WHERE" = everywhere ] && misbehave
"""

TEST_PROGRAM = """
echo start >>"$SPY/processes"
for name in $(echo "${1#--gtest_filter=}" | tr : ' '); do
  echo "[ RUN      ] $name"
  echo "$name" >>"$SPY/tests"
  case $name in
    "$WHERE")
      misbehave
      echo "Expected 1, got 2"
      echo "Device not supported"  # Only a sanitizer's refusal excuses a test.
      echo "[  FAILED  ] $name (1 ms)" ;;
    *Skips*) echo "[  SKIPPED ] $name (0 ms)" ;;
    *) echo "[       OK ] $name (1 ms)" ;;
  esac
done
"""

# In the place of the interpreter that has PyTorch.
PYTHON = """
for pid in $(cat "$SPY/pids" 2>/dev/null); do
  case "$*" in *--records*) [ -e /proc/$pid ] && echo "$*" >>"$SPY/overlaps" ;; esac
done
words=$*
while [ $# -gt 0 ] && [ "$1" != --records ]; do shift; done
case $words in *" attention "*) result=attention ;; *) result=case ;; esac
[ $# -gt 0 ] && cat "$SPY/$result" >>"$2"
case $words in *"${WHERE:-nowhere}"*) misbehave ;; esac
"""

SANITIZER = """
while [ ! -x "$1" ]; do shift; done
"$@"
[ "$WHERE" != sanitizer ] || { echo "========= Invalid __global__ write"; exit 1; }
"""

DOCTOR = """echo 'a warning'
echo '{"cuda": {"devices": [{"name": "Stand-in 9000", "cudnn_properties": {"warpSize": 32}}]}}'
"""

TESTS = {
    "cuda_test": [
        "AttentionCalls.AreRight",
        "ResNet50.ASmallStep",
        "Training.AReplay",
        "Training.Skips",
        "Part/ManyRandomGraphs.Match/0",
    ],
    "dist_test": ["OneRank.Collectives/jit_cuda"],
    "ops_test": ["Table.OnCpu/0", "BatchNorm.Works", *(f"Table.OnCuda/{i}" for i in range(40))],
}


def side(milliseconds: float) -> dict[str, Any]:
    return {"mean_ms": milliseconds, "memory_bytes": {"peak": 3 << 20}}


CASE = {
    "kind": "case",
    "name": "resnet50, batch 16",
    "device": "Stand-in 9000",
    "pytorch": "2.11.0",
    "sides": {"eager": side(30), "cuda-graph": side(12), "Weft": side(8)},
    "best_peer": "cuda-graph",
    "agrees": True,
    "errors": [],
}
ATTENTION = {
    "kind": "case",
    "case": "512",
    "dtype": "bfloat16",
    "Weft": {"median_ms": 2, "error": 0.002},
    "PyTorch": {"median_ms": 3, "error": 0.003},
}


def write_script(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


class Bundle(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="weft check "))
        self.addCleanup(shutil.rmtree, self.folder)
        self.results = self.folder / "results"
        bundle = self.folder / "bundle"
        shutil.copytree(HERE / "checking", bundle / "checking")
        shutil.copy(HERE / "check.py", bundle / "check")
        (bundle / "manifest.json").write_text(json.dumps({"commit": "abc1234", "tests": TESTS}))
        for name in TESTS:
            write_script(self.folder / "bin" / name, PRELUDE + TEST_PROGRAM)
        write_script(self.folder / "bin/weft", PRELUDE + DOCTOR)
        with tarfile.open(bundle / "programs.tar.xz", "w:xz") as archive:
            archive.add(self.folder / "bin", "bin")
        write_script(self.folder / "host/torch-python", PRELUDE + PYTHON)
        write_script(self.folder / "host/compute-sanitizer", PRELUDE + SANITIZER)
        write_script(self.folder / "host/nvidia-smi", f"{PRELUDE}echo 'Stand-in 9000, 580.1'")
        (self.folder / "case").write_text(f"{json.dumps(CASE)}\n")
        (self.folder / "attention").write_text(f"{json.dumps(ATTENTION)}\n")
        (self.folder / "tmp").mkdir()

    def start(self, *args: str, fault: str = "", where: str = "") -> subprocess.Popen[str]:
        env = {
            **os.environ,
            "PATH": f"{self.folder / 'host'}{os.pathsep}{os.environ['PATH']}",
            "WEFT_TORCH_PYTHON": str(self.folder / "host/torch-python"),
            "TMPDIR": str(self.folder / "tmp"),
            "SPY": str(self.folder),
            "FAULT": fault,
            "WHERE": where,
        }
        command = [sys.executable, "bundle/check", *args, "--results", "results"]
        self.started = time.monotonic()
        return subprocess.Popen(
            command, cwd=self.folder, env=env, stdout=subprocess.PIPE, text=True
        )

    def finish(self, process: subprocess.Popen[str], deadline: float) -> int:
        self.screen = process.communicate(timeout=deadline + 60)[0]
        self.assertLess(time.monotonic() - self.started, deadline + 5)
        self.assertEqual([pid for pid in self.spied("pids") if Path("/proc", pid).exists()], [])
        self.assertEqual(self.spied("overlaps"), [])
        self.assertLessEqual(len(list(self.results.iterdir())), 8)
        self.assertIn((self.results / "summary.txt").read_text(), self.screen)
        self.records = read_runs(self.results)[-1]
        self.outcomes = of_kind(self.records, "outcome")
        return process.returncode

    def check(self, *args: str, seconds: float = 600, **fault: str) -> int:
        return self.finish(self.start(*args, "--seconds", str(seconds), **fault), seconds)

    def spied(self, name: str) -> list[str]:
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def named(self, status: str) -> list[str]:
        return [f"{o['stage']}: {o['name']}" for o in self.outcomes if o["status"] == status]

    def assert_table_is_full(self) -> None:
        for stage in PLAN:
            self.assertIn(f"\n| {stage.name} ", self.screen)
        names = {outcome["name"] for outcome in self.outcomes}
        tests = {f"{program} {name}" for program in TESTS for name in TESTS[program]}
        self.assertEqual(tests - names, {"ops_test Table.OnCpu/0"})


class Schedule(Bundle):
    def test_all_passes(self) -> None:
        self.assertEqual(self.check("all"), 0)
        self.assert_table_is_full()
        self.assertEqual(self.named("skipped"), ["tests: cuda_test Training.Skips"])
        self.assertLess(len(self.spied("processes")), len(self.spied("tests")) / 2)
        self.assertRegex(self.screen, r"resnet50, batch 16 \| 8.00 +\| 3.75 +\| 1.50 ")
        self.assertRegex(self.screen, r"512, bfloat16 \| 2.000 +\| 1.50 +\| 2.0e-03 / 3.0e-03")
        self.assertEqual(
            json.loads((self.results / "cudnn-device.json").read_text())["warpSize"], 32
        )
        self.assertEqual(list((self.folder / "tmp").iterdir()), [])

    def test_it_ends_in_time_when_every_program_misbehaves(self) -> None:
        for fault in ("hang", "stop", "flood", "kill"):
            with self.subTest(fault):
                status = self.check(
                    "all", "--simulated", seconds=2, fault=fault, where="everywhere"
                )
                self.assertIn(status, (1, 3))
                self.assert_table_is_full()
                self.assertLess((self.results / "log.txt").stat().st_size, 16 << 20)

    def test_a_benchmark_that_hangs_costs_its_own_share_and_keeps_its_figures(self) -> None:
        stages = ("switches", "stress", "other-steps")
        self.assertEqual(
            self.check("all", *stages, seconds=12, fault="hang", where="--switches"), 3
        )
        self.assertEqual(self.named("NO TIME"), ["switches: the whole run"])
        self.assertIn("switches: resnet50, batch 16", self.named("passed"))
        self.assertIn("other-steps: resnet50, batch 16", self.named("passed"))

    def test_a_killed_benchmark_leaves_no_worker_to_disturb_the_next(self) -> None:
        self.assertEqual(self.check("all", fault="kill", where="--profile"), 1)
        self.assertEqual(
            self.named("FAILED") + self.named("NO TIME"), ["weft-alone: the whole run"]
        )
        self.assertIn("signal 9", self.screen)

    def test_a_test_that_fails_or_is_killed_costs_no_other(self) -> None:
        for fault, report in (("", "Expected 1, got 2"), ("kill", "signal 9")):
            with self.subTest(fault):
                self.assertEqual(self.check("tests", "ops", fault=fault, where="Table.OnCuda/1"), 1)
                self.assertEqual(self.named("FAILED"), ["tests: ops_test Table.OnCuda/1"])
                self.assertEqual(sum("ops_test" in name for name in self.named("passed")), 40)
                self.assertIn(report, self.screen)

    def test_a_test_that_hangs_costs_no_other(self) -> None:
        self.assertEqual(
            self.check("tests", "ops", seconds=6, fault="hang", where="Table.OnCuda/1"), 3
        )
        self.assertEqual(self.named("NO TIME"), ["tests: ops_test Table.OnCuda/1"])
        self.assertEqual(sum("ops_test" in name for name in self.named("passed")), 40)

    def test_a_sanitizers_finding_fails(self) -> None:
        self.assertEqual(self.check("all", "stress", where="sanitizer"), 1)
        self.assertIn("Invalid __global__ write", self.screen)

    def test_results_come_at_once_and_an_interruption_gives_the_table(self) -> None:
        process = self.start("all", fault="hang", where="--profile")
        file = self.results / "results.jsonl"
        while not (self.spied("pids") and '"kind": "case"' in file.read_text()):
            self.assertIsNone(process.poll())
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
        self.assertEqual(self.finish(process, time.monotonic() - self.started), 3)
        self.assert_table_is_full()


class Docs(Bundle):
    PAGES = ("README.md", "docs/guide/performance.md", "docs/internals/testing-cuda.md")

    def write_docs(self, *args: str) -> subprocess.CompletedProcess[str]:
        """In a copy of the project."""
        project = self.folder / "project"
        shutil.copytree(HERE, project / "tests/gpu_bundle")
        for page in self.PAGES:
            (project / page).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / page, project / page)
        command = [sys.executable, project / "tests/gpu_bundle/write_docs.py", self.results, *args]
        ended = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        self.pages = {page: (project / page).read_text() for page in self.PAGES}
        self.changed = [
            page for page in self.PAGES if self.pages[page] != (ROOT / page).read_text()
        ]
        return ended

    def test_each_page_gets_the_card_and_the_commit(self) -> None:
        self.check("all", "peers")
        self.assertEqual(self.write_docs().returncode, 0)
        for page in self.pages.values():
            self.assertIn("On Stand-in 9000 (driver 580.1), at commit abc1234", page)
        self.assertRegex(self.pages["README.md"], r"resnet50, batch 16 \| 8.00 +\| 3.75 +\| 1.50 ")

    def test_a_run_of_tests_alone_keeps_the_earlier_figures(self) -> None:
        self.check("all", "peers")
        self.check("all", "calls")
        self.write_docs()
        self.assertIn("3.75", self.pages["README.md"])
        self.assertIn("| calls ", self.pages["docs/internals/testing-cuda.md"])

    def test_results_that_disagree_give_no_ratio(self) -> None:
        (self.folder / "case").write_text(f"{json.dumps({**CASE, 'agrees': False})}\n")
        self.check("all", "peers")
        self.write_docs()
        self.assertIn("results disagree", self.pages["docs/guide/performance.md"])
        self.assertNotIn("3.75", "".join(self.pages.values()))

    def test_a_rehearsal_is_refused_even_after_a_real_run(self) -> None:
        self.check("all", "peers")
        self.check("all", "peers", "--simulated")
        ended = self.write_docs()
        self.assertIn("rehearsal", ended.stderr)
        self.assertEqual((ended.returncode, self.changed), (1, []))


class Workers(unittest.TestCase):
    def ask(self, script: str) -> tuple[list[float], str | None]:
        sys.path.append(str(ROOT / "bench"))
        from harness import Worker

        with closing(Worker("it", ["sh", "-c", script], {}, HERE)) as worker:
            worker.patience = 0.5 if "sleep 600" in script else None
            return worker.ask("time 2"), worker.failure

    def test_an_answer_may_come_in_parts(self) -> None:
        self.assertEqual(
            self.ask("printf 1; sleep 0.2; echo .5 2; read _; read _"), ([1.5, 2], None)
        )

    def test_a_silent_one_is_killed(self) -> None:
        failure = "it was killed after 0.5 s with no answer"
        self.assertEqual(self.ask("trap '' TERM; printf 1; sleep 600"), ([], failure))

    def test_a_dead_one_is_noticed_though_its_child_keeps_the_pipe(self) -> None:
        script = "exec 3<&0; (read _; read _) <&3 & exit 7"
        self.assertEqual(self.ask(script), ([], "it ended with status 7"))


if __name__ == "__main__":
    unittest.main()
