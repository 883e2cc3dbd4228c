"""Tests the statistics, the verdicts and the generated docs. It needs no PyTorch and no worker."""

from __future__ import annotations

import contextlib
import io
import json
import math
import random
import re
import subprocess
import sys
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from harness import SIMULATED_NAME, Timing
from ops.suite import _agree
from ratios import Ratio, geometric_mean, ratio_of
from steps import report
from steps.case import BEST, BEST_PEER, Case, Memory, Result, Side, Target
from steps.peers import WEFT, applies_to, why_left_out

_CASE = Case("net", "inference", 1, "Inference", (Target(BEST_PEER, 1.0, 1.2),), {})


def _side(turns: list[list[float]], before: int = 0, peak: int = 1) -> Side:
    return Side(Timing(turns), Memory(before << 20, peak << 20), [], {})


def _results() -> list[Result]:
    """The best peer takes 0.8 and 1.8 times as long as Weft, and is another in each case."""
    one = {"compile": _side([[20], [20]], 600, 700), "openvino": _side([[8], [8]])}
    one[WEFT] = _side([[4, 4, 22], [4, 4, 22]], 40, 120)
    eight = {"compile": _side([[90], [90]]), "openvino": _side([[99], [99]])}
    eight[WEFT] = _side([[50], [50]])
    first = replace(_CASE, memory_limit=0.7, first_step_limits_s={"empty": 2, "warm": 0.2})
    return [
        Result(first, [1], one, first_step_extra_s={"empty": 1.5, "warm": 0.3}),
        Result(replace(_CASE, batch=8), [8], eight, left_out={"onnxruntime": "it cannot"}),
    ]


class Intervals(unittest.TestCase):
    def test_what_slows_both_sides_cancels(self) -> None:
        ratio = ratio_of(Timing([[2], [6], [4]]), Timing([[1, 1], [3, 3], [2, 2]]))
        self.assertEqual(str(ratio), "2.00 (2.00 to 2.00)")

    def test_one_turn_gives_none(self) -> None:
        ratio = ratio_of(Timing([[3, 5]]), Timing([[2, 2]]))
        self.assertEqual(
            (str(ratio), str(geometric_mean([ratio, Ratio(8, 0.1)]))), ("2.00", "4.00")
        )

    def test_95_in_100_hold_the_true_ratio(self) -> None:
        draw = random.Random(0)

        def measure(turns: int) -> Ratio:
            drift = [draw.uniform(1, 1.3) for _ in range(turns)]
            sides = ([[ms * d * draw.gauss(1, 0.05)] for d in drift] for ms in (15, 10))
            return ratio_of(*map(Timing, sides))

        def share(ratios: list[Ratio]) -> float:
            intervals = [ratio.interval or (0, 0) for ratio in ratios]
            return sum(low <= 1.5 <= high for low, high in intervals) / len(ratios)

        for turns in (3, 10):
            ratios = [measure(turns) for _ in range(2000)]
            self.assertAlmostEqual(share(ratios), 0.95, delta=0.015)
            means = [geometric_mean(ratios[i : i + 4]) for i in range(0, len(ratios), 4)]
            self.assertGreater(share(means), 0.94)


class Agreement(unittest.TestCase):
    def test_a_nan_does_not_agree_with_a_number(self) -> None:
        self.assertTrue(_agree([1, math.nan, math.inf], [1.001, math.nan, math.inf]))
        self.assertFalse(_agree([1, math.nan], [1, 2]))


class Reports(unittest.TestCase):
    def test_each_printed_ratio_is_the_quotient_of_the_times_beside_it(self) -> None:
        with contextlib.redirect_stdout(io.StringIO()) as screen:
            report.print_ratios(_results()[0])
            report.print_table(_results()[:1], False, None)
        self.assertIn("Relative speed: 0.80 (= 8.000ms / 10.00ms), 95% interval", screen.getvalue())
        self.assertRegex(screen.getvalue(), r"compile +20.00 +2 +2.00 \(2.00 to 2.00\) +100 +600\n")
        self.assertRegex(screen.getvalue(), r"Weft +10.00 +6 +80 +40\n")

    def test_the_best_pytorch_is_never_a_runtime(self) -> None:
        result = _results()[0]
        self.assertEqual((result.fastest(BEST), result.fastest(BEST_PEER)), ("compile", "openvino"))

    def test_verdicts(self) -> None:
        verdicts = report.judge(_results())
        self.assertEqual([round(v.value, 6) for v in verdicts], [1.2, 0.8, 0.8, 1.5, 0.3])
        self.assertEqual([v.passed for v in verdicts[1:]], [False, False, True, False])
        self.assertIn("80 MiB / 100 of compile", str(verdicts[2]))

    def test_a_peer_that_would_do_other_work_is_left_out(self) -> None:
        def running(dtype: str, flags: set[str], avx2: bool) -> list[str]:
            peers = ("openvino", "onnxruntime")
            return [peer for peer in peers if not why_left_out(peer, dtype, flags, avx2)]

        wide, narrow = {"avx2", "avx512f", "avx512_bf16"}, {"avx2"}
        self.assertEqual(running("float32", wide, False), ["openvino", "onnxruntime"])
        self.assertEqual(running("float32", narrow, True), ["openvino", "onnxruntime"])
        self.assertEqual(running("float32", wide, True), ["openvino"])
        self.assertEqual(running("bfloat16", wide, False), ["openvino"])
        self.assertEqual(running("bfloat16", wide, True) + running("bfloat16", narrow, False), [])
        self.assertFalse(applies_to("openvino", "training"))


