"""`./dev lint`. Only clang-tidy is slow enough to need a cache of ours; ruff and mypy have one."""

from __future__ import annotations

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts.build import DATABASE, build, jobs, sources_of
from scripts.environment import ROOT, cache_folder, clang_tools

_INCLUDE = re.compile(rb'^\s*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)
_NAMESPACE_ALIAS = re.compile(rb"\bnamespace\s+\w+\s*=")


def _project_files() -> list[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split("\0")
    return [ROOT / name for name in sorted(set(names)) if (ROOT / name).is_file()]


@functools.cache
def _direct_includes(file: Path) -> list[Path]:
    """The project's own headers that `file` names, whatever `#if` they stand under."""
    folders = [file.parent, ROOT, *sorted(ROOT.glob("*/include"))]
    names = (name.decode() for name in _INCLUDE.findall(file.read_bytes()))
    candidates = (folder / name for name in names for folder in folders)
    return [path.resolve() for path in candidates if path.is_file()]


def _tidy_key(source: Path, command: str) -> str:
    """A hash of all that decides clang-tidy's verdict. The command names the environment."""
    files = {source}
    unread = [source]
    while unread:
        found = set(_direct_includes(unread.pop())) - files
        files |= found
        unread += found
    files.update(filter(Path.exists, (folder / ".clang-tidy" for folder in source.parents)))
    digest = hashlib.sha256(f"{clang_tools()} {command.replace(str(ROOT), '')}".encode())
    for file in sorted(files):
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


@functools.cache
def _gcc_headers() -> str:
    """Where omp.h is, which clang does not bring."""
    command = [os.environ["CXX"], "-print-file-name=include"]
    return subprocess.check_output(command, text=True).strip()


def _tidy_one(source: Path, command: str) -> bool:
    passed = cache_folder() / "lint" / _tidy_key(source, command)
    if passed.exists():
        return True
    options = ["--quiet", f"-p={DATABASE.parent}", f"--extra-arg=-idirafter{_gcc_headers()}"]
    tidy = clang_tools() / "clang-tidy"
    result = subprocess.run([tidy, *options, source], capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
        return False
    passed.parent.mkdir(parents=True, exist_ok=True)
    passed.touch()
    return True


def _tidy_units(files: set[Path], compiled: list[Path]) -> list[Path]:
    """A unity group where all its sources are wanted, which takes a third of their time alone."""
    groups = [unit for unit in compiled if unit not in files and files.issuperset(sources_of(unit))]
    grouped = {source for group in groups for source in sources_of(group)}
    # misc-unused-alias-decls looks only at the file that clang-tidy is given.
    alone = [
        unit
        for unit in compiled
        if unit in files and (unit not in grouped or _NAMESPACE_ALIAS.search(unit.read_bytes()))
    ]
    return groups + alone


def _clang_tidy(files: list[Path]) -> bool:
    """Checks the sources that this configuration builds, and through them the headers."""
    build("build.ninja")
    commands = {Path(entry["file"]): entry["command"] for entry in json.loads(DATABASE.read_text())}
    units = _tidy_units(set(files), list(commands))
    with ThreadPoolExecutor(jobs()) as pool:
        return all(list(pool.map(lambda unit: _tidy_one(unit, commands[unit]), units)))


def _passes(command: list[str], files: list[Path]) -> bool:
    return not files or subprocess.run([*command, *files]).returncode == 0


def _mypy(files: list[Path]) -> bool:
    """The parity scripts are a program apart from the benchmarks, with a `harness` of their own."""
    command = ["mypy", "--no-error-summary"]
    parity = [file for file in files if file.resolve().is_relative_to(ROOT / "tests/parity")]
    rest_passed = _passes(command, [file for file in files if file not in parity])
    return _passes(["env", "MYPYPATH=tests/parity", *command], parity) and rest_passed


def main(args: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev lint")
    parser.add_argument("--fix", action="store_true", help="reformat, and apply ruff's fixes")
    parser.add_argument("files", nargs="*", type=Path, help="default: the whole project")
    options = parser.parse_args(args)
    chosen = [file.resolve() for file in options.files]
    os.chdir(ROOT)
    files = chosen or _project_files()
    cpp = [file for file in files if file.suffix in (".cpp", ".h", ".cuh", ".cu")]
    python = [file for file in files if file.suffix == ".py" or file == ROOT / "dev"]

    fix = options.fix
    clang_format = str(clang_tools() / "clang-format")
    verdicts = {
        "clang-format": _passes([clang_format, "--Werror", "-i" if fix else "--dry-run"], cpp),
        "ruff check": _passes(["ruff", "check", "--quiet", "--fix" if fix else "--no-fix"], python),
        "ruff format": _passes(["ruff", "format", "--quiet", *([] if fix else ["--diff"])], python),
        "mypy": _mypy(python),
        "clang-tidy": not cpp or _clang_tidy(cpp),
    }
    for name, passed in verdicts.items():
        print(f"{name:14}{'ok' if passed else 'FAILED'}")
    return 0 if all(verdicts.values()) else 1
