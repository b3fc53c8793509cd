"""Runs kernels of two public libraries without and with `tunery.patch_triton`, and compares their results.

    pip install --no-deps einops fla-core==0.6.2 liger-kernel==0.8.7
    TRITON_INTERPRET=1 python -m benchmarks.public_kernels

On a GPU it needs no variable. It exits 1 if a result differs, or if tunery tuned fewer than ten kernels.
"""

import gc
import os
import sys
import tempfile
from collections.abc import Callable

import torch
import triton
import triton.language as tl
from triton.runtime.autotuner import Autotuner

import tunery
from benchmarks.own_kernels import run_once
from tunery.native.gpu.hardware import local_gpu

_LEAST_KERNELS = 10

Cases = dict[str, Callable[[], object]]


def fla_cases(place: str) -> Cases:
    from fla.modules.activations import ops as activations
    from fla.modules.norm import l2norm
    from fla.ops import utils

    x, dy = torch.randn(2, 4, 16, device=place)
    scalars, vectors = torch.randn(1, 16, 1, device=place), torch.randn(1, 16, 1, 16, device=place)
    return {
        "fla: local sums of scalars": lambda: utils.chunk_local_cumsum(scalars, 16),
        "fla: local sums of vectors": lambda: utils.chunk_local_cumsum(vectors, 16),
        "fla: global sums": lambda: utils.chunk_global_cumsum(scalars),
        "fla: softmax": lambda: (utils.softmax_fwd(x), utils.softmax_bwd(x, dy)),
        "fla: logsumexp": lambda: utils.logsumexp_fwd(x),
        "fla: L2 norm": lambda: (l2norm.l2norm_fwd(x), l2norm.l2norm_bwd(x, x.new_ones(4), dy)),
        "fla: sigmoid": lambda: (activations.sigmoid_fwd(x), activations.sigmoid_bwd(x, dy)),
        "fla: swish": lambda: activations.swish_fwd(x),
        "fla: SwiGLU": lambda: activations.swiglu_fwd(x, dy),
    }


@triton.jit
def _tanh(x):
    return 2 / (1 + tl.exp(-2 * x)) - 1


def liger_cases(place: str) -> Cases:
    from liger_kernel.ops import dyt

    if place == "cpu":  # the interpreter has no libdevice, and no multiprocessors to count
        dyt.tanh, dyt.infer_device, dyt.get_npu_core_count = _tanh, lambda: "npu", lambda: 1
    (x, dy), (gamma, beta) = torch.randn(2, 1, 64, device=place), torch.randn(2, 64, device=place)
    alpha = torch.rand(1, device=place)
    return {
        "Liger: DyT": lambda: dyt.liger_dyt_fwd(x, alpha, gamma, beta),
        "Liger: DyT's gradient": lambda: dyt.liger_dyt_bwd(dy, x, alpha, gamma, beta),
    }


def is_same(name: str, got: object, expected: object) -> bool:
    try:
        torch.testing.assert_close(got, expected)
    except AssertionError as error:
        print(f"{name} DIFFERS: {error}")
        return False
    return True


def main(client: tunery.Client) -> int:
    torch.manual_seed(0)
    place = local_gpu("cuda").torch_device
    if place == "cpu":
        Autotuner.do_bench = staticmethod(run_once)  # Triton's own timer needs a GPU
    cases = fla_cases(place) | liger_cases(place)
    expected = {name: case() for name, case in cases.items()}
    for each in gc.get_objects():
        if issubclass(type(each), Autotuner):
            each.cache.clear()
    tunery.patch_triton(client=client, seconds=0.02)
    same = sum(is_same(name, case(), expected[name]) for name, case in cases.items())
    tuned = sorted({answer.problem.name for answer in client.results()})
    print(*tuned, f"tunery tuned these {len(tuned)} kernels; {same} of {len(cases)} results are the same", sep="\n")
    return int(same < len(cases) or len(tuned) < _LEAST_KERNELS)


if __name__ == "__main__":
    os.environ.pop("TUNERY_SERVER", None)
    with tempfile.TemporaryDirectory() as os.environ["TUNERY_HOME"], tunery.Client(device="cuda") as client:
        sys.exit(main(client))
