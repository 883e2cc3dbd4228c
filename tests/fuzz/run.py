"""Runs libFuzzer targets under AddressSanitizer and UndefinedBehaviorSanitizer.

Clang compiles only the parsers and what they check their input with. The rest comes from the
static libraries of a build without unity groups, so that the linker can leave out their own copies
of those files.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from scripts.build import build as build_weft  # noqa: E402

_IR = [
    "tracer/text/scanner",
    "tracer/text/parser",
    "tracer/ir/printer",
    "tracer/ir/spelling",
    "tracer/ir/shape_rules",
    "runtime/types/sizes",
]
_CACHE = ["runtime/cache/records", "runtime/cache/entry"]
_TENSOR_FILES = [
    "frontend/io/source",
    "frontend/io/elements",
    "runtime/types/sizes",
    "runtime/base/file_kind",
]
_WEIGHT_FILES = [
    *_TENSOR_FILES,
    "frontend/io/npy",
    "frontend/io/strides",
    *(
        f"frontend/io/weight_files/{name}"
        for name in ("pickle", "stored_tensors", "torch_file", "zip_archive")
    ),
]
_IMAGES = ["frontend/io/image", "frontend/io/images/orientation", "frontend/io/images/samples"]

# The files that are instrumented for each target of targets.cpp.
TARGETS = {
    "ir": _IR,
    "plan": _IR,
    "cache_entry": _CACHE,
    "cache_pack": [*_CACHE, "runtime/cache/pack"],
    "safetensors": [*_TENSOR_FILES, "frontend/io/safetensors"],
    "npy": [*_TENSOR_FILES, "frontend/io/npy"],
    "pickle": _WEIGHT_FILES,
    "zip": _WEIGHT_FILES,
    "idx": ["frontend/data/idx", "runtime/types/sizes"],
    "exif": [*_IMAGES, "frontend/io/images/jpeg", "frontend/io/images/png"],
    "bmp": [*_IMAGES, "frontend/io/images/bmp"],
    "netpbm": [*_IMAGES, "frontend/io/images/netpbm"],
    "webp": [*_IMAGES, "frontend/io/images/webp"],
    "tiff": [*_IMAGES, "frontend/io/images/tiff"],
    "tokenizer": [
        f"examples/llm/{name}" for name in ("bpe", "json", "pattern", "text", "tokenizer")
    ],
    "onnx": [
        *_TENSOR_FILES,
        *(f"frontend/io/onnx/{name}" for name in ("model_file", "tensor_data")),
        *(
            f"frontend/io/onnx/import/{name}"
            for name in ("fusion", "inlining", "onnx_model", "planning", "value")
        ),
    ],
}

_FLAGS = [
    "-O1",
    "-gline-tables-only",
    "-fsanitize=fuzzer,address,undefined",
    "-fno-sanitize-recover=all",
    "-D_GLIBCXX_ASSERTIONS",
]


def _environment() -> str:
    """Its own compiler finds its headers and libraries without being told."""
    return os.environ["CONDA_PREFIX"]


def _compile(clang: str, build: Path, name: str) -> Path:
    source = ROOT / f"{name}.cpp"
    entries = json.loads((build / "compile_commands.json").read_text())
    command = next(entry["command"] for entry in entries if Path(entry["file"]) == source)
    options = shlex.split(" ".join(re.findall(r" (-isystem \S+|-[ID]\S+|-std=\S+)", command)))
    options += ["-idirafter", f"{_environment()}/include"]
    result = build / "fuzz" / f"{name.replace('/', '-')}.o"
    subprocess.run(["ccache", clang, *_FLAGS, *options, "-c", source, "-o", result], check=True)
    return result


def _link(clang: str, build: Path, target: str) -> Path:
    objects = [_compile(clang, build, name) for name in TARGETS[target]]
    commands = subprocess.check_output(
        ["ninja", "-t", "commands", "fuzz_test"], cwd=build, text=True
    )
    words = shlex.split(commands.splitlines()[-1])
    is_library = re.compile(r"-l.*|-Wl,-rpath.*|.*\.(a|so[.\d]*)").fullmatch
    libraries = [word for word in words if is_library(word) and not re.search("gtest|gmock", word)]
    libraries.append(f"-Wl,-rpath,{_environment()}/lib")
    program = build / "fuzz" / target
    subprocess.run([clang, *_FLAGS, *objects, *libraries, "-o", program], cwd=build, check=True)
    return program


def _fuzz(program: Path, build: Path, target: str, seconds: int) -> bool:
    corpus = build / "fuzz" / f"{target}-corpus"
    corpus.mkdir(exist_ok=True)
    environment = {**os.environ, "WEFT_FUZZ_TARGET": target, "WEFT_FUZZ_CORPUS": str(corpus)}
    environment["WEFT_CACHE"] = "0"
    replay = [str(build / "tests/fuzz_test"), f"--gtest_filter=*/{target}"]
    subprocess.run(replay, env=environment, check=True)
    options = [
        f"-max_total_time={seconds}",
        f"-artifact_prefix={program}-",
        "-max_len=8192",
        "-timeout=20",
        "-print_final_stats=1",
    ]
    return subprocess.run([program, *options, corpus], env=environment).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", choices=list(TARGETS), help="default: all")
    parser.add_argument("--clang", default="clang++", help="a clang++ that has libFuzzer")
    parser.add_argument("--build", type=Path, default=ROOT / "build/ungrouped")
    parser.add_argument("--seconds", type=int, default=300, help="for each target")
    options = parser.parse_args()
    build = options.build.resolve()
    build_weft("fuzz_test", folder=build, options=["-DWEFT_UNITY=OFF"])
    (build / "fuzz").mkdir(exist_ok=True)
    failed = [
        target
        for target in options.targets or TARGETS
        if not _fuzz(_link(options.clang, build, target), build, target, options.seconds)
    ]
    if failed:
        print(f"findings in {', '.join(failed)}; the inputs are in {build / 'fuzz'}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
