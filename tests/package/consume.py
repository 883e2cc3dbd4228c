"""Uses Weft from a project outside the checkout. OPTIONS go to that project's CMake.

consume.py archive SHIPPED BUILD OPTIONS...   leaves the archive and the program in SHIPPED
consume.py alone SHIPPED                      runs that with nothing else but glibc
consume.py fetch OPTIONS...                   builds Weft as a part of the project
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import NoReturn

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SYSTEM = re.compile(r"(/usr)?/lib(64)?/")
GLIBC = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread))\.so\.\d")


def run(*command: str | Path, cwd: Path | None = None) -> None:
    subprocess.run(command, check=True, cwd=cwd)


def skip(reason: str) -> NoReturn:
    print(f"skipped: {reason}")
    sys.exit(77)


def copy_project(scratch: Path) -> Path:
    project = Path(shutil.copytree(HERE / "consumer", scratch / "project"))
    shutil.copy(ROOT / "examples/api_tour.cpp", project)
    return project


def loaded_by(program: Path) -> list[Path]:
    listing = subprocess.check_output(["ldd", program], text=True)
    return [Path(path) for path in re.findall(r"(/.*) \(0x", listing)]


def archive(scratch: Path, shipped: Path, build: Path, options: list[str]) -> None:
    # Zstandard, since gzip would take most of the test's time.
    run("cpack", "-G", "TZST", "-D", "CPACK_ARCHIVE_COMPRESSION_LEVEL=1", "-B", scratch, cwd=build)
    (packed,) = scratch.glob("*.tar.zst")
    run("cmake", "-E", "tar", "xf", packed, cwd=scratch)
    prefix = scratch / packed.name.removesuffix(".tar.zst")
    own_paths = rf"({re.escape(str(ROOT))}|{re.escape(str(build))})(?![\w.-])"
    for file in prefix.rglob("*.cmake"):
        assert not re.search(own_paths, file.read_text()), file

    folder = scratch / "build"
    run("cmake", "-S", copy_project(scratch), "-B", folder, f"-Dweft_ROOT={prefix}", *options)
    run("cmake", "--build", folder)
    run("cmake", "--install", folder, "--prefix", prefix)

    shutil.rmtree(shipped, ignore_errors=True)
    shutil.move(prefix, shipped)
    for program in ("app", "weft"):
        for library in loaded_by(shipped / "bin" / program):
            assert library.is_relative_to(shipped) or SYSTEM.match(str(library)), library
    run(shipped / "bin/app")
    run(shipped / "bin/codecs")
    run(shipped / "bin/onnx")
    run(shipped / "bin/onnx_own_new")
    saved_ir = ROOT / "tests/tools/version-1.weft"
    run(shipped / "bin/weft", "graph", saved_ir, "--target", "sm_90", "-o", scratch / "graph.dot")


def alone(root: Path, shipped: Path) -> None:
    # The loader finds $ORIGIN through /proc.
    isolated = [shutil.which("unshare") or "unshare", "--map-root-user", "--pid", "--fork"]
    isolated.append("--mount-proc")
    if subprocess.run(["env", *isolated, "true"]).returncode != 0:
        skip("unshare cannot make a namespace here")
    if not any(shipped.glob("lib*/weft/libtiff.so.*")):
        skip("this build uses the system's libtiff")
    codecs = [*shipped.glob("lib*/weft/libtiff.so.?"), *shipped.glob("lib*/weft/libwebp.so.?")]
    codecs += shipped.glob("lib*/weft/libweft_onnx-*.so")
    codecs += shipped.glob("lib*/weft/libzip.so.?")
    for library in {each for file in [shipped / "bin/weft", *codecs] for each in loaded_by(file)}:
        if library.is_relative_to(shipped):
            continue
        if not GLIBC.fullmatch(library.name):
            skip(f"this build uses the system's {library.name}")
        copy = root / library.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)
    shutil.copytree(shipped, root / "weft", symlinks=True)
    for name in ("proc", "tmp"):
        (root / name).mkdir()

    zipfile.ZipFile(root / "tmp/empty.npz", "w").close()
    tools = (["weft", "doctor"], ["weft", "inspect", "/tmp/empty.npz"])
    settings = {"HOME": "/tmp", "OMP_WAIT_POLICY": "passive"}
    for program, *arguments in (["app"], ["codecs"], ["onnx"], *tools):
        command = [f"/weft/bin/{program}", *arguments]
        subprocess.run([*isolated, f"--root={root}", *command], env=settings, check=True)


def fetch(scratch: Path, options: list[str]) -> None:
    if os.environ.get("WEFT_TEST_FETCH") != "1":
        skip("set WEFT_TEST_FETCH=1 to build Weft again")
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
    configure = ["cmake", f"-S{copy_project(scratch)}", *options]
    configure += [f"-DWEFT_URL={ROOT.as_uri()}", f"-DWEFT_COMMIT={commit}"]
    run(*configure, f"-B{scratch / 'first'}")

    # Building in the clone's build/release gives the relative paths of ./dev's own build, so that
    # ccache has the objects. That folder cannot exist before the clone does.
    clone = scratch / "first/_deps/weft-src"
    folder = clone / "build/release"
    os.environ["CCACHE_BASEDIR"] = str(clone)
    reuse = [f"-DFETCHCONTENT_SOURCE_DIR_WEFT={clone}", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    run(*configure, f"-B{folder}", *reuse)

    entries = json.loads((folder / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    of_jit = [command for command in commands.values() if "/weft_jit.dir/" in command]
    assert of_jit and all(" -O2 " in command for command in of_jit), "Weft is not optimised"
    assert " -O2 " not in commands[scratch / "project/api_tour.cpp"], "Weft's flags have leaked"
    assert not any("/weft_test_" in command for command in commands.values())
    assert not (folder / "CPackConfig.cmake").exists()

    run("cmake", "--build", folder)
    prefix, cache = scratch / "prefix", scratch / "cache"
    run("cmake", "--install", folder, "--prefix", prefix)
    run("env", "WEFT_CACHE=1", f"WEFT_CACHE_DIR={cache}", prefix / "bin/app")
    if "-DWEFT_CPU=OFF" not in options:
        assert any(cache.glob("entries/*")), "the library has no build id to key its cache by"


def main(scratch: Path, test: str, args: list[str]) -> None:
    if test == "archive":
        archive(scratch, Path(args[0]), Path(args[1]), args[2:])
    elif test == "alone":
        alone(scratch, Path(args[0]))
    else:
        fetch(scratch, args)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="weft-package-") as temporary:
        main(Path(temporary).resolve(), sys.argv[1], sys.argv[2:])
