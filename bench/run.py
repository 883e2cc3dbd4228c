"""Benchmarks Weft beside PyTorch. `./dev bench SUITE --help` lists a suite's options."""

from __future__ import annotations

import argparse
import ast
import datetime
import importlib
import json
import os
import shlex
import sys
from pathlib import Path

from harness import Worker, append_record, device_name, positive_int
from launch import commit

# A suite is NAME/suite.py, with add_arguments(parser) and run(options) -> harness.Outcome. Its
# folder is NAME_models where NAME would hide a package.
SUITES = {
    path.parent.name.removesuffix("_models"): path
    for path in sorted(Path(__file__).parent.glob("*/suite.py"))
}


def parse_arguments() -> argparse.Namespace:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--device", help="cpu, cuda or cuda:N (default: Weft's best device)")
    common.add_argument(
        "--threads", type=positive_int, default=len(os.sched_getaffinity(0)), help="for every side"
    )
    common.add_argument("--json", type=Path, metavar="FILE", help="write every timing here")
    common.add_argument(
        "--records", type=Path, metavar="FILE", help="append each result here as it comes"
    )
    common.add_argument(
        "--patience", type=float, metavar="SECONDS", help="kill a side that is silent for so long"
    )
    common.add_argument("--check", action="store_true", help="fail if a target gets a ❌")
    common.add_argument(
        "--worker-dir", type=Path, required=True, help="holds Weft's workers; ./dev sets it"
    )
    parser = argparse.ArgumentParser(prog="./dev bench")
    suites = parser.add_subparsers(dest="suite", required=True)
    for name, path in SUITES.items():
        summary = ast.get_docstring(ast.parse(path.read_text()))
        options = suites.add_parser(name, parents=[common], help=summary)
        # Only the suite that runs is imported, so a host needs no other's packages.
        if sys.argv[1:2] == [name]:
            suite = importlib.import_module(f"{path.parent.name}.suite")
            suite.add_arguments(options)
            options.set_defaults(run=suite.run)
    return parser.parse_args()


def _without_files(words: list[str]) -> list[str]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for option in ("--json", "--records", "--worker-dir"):
        parser.add_argument(option)
    return parser.parse_known_args(words)[1]


def main() -> int:
    options = parse_arguments()
    # Unless it is asked to, no run inherits the tuning of an earlier one.
    os.environ.setdefault("WEFT_CACHE", "0")
    Worker.patience = options.patience
    origin = {
        "commit": commit(),
        "date": datetime.date.today().isoformat(),
        "processor": device_name("cpu"),
        "command": shlex.join(["./dev", "bench", *_without_files(sys.argv[1:])]),
    }
    outcome = options.run(options)
    report = {"suite": options.suite, **origin, **outcome.data, "errors": outcome.errors}
    append_record(options.records, "report", report)
    if options.json:
        options.json.write_text(json.dumps(report, indent=1) + "\n")
    for error in outcome.errors:
        print(f"FAILED: {error}")
    return 1 if outcome.errors or (options.check and not outcome.fast_enough) else 0


if __name__ == "__main__":
    sys.exit(main())
