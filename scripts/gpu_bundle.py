"""`./dev gpu-bundle`: packs CUDA tests and benchmarks for a host with no package access."""

from __future__ import annotations

import json
import lzma
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from scripts.build import build
from scripts.environment import ROOT, SetupError, note

BUNDLE = ROOT / "build/gpu-bundle"
MAX_BYTES = 40 << 20

_BUILD = ROOT / "build/cuda-only"
# Without the CPU back end nothing needs LLVM or oneDNN. The other options are the main build's, so
# ccache has most of the objects.
_OPTIONS = ["-DWEFT_CPU=OFF", "-DWEFT_CUDA=ON", "-DCMAKE_BUILD_RPATH=$ORIGIN/../lib"]
_PROGRAM_LIST = _BUILD / "tests/gpu_bundle_programs.txt"
# Each program has its own copy of Weft, so the compressor must see as far back as the last program.
_COMPRESSION = [{"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": 64 << 20}]


def _copy_stripped(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    strip = os.environ["CXX"].removesuffix("g++") + "strip"
    subprocess.run([strip, "--strip-unneeded", "-o", destination, source], check=True)


def _libraries(program: Path) -> dict[str, Path]:
    """What `program` needs from the environment, by name. The rest is the C library."""
    listing = subprocess.check_output(["ldd", program], text=True)
    found = {name: Path(path).resolve() for name, path in re.findall(r"(\S+) => (/\S+)", listing)}
    prefix = Path(os.environ["CONDA_PREFIX"]).resolve()
    return {name: path for name, path in found.items() if path.is_relative_to(prefix)}


def _commit() -> str:
    command = ["git", "describe", "--always", "--dirty"]
    try:
        described = subprocess.check_output(command, cwd=ROOT, text=True, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
    return described.strip()


def _list_tests(program: Path) -> list[str]:
    """Listed here, so that `check` can account for each test without starting its program."""
    with tempfile.NamedTemporaryFile("r", suffix=".json") as file:
        command = [str(program), "--gtest_list_tests", f"--gtest_output=json:{file.name}"]
        env = {**os.environ, "WEFT_TEST_DEVICE": "simulated"}
        subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)
        suites = json.load(file)["testsuites"]
    names = [f"{suite['name']}.{test['name']}" for suite in suites for test in suite["testsuite"]]
    return [name for name in names if "DISABLED_" not in name]


def _pack_programs(programs: list[Path], archive: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        libraries: dict[str, Path] = {}
        for program in programs:
            _copy_stripped(program, folder / "bin" / program.name)
            libraries |= _libraries(program)
        for soname, path in libraries.items():
            _copy_stripped(path, folder / "lib" / soname)
        with (
            lzma.open(archive, "wb", filters=_COMPRESSION) as compressed,
            tarfile.open(fileobj=compressed, mode="w") as packed,
        ):
            for part in ("bin", "lib"):
                packed.add(folder / part, part)


def _copy_scripts(source: Path, destination: Path) -> None:
    for script in source.rglob("*.py"):
        copy = destination / script.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(script, copy)


def pack(cmake_options: list[str]) -> None:
    build("gpu_bundle_programs", folder=_BUILD, options=[*_OPTIONS, *cmake_options])
    shutil.rmtree(BUNDLE, ignore_errors=True)
    BUNDLE.mkdir()
    programs = [Path(line) for line in _PROGRAM_LIST.read_text().splitlines()]
    _pack_programs(programs, BUNDLE / "programs.tar.xz")
    _copy_scripts(ROOT / "bench", BUNDLE / "bench")
    _copy_scripts(ROOT / "tests/gpu_bundle/checking", BUNDLE / "checking")
    shutil.copy(ROOT / "tests/gpu_bundle/check.py", BUNDLE / "check")
    tests = {each.name: _list_tests(each) for each in programs if each.name.endswith("_test")}
    (BUNDLE / "manifest.json").write_text(json.dumps({"commit": _commit(), "tests": tests}))

    size = sum(file.stat().st_size for file in BUNDLE.rglob("*") if file.is_file())
    if size > MAX_BYTES:
        raise SetupError(f"the bundle takes {size >> 20} MiB, over its limit of {MAX_BYTES >> 20}")
    note(f"packed {BUNDLE} ({size / (1 << 20):.1f} MiB); on the GPU host, run its `check all`")
