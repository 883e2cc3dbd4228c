"""What `check all` runs, the figures that matter most first.

A new CUDA test needs nothing here: see docs/internals/testing-cuda.md. A new benchmark is one
more case in a list below, or one more stage.
"""

from __future__ import annotations

from checking.commands import Benchmark, Describe, FillCompileCache
from checking.gtests import Sanitizer, Tests
from checking.schedule import Stage

# Patterns are searched for in "PROGRAM SUITE.TEST". The suites other than cuda also test the CPU
# back end, which the bundle lacks.
CUDA_TESTS = (
    r"(?i:cuda)|ToAGpu|AnotherStream|AnotherDevice| (BatchNorm|CrossEntropy|Numerics|Pools)\."
)
# Attention and quantised weights, whose kernels are written by hand.
_CALLS = r"^cuda_test (AttentionCalls|FusedAttention|QuantizedCalls)\."
# The interpreter takes minutes over the step that these compare with.
_LONG = r"ASmallStep"
_NCCL = r"^dist_test .*(?i:cuda)"
_RANDOM_GRAPHS = r"ManyRandomGraphs"
# Replayed graphs with library calls, a parallel branch and early starts, and eager kernels.
_MEMCHECK = (
    r"^cuda_test (Training\.(AReplay|Tuning)|Switches\.Each|Kernels\.AS|Cuda/(WithBias|Convol)"
    r"|AttentionCalls\.(Blocks|TheKernel|CudnnIsRight)|QuantizedCalls\.(FewRows|Panels))"
)
# Kernels that share memory within a block, and no library's.
_RACECHECK = r"^ops_test (BatchNorm|CrossEntropy)\.|Calls\.(TheKernelForFew|FewRows)"

_HEADLINE = "resnet50:training:float32:16 resnet50:training:bfloat16:16 gpt2_124m"
_OTHER_BATCHES = "resnet50:inference:bfloat16:16 resnet50:training:bfloat16:128"
_OTHER_STEPS = (
    "resnet50:training:float32:1 resnet50:training:float32:128 mobilenet_v2 gpt2 mlp"
    " resnet50:inference:float32:1"
)
_SWITCHED = "resnet50:training:bfloat16:16"
# A peer that is left out launches the kernels of one that is here, but from Python.
_UNCOMPILED = "eager cuda-graph"
_COMPILED = "compile-cuda-graph"
_ALL_PEERS = f"{_UNCOMPILED} {_COMPILED}"
_FUSION = f"fusion --peers {_COMPILED} compile-joint-cuda-graph"
# cuDNN with and without a mask and groups, blocks of queries in float32, and one token.
_ATTENTION = "attention --cases 2048-causal-groups 197-padded 8192-causal 1-of-8192 --turns 3"


def _steps(cases: str, peers: str) -> str:
    return f"mixed --cases {cases} --peers {peers}"


# The shares are the seconds that each stage needs on an H100 with 16 cores. The headline cases have
# the most to spare, since a stage passes on what it leaves unused, but cannot borrow.
PLAN = (
    Stage("machine", 20, Describe()),
    Stage("weft-alone", 50, Benchmark(f"{_steps(_HEADLINE, 'none')} --profile")),
    Stage("calls", 18, Tests(_CALLS, row="attention and quantised weights", cores=0.5)),
    Stage(
        "tests",
        145,
        FillCompileCache(_steps(f"{_HEADLINE} {_OTHER_BATCHES}", _COMPILED)),
        Tests(_LONG, row="small ResNet-50 step", cores=0),
        Tests(CUDA_TESTS, but=f"{_CALLS}|{_LONG}|{_NCCL}|{_RANDOM_GRAPHS}", cores=0.5),
    ),
    Stage("peers", 170, Benchmark(_steps(_HEADLINE, _ALL_PEERS))),
    Stage("batches", 100, Benchmark(_steps(_OTHER_BATCHES, _ALL_PEERS))),
    Stage("attention", 33, Benchmark(_ATTENTION, is_rehearsed=False)),
    Stage(
        "stress",
        45,
        Tests(_NCCL, row="NCCL with one rank", cores=0.15),
        Tests(_MEMCHECK, row="memcheck", under=Sanitizer("memcheck"), cores=0.2),
        Tests(_RACECHECK, row="racecheck", under=Sanitizer("racecheck"), cores=0.1),
        Tests(_RANDOM_GRAPHS, row="random graphs", cores=0.75),
    ),
    Stage("switches", 2, Benchmark(f"{_steps(_SWITCHED, 'none')} --switches")),
    Stage("single-ops", 2, Benchmark(f"{_FUSION} eager")),
    Stage("other-steps", 2, Benchmark(_steps(_OTHER_STEPS, _UNCOMPILED))),
)