class Docs(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def write(self, page: str, *others: dict[str, Any], **changes: Any) -> tuple[str, str]:
        """The page afterwards, and any error. `others` are runs beside one of `speed`."""
        run = {"commit": "abc1234", "date": "2027-01-02", "device": "A & B", "pytorch": "2.13"}
        speed = {"suite": "speed", "row": "inference", "command": "./dev bench speed inference"}
        data = {**run, **speed, "threads": 2, "kept_to_avx2": False, "errors": [], **changes}
        data["cases"] = [report.to_json(result, None) for result in _results()]
        data["groups"] = report.groups_to_json(_results())
        runs = [data, *({**run, "errors": [], "command": each["suite"], **each} for each in others)]
        for i, each in enumerate(runs):
            (self.folder / f"{i}.json").write_text(json.dumps(each))
        (self.folder / "page.md").write_text(page, encoding="utf-8")
        command = [sys.executable, "-B", str(Path(__file__).resolve().with_name("write_tables.py"))]
        command += [f"{i}.json" for i in range(len(runs))]
        command += ["--pages", "page.md", "--chart", "chart.svg"]
        ended = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(ended.returncode != 0, bool(ended.stderr))
        return (self.folder / "page.md").read_text(encoding="utf-8"), ended.stderr

    def test_every_table_is_filled_and_the_rest_is_kept(self) -> None:
        tables: tuple[str, ...] = ("summary", "cases inference", "peers", "memory", "first-step")
        tables += ("origin", "commands")
        blocks = (f"<!-- bench: {t} -->\nstale\n<!-- /bench -->\nAfter {t}.\n" for t in tables)
        page, _ = self.write("".join(blocks))
        for text in (
            "| 0.80 (0.80 to 0.80) ❌ | 1.2, 1 |",
            "| net, batch 8 | 50.00 | compile | 90.00 | 1.80 (1.80 to 1.80) |",
            "| net, batch 8 | 50.00 | 90.00 | 99.00 | left out |",
            "| net, batch 1 | 80 | compile | 100 | 0.80 |",
            "| net, batch 1 | 1.50 | 0.30 |",
            "on A & B, 2 threads, at commit abc1234",
            "```sh\n./dev bench speed inference\n```",
        ):
            self.assertIn(text, page)
        self.assertEqual(re.findall(r"After (.*)\.|stale", page), list(tables))
        self.assertEqual(self.write(page), (page, ""))
        labels = [each.text for each in ElementTree.parse(self.folder / "chart.svg").iter()]
        self.assertIn("1.90\N{MULTIPLICATION SIGN}", labels)
        self.assertIn("OpenVINO or ONNX Runtime", labels)

    def test_a_suites_own_table_marks_what_misses_its_target(self) -> None:
        def case(ours: float, theirs: float) -> dict[str, Any]:
            return {"median_ms": {"Weft": ours, "ONNX Runtime": theirs}}

        cases = {"vit-script": case(2, 1), "vit-dynamo": case(1, 8), "voice": case(3, 6)}
        target = {"each": 1, "geometric_mean": 2.5}
        block = "<!-- bench: onnx -->\n<!-- /bench -->\n"
        page, _ = self.write(block, {"suite": "onnx", "cases": cases, "target": target})
        for text in (
            "| Model | script | dynamo | published |",
            "| vit | 2.000, 0.50 ❌ | 1.000, 8.00 | - |",
            "| voice | - | - | 3.000, 2.00 |",
            "| Geometric mean of all | 2.00 ❌ | - | - |",
        ):
            self.assertIn(text, page)

    def assert_tables(self, tables: str, run: dict[str, Any], *lines: str) -> None:
        blocks = (f"<!-- bench: {table} -->\n<!-- /bench -->\n" for table in tables.split())
        page, error = self.write("".join(blocks), run)
        self.assertEqual(error, "")
        for line in lines:
            self.assertIn(line, page.splitlines())

    def test_a_starts_system_time_is_that_of_the_median_run(self) -> None:
        runs = [{"first_s": s, "steady_s": 1, "system_s": 10 - s} for s in (9, 2, 4)]
        sides = {WEFT: {"empty": runs}, "torch.compile": {"empty": runs[:1]}}
        case = {"input_shape": [16, 3], "nvrtc_s": None, "sides": sides}
        self.assert_tables(
            "startup",
            {"suite": "startup", "limits_s": {"empty": 2}, "cases": [case]},
            "| Weft, batch 16 | 3.00 ❌ (system 6.00) |",
            "| torch.compile, batch 16 | 8.00 |",
        )

    def test_an_op_is_among_the_slowest_by_its_better_mode(self) -> None:
        def case(op: str, eager: float, jitted: float) -> dict[str, Any]:
            times = {"PyTorch": 1, "eager": eager, "jitted": jitted}
            return {"case": f"{op} +g", "op": op, "size": "small", "ms": times}

        run: dict[str, Any] = {
            "suite": "ops",
            "cases": [case("noisy", 0.5, 100), case("slow", 4, 5)],
        }
        run |= {f"small {mode}": {"geometric_mean": 3, "slow": 1} for mode in ("eager", "jitted")}
        self.assert_tables("ops", run, "| 2 small, jitted | 3.00 | 0.11 | 1 ❌ | 2 |")
        page, _ = self.write("<!-- bench: ops-slowest -->\n<!-- /bench -->\n", run)
        self.assertEqual(re.findall(r"`(\w+)`, small, with gradients", page), ["slow", "noisy"])

    def test_a_language_models_cases_each_have_their_own_peer(self) -> None:
        def race(name: str, precision: str, peer: str) -> dict[str, Any]:
            figures = {"ms": {WEFT: [2], peer: [4]}, "peak": {WEFT: 2**20, peer: 2**22}}
            return {"case": name, "precision": precision, "ratio": 2, **figures}

        cases = [race("decode", "4", "llama.cpp"), race("lora", "float32", "PyTorch")]
        rises = {WEFT: {"4": {"rise": 0.1}}, "llama.cpp": {"4": {"rise": 0.2}}}
        cases.append({"case": "perplexity", "sides": rises})
        cases.append({"case": "loading", "file_bytes": 10, "peak": {"4": 6}})
        self.assert_tables(
            "llm llm-costs",
            {"suite": "llm", "cases": cases},
            "| 4 bits | 2.000, 2.00 | - |",
            "| float32 | - | 2.000, 2.00 ❌ |",
            "| float32 | 1 / 4 | - | - |",
            "| 4 bits | - | 10.00% / 20.00% | 0.60 |",
        )

    def test_a_new_size_is_judged_by_its_median_probe(self) -> None:
        case: dict[str, Any] = {"name": "decode", "sides": {WEFT: {"mean_ms": 5, "programs": 3}}}
        case |= {
            "ratios": {"eager": 2},
            "probes": [{"new_ms": t, "fixed_ms": 4} for t in (4, 40, 5)],
        }
        run = {"suite": "sizes", "cases": [case]}
        self.assert_tables("sizes", run, "| `decode` | 5.000 | 2.00 | 1.25 | 3 |")

    def test_runs_of_two_commits_are_refused(self) -> None:
        block = "<!-- bench: summary -->\n<!-- /bench -->\n"
        page, error = self.write(block, {"suite": "onnx", "cases": {}, "commit": "def5678"})
        self.assertEqual(page, block)
        self.assertIn("differ in their commit: abc1234, def5678", error)

    def test_a_fault_is_named_and_changes_nothing(self) -> None:
        block = "<!-- bench: {} -->\nold\n<!-- /bench -->\n".format
        faults: list[tuple[str, dict[str, Any], str]] = [
            (block("summary"), {"errors": ["results differ"]}, "results differ"),
            (block("summary"), {"device": SIMULATED_NAME}, "simulated"),
            (block("summary"), {"commit": "abc1234-dirty"}, "did not measure a commit"),
            (block("onnx"), {}, "needs the results of onnx"),
            (block("summary"), {"kept_to_avx2": True}, "hold nothing"),
            (block("summary") + block("cases training"), {}, "needs the results of training"),
            (block("sumary"), {}, "no table 'sumary'"),
            ("<!-- bench: cases -->\nProse.\n" + block("summary"), {}, "<!-- /bench -->"),
        ]
        for page, changes, message in faults:
            with self.subTest(message):
                after, error = self.write(page, **changes)
                self.assertEqual(after, page)
                self.assertIn(message, error)
                self.assertFalse((self.folder / "chart.svg").exists())


if __name__ == "__main__":
    unittest.main()
