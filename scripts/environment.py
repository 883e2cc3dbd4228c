"""The toolchain and the PyTorch interpreter, each made on first use in the user's cache folder."""

from __future__ import annotations

import ctypes
import fcntl
import hashlib
import importlib.util
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

CHANNEL = "conda-forge"
RATTLER = "py-rattler>=0.20,<0.31"
TORCH_PACKAGES = [
    "torch==2.13.0",
    "torchvision",
    "timm",
    "scikit-image",
    "safetensors",
    "transformers",
    "onnx",
    "onnxruntime",
    "onnxscript",
    "openvino",
    "tensorboard",
]
# All that the op part of `./dev parity` needs. PyPI's PyTorch brings gigabytes of CUDA libraries.
SMALL_TORCH_PACKAGES = ["python=3.12", "pytorch=2.13.0=cpu_generic*", "nomkl"]

# pip builds this llama.cpp for the host. A prebuilt one decodes up to 6 times slower.
LLAMA_CPP_PACKAGES = ["llama-cpp-python==0.3.38", "gguf", "safetensors"]
LLAMA_CPP_OPTIONS = "-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF"

# Apart from the toolchain, whose LLVM 21 allows no other release of these. That one's clang-tidy
# also searches system headers, and takes half as long again. clang-22 has the built-in headers.
CLANG_TOOLS_PACKAGES = ["clang-tools=22", "clang-22"]

CUDA_MAJOR = 13
CUDA_PACKAGES = [
    f"cuda-version={CUDA_MAJOR}",
    "cuda-nvcc-tools",  # CMake recognises a toolkit by its nvcc.
    "cuda-cudart-dev",
    "cuda-crt",
    "cuda-driver-dev",
    "cuda-nvrtc-dev",
    "cuda-nvtx-dev",
    "libcublas-dev",
    "libcusolver-dev",
    "libcudnn-dev=9",
]


class SetupError(Exception):
    """A problem that the user can fix, reported without a traceback."""


def note(message: str) -> None:
    print(f"dev: {message}", file=sys.stderr, flush=True)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weft-dev"


def _set_up(*command: str | Path) -> None:
    """Runs a step of the setup, keeping its chatter out of the output of the user's command."""
    subprocess.run(command, check=True, stdout=sys.stderr)


def _made_once(name: str, recipe: list[str], make: Callable[[Path], None]) -> Path:
    """The folder that `make` fills from `recipe`.

    Environments record their own path, so one cannot be made elsewhere and renamed. Instead a
    marker is written last: a folder without it was interrupted, and is made again.
    """
    key = hashlib.sha256("\n".join(recipe).encode()).hexdigest()[:12]
    folder = cache_folder() / f"{name}-{key}"
    marker = folder / ".complete"
    if marker.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not marker.exists():
            note(f"first use: making {folder}")
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            marker.touch()
    return folder


def _listed_packages() -> list[str]:
    """The `dependencies` of environment.yml, which are a flat list at the end of the file."""
    _, _, listing = (ROOT / "environment.yml").read_text().partition("\ndependencies:\n")
    lines = (line.partition("#")[0].strip() for line in listing.splitlines())
    return [line.removeprefix("- ") for line in lines if line]


def _cuda_driver_major() -> int:
    version = ctypes.c_int(0)
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return 0
    return version.value // 1000


def has_cuda_toolkit() -> bool:
    """Whether a recent toolkit is installed, and cuDNN, which comes separately."""
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if nvcc is None:
        return False
    banner = subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout
    release = re.search(r"release (\d+)", banner)
    includes = [
        Path(nvcc).resolve().parent.parent / "include",
        Path("/usr/include"),
        Path(f"/usr/include/{platform.machine()}-linux-gnu"),
    ]
    has_cudnn = any((folder / "cudnn_graph.h").exists() for folder in includes)
    return has_cudnn and release is not None and int(release[1]) >= CUDA_MAJOR


def _cuda_packages() -> list[str]:
    driver = 0 if has_cuda_toolkit() else _cuda_driver_major()
    if 0 < driver < CUDA_MAJOR:
        note(f"the NVIDIA driver is too old for CUDA {CUDA_MAJOR}, so its libraries are left out")
    return CUDA_PACKAGES if driver >= CUDA_MAJOR else []


