"""The commands of `./dev`. Each one's docstring is its line in the help."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import NoReturn

from scripts import environment, linters, reference
from scripts.build import BUILD, build, jobs
from scripts.environment import ROOT, SetupError, note
from scripts.gpu_bundle import pack


def _become(*command: str | Path) -> NoReturn:
    try:
        os.execvp(command[0], command)
    except OSError as error:
        raise SetupError(f"cannot run {command[0]}: {error.strerror}") from error


def _torch_python(small: bool = False) -> Path:
    return environment.torch_python(Path(os.environ["CONDA_PREFIX"]), small)


def run(args: list[str]) -> None:
    """[--data DIR] [ARGS]: train ResNet-50 for a few steps, or a classifier on DIR's images"""
    has_data = any(word.partition("=")[0] == "--data" for word in args)
    example = "train_classifier" if has_data else "train_resnet"
    build(example)
    _become(BUILD / "examples" / example, *args)


def classify(args: list[str]) -> None:
    """PHOTO CHECKPOINT [ARGS]: name what a photograph shows"""
    build("classify")
    _become(BUILD / "examples/classify", *args)


def gpt2(args: list[str]) -> None:
    """generate|fine-tune CHECKPOINT [ARGS]: run or fine-tune a pretrained GPT-2"""
    build("gpt2")
    _become(BUILD / "examples/gpt2", *args)


def llm(args: list[str]) -> None:
    """generate|fine-tune FOLDER [ARGS]: run or fine-tune a Llama-style language model"""
    build("llm")
    _become(BUILD / "examples/llm", *args)


def test(args: list[str]) -> None:
    """[ARGS]: build everything and run the tests; ARGS go to ctest"""
    build()
    # Suites run side by side, and OpenMP threads that spin for a busy core are 20 times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    _become("ctest", "--test-dir", BUILD, "--output-on-failure", f"-j{jobs()}", *args)


def parity(args: list[str]) -> None:
    """[PART...] [ARGS]: compare with PyTorch, live: ops, pretrained models and more"""
    build("parity_worker", "classify")
    parts = [*takewhile(lambda word: not word.startswith("-"), args)]
    python = _torch_python(small=parts == ["ops"])
    _become(python, ROOT / "tests/parity/run.py", "--build-dir", BUILD, *args)


def bench(args: list[str]) -> None:
    """SUITE [ARGS]: benchmark beside PyTorch"""
    build("bench_llm" if args[:1] == ["llm"] else "bench_workers")
    _become(_torch_python(), ROOT / "bench/run.py", *args, "--worker-dir", BUILD / "bench")


def lint(args: list[str]) -> None:
    """[--fix] [FILES]: run clang-format, clang-tidy, ruff and mypy"""
    sys.exit(linters.main(args))


def docs(args: list[str]) -> None:
    """: build the API reference in build/docs, and check the headers' comments"""
    if args:
        raise SetupError("usage: ./dev docs")
    output = ROOT / "build/docs"
    if faults := reference.generate(sorted(ROOT.glob("*/include")), output):
        sys.exit("\n".join(faults))
    print(output / "html/index.html")


def install(args: list[str]) -> None:
    """PREFIX: install the library, its headers, its CMake package and the `weft` command"""
    if len(args) != 1 or args[0].startswith("-"):
        raise SetupError("usage: ./dev install PREFIX")
    build("weft_command")
    _become("cmake", "--install", BUILD, "--prefix", Path(args[0]).absolute())


def package(args: list[str]) -> None:
    """: make an archive of those in build/, with the libraries that they need"""
    if args:
        raise SetupError("usage: ./dev package")
    build("weft_command")
    _become("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", BUILD.parent)


def exec_(args: list[str]) -> None:
    """CMD...: run a command in the environment"""
    if not args:
        raise SetupError("usage: ./dev exec CMD...")
    _become(*args)


def gpu_bundle(args: list[str]) -> None:
    """[ARGS]: pack the GPU check for a host with no package access; ARGS go to CMake"""
    pack(args)


def gpu_docs(args: list[str]) -> None:
    """FOLDER [--print]: write the GPU check's results into the docs"""
    _become(sys.executable, ROOT / "tests/gpu_bundle/write_docs.py", *args)


COMMANDS: dict[str, Callable[[list[str]], None]] = {
    command.__name__.rstrip("_").replace("_", "-"): command
    for command in (
        run,
        classify,
        gpt2,
        llm,
        test,
        parity,
        bench,
        lint,
        docs,
        install,
        package,
        exec_,
        gpu_bundle,
        gpu_docs,
    )
}


def usage() -> str:
    lines = ["usage: ./dev COMMAND", ""]
    for name, command in COMMANDS.items():
        arguments, _, summary = (command.__doc__ or "").partition(": ")
        lines.append(f"  {name + ' ' + arguments:32}  {summary}")
    return "\n".join(lines)


def main(args: list[str]) -> int:
    if args[:1] in (["-h"], ["--help"], ["help"]):
        print(usage())
        return 0
    if not args or args[0] not in COMMANDS:
        print(usage(), file=sys.stderr)
        return 2
    try:
        environment.activate(environment.toolchain())
        COMMANDS[args[0]](args[1:])
    except SetupError as error:
        note(str(error))
        return 2
    except subprocess.CalledProcessError as error:
        note(f"{Path(error.cmd[0]).name} failed with status {error.returncode}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