def _install_rattler(folder: Path) -> None:
    python = Path(sys.executable)
    if importlib.util.find_spec("pip") is None:
        if importlib.util.find_spec("ensurepip") is None:
            raise SetupError("needs micromamba, mamba or conda, or a python3 with pip or venv")
        _set_up(python, "-m", "venv", folder / "venv")
        python = folder / "venv/bin/python"
    _set_up(python, "-m", "pip", "install", "--quiet", "--target", folder / "site", RATTLER)


def _create(prefix: Path, packages: list[str]) -> None:
    for tool in ("micromamba", "mamba", "conda"):
        if shutil.which(tool):
            channels = ["--override-channels", "--channel", CHANNEL]
            _set_up(tool, "create", "--yes", "--quiet", "--prefix", prefix, *channels, *packages)
            return
    site = _made_once("rattler", [RATTLER, sys.version], _install_rattler) / "site"
    script = ROOT / "scripts/rattler_create.py"
    _set_up("env", f"PYTHONPATH={site}", sys.executable, script, prefix, CHANNEL, *packages)


def toolchain() -> Path:
    """The prefix of the environment: `WEFT_ENV`, or one made from environment.yml."""
    if ready := os.environ.get("WEFT_ENV"):
        prefix = Path(ready).resolve()
        if not (prefix / "bin/cmake").exists():
            raise SetupError(f"WEFT_ENV={ready} is not an environment made from environment.yml")
        return prefix
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise SetupError("environment.yml is for Linux on x86-64; see docs/guide/install.md")
    packages = _listed_packages() + _cuda_packages()
    return _made_once("env", packages, lambda prefix: _create(prefix, packages))


def activate(prefix: Path) -> None:
    """Makes every later child process use the toolchain in `prefix`."""
    os.environ.update(
        PATH=f"{prefix}/bin{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        CONDA_PREFIX=str(prefix),
        CMAKE_PREFIX_PATH=str(prefix),
        CC=f"{prefix}/bin/x86_64-conda-linux-gnu-gcc",
        CXX=f"{prefix}/bin/x86_64-conda-linux-gnu-g++",
        # These two let clones in different folders share compiled objects.
        CCACHE_BASEDIR=str(ROOT),
        CCACHE_NOHASHDIR="1",
    )
    if (prefix / "bin/nvcc").exists():
        os.environ["CUDAToolkit_ROOT"] = str(prefix)  # noqa: SIM112 (CMake's spelling)


def clang_tools() -> Path:
    """The folder that has clang-format and clang-tidy."""
    packages = CLANG_TOOLS_PACKAGES
    return _made_once("clang-tools", packages, lambda folder: _create(folder, packages)) / "bin"


def torch_python(prefix: Path, small: bool = False) -> Path:
    """An interpreter with PyTorch: `WEFT_TORCH_PYTHON`, or one made from the toolchain's.

    A `small` one has PyTorch alone, for the CPU.
    """
    if ready := os.environ.get("WEFT_TORCH_PYTHON"):
        found = shutil.which(ready)
        if found is None:
            raise SetupError(f"WEFT_TORCH_PYTHON={ready} is not a program")
        return Path(found).absolute()
    if small:
        packages = SMALL_TORCH_PACKAGES
        made = _made_once("torch-cpu", packages, lambda folder: _create(folder, packages))
        return made / "bin/python"

    def make(folder: Path) -> None:
        _set_up(prefix / "bin/python", "-m", "venv", folder)
        _set_up(folder / "bin/python", "-m", "pip", "install", *TORCH_PACKAGES)

    return _made_once("torch", [str(prefix), *TORCH_PACKAGES], make) / "bin/python"


def llama_cpp_python(prefix: Path) -> Path:
    """An interpreter with llama.cpp, which is built from source for this processor."""

    def make(folder: Path) -> None:
        _set_up(prefix / "bin/python", "-m", "venv", folder)
        install = ["-m", "pip", "install", "--no-cache-dir", "--no-binary", "llama-cpp-python"]
        options = f"CMAKE_ARGS={LLAMA_CPP_OPTIONS}"
        _set_up("env", options, folder / "bin/python", *install, *LLAMA_CPP_PACKAGES)

    # A home folder may be shared between hosts with different processors.
    features = re.findall(r"^flags.*", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[:1]
    recipe = [str(prefix), *LLAMA_CPP_PACKAGES, LLAMA_CPP_OPTIONS, *features]
    return _made_once("llama-cpp", recipe, make) / "bin/python"
