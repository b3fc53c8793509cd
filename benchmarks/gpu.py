"""Checks every GPU kernel against float64, and `tunery.autotune`, then tunes real layers beside cuDNN and cuBLAS.

    python -m benchmarks.gpu [--device cuda:0] [--minutes 6]

It exits with 1 if a kernel is wrong or a problem goes untuned. A missed goal is only reported. Under
TRITON_INTERPRET=1 it rehearses the same steps on a few tiny problems, and its times mean nothing.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import os
import sys
import tempfile
import time
from dataclasses import dataclass, replace

import tunery
from benchmarks import own_kernels
from tests.gpu.cases import cases, choice_for
from tunery.native.gpu.hardware import INTERPRETER
from tunery.native.machine import default_threads
from tunery.native.registry import find_solver, solvers_for
from tunery.primitives.attributes import Activation, Quantization
from tunery.primitives.problem import Problem
from tunery.primitives.results import Answer, Choice
from tunery.primitives.target import Target
from tunery.workers.devices.device import Device
from tunery.workers.devices.registry import open_device
from tunery.workers.kernel_process import KernelProcess, TrialFailed

COMPILING_SHARE = 0.25
SEARCH_SHARE = 0.5  # of a problem's time; its data, its checks and the baseline take the rest

# ResNet-50 v1.5: in channels, out channels, input, kernel, stride, and how often the layer occurs.
RESNET_50 = (
    (3, 64, 224, 7, 2, 1), (64, 64, 56, 1, 1, 1), (64, 64, 56, 3, 1, 3), (64, 256, 56, 1, 1, 4),
    (256, 64, 56, 1, 1, 2), (256, 128, 56, 1, 1, 1), (128, 128, 56, 3, 2, 1), (128, 512, 28, 1, 1, 4),
    (256, 512, 56, 1, 2, 1), (512, 128, 28, 1, 1, 3), (128, 128, 28, 3, 1, 3), (512, 256, 28, 1, 1, 1),
    (256, 256, 28, 3, 2, 1), (256, 1024, 14, 1, 1, 6), (512, 1024, 28, 1, 2, 1), (1024, 256, 14, 1, 1, 5),
    (256, 256, 14, 3, 1, 5), (1024, 512, 14, 1, 1, 1), (512, 512, 14, 3, 2, 1), (512, 2048, 7, 1, 1, 3),
    (1024, 2048, 14, 1, 2, 1), (2048, 512, 7, 1, 1, 2), (512, 512, 7, 3, 1, 2),
)  # fmt: skip


@dataclass(frozen=True)
class Group:
    """`goal` is the baseline's total time over ours."""

    name: str
    goal: float | None
    counts: dict[Problem, int]


def gradient(in_channels: int, out_channels: int, size: int, kernel: int, stride: int, padding: int) -> tunery.Conv:
    return tunery.Conv(
        direction="bwd_weights",
        batch=128,
        in_channels=in_channels,
        out_channels=out_channels,
        input=(size, size),
        kernel=kernel,
        stride=stride,
        padding=padding,
        src_type="bf16",
        src_layout="nhwc",
        weights_layout="ohwi",
        dst_layout="nhwc",
    )


def real_groups() -> list[Group]:
    """BERT-base has 32 sequences of 128 tokens here."""
    usual = gradient(128, 256, 14, 3, 1, 0)
    linear = tunery.InnerProduct(batch=4096, in_channels=768, out_channels=768, src_type="bf16", bias_type="bf16")
    wide = replace(linear, out_channels=3072)
    bert = {linear: 4, replace(wide, post_ops=(Activation("gelu_erf"),)): 1, replace(linear, in_channels=3072): 1}
    others: list[Problem] = [replace(usual, direction=direction) for direction in ("fwd", "bwd_data")]
    others += [
        replace(usual, src_layout="nchw", weights_layout="oihw", dst_layout="nchw"),
        replace(usual, src_type="f32", weights_type="f32", dst_type="f32"),
        replace(wide, src_type="s8", weights_type="s8", scales=(Quantization("weights", 1),)),
        tunery.Eltwise(shape=(4096, 3072), algorithm="logistic", type="bf16"),
        tunery.Eltwise(shape=(4096, 3072), algorithm="gelu_erf", type="bf16", direction="bwd_data"),
    ]
    resnet = {gradient(*layer, layer[3] // 2): count for *layer, count in RESNET_50}
    return [
        Group("Composable Kernel's backward weights, bf16", 1.1, {usual: 1}),
        Group("BERT's fully-connected layers", 1.0, bert),
        Group("ResNet-50's backward weights", 1.0, resnet),
        Group("Other directions, layouts and types", None, dict.fromkeys(others, 1)),
    ]


def compile_choice(job: tuple[Problem, Target, Choice]) -> None:
    from tunery.native.gpu.compiler import compile_launch

    problem, target, choice = job
    with contextlib.suppress(tunery.Error):  # its check or its trial says why
        for launch in find_solver(choice.solver, problem, target).launches(problem, target, choice.config):
            compile_launch(launch, target.hardware)


def fill_compiler_cache(
    checks: list[tuple[Problem, Choice]], groups: list[Group], target: Target, seconds: float
) -> None:
    """A worker compiles on one core. This uses all of them, on what will be tried first."""
    starts = [
        [(problem, solver.choice(config)) for config in solver.starts(problem, target)]
        for group in groups
        for problem in group.counts
        for solver in solvers_for(problem, target)
    ]
    wanted = [*checks, *filter(None, itertools.chain.from_iterable(itertools.zip_longest(*starts)))]
    with multiprocessing.get_context("spawn").Pool(min(default_threads(), 32, len(wanted))) as pool:
        pool.map_async(compile_choice, [(problem, target, choice) for problem, choice in wanted], 1).wait(seconds)


def check(checks: dict[str, tuple[Problem, Choice]], device: Device, target: Target) -> bool:
    passed = 0
    with KernelProcess(device) as process:
        for name, (problem, choice) in checks.items():
            process.open(problem, target)
            try:
                checked = process.check(choice, device.compile_seconds)
            except TrialFailed as failure:
                print(f"FAILED {name}: {failure.status}, {failure.detail}", flush=True)
                continue
            passed += checked.correct
            if not checked.correct:
                print(f"WRONG {name}: {checked.detail}", flush=True)
    print(f"{passed} of {len(checks)} kernels match float64", flush=True)
    return passed == len(checks)


def follows_the_current_stream(client: tunery.Client) -> bool:
    """The input is written behind a long queue on a side stream, so a launch on any other would read zeros."""
    import torch

    kernel = client.kernel(tunery.Eltwise(shape=(1 << 24,), algorithm="relu"))
    src = kernel.empty("src").zero_()
    kernel(src=src)
    torch.cuda.synchronize(src.device)
    with torch.cuda.stream(torch.cuda.Stream(src.device)):
        for _ in range(500):
            src.mul_(0)
        return bool(kernel(src=src.fill_(1)).eq(1).all())


def tune(client: tunery.Client, groups: list[Group], deadline: float, longest: float) -> bool:
    left = sum(len(group.counts) for group in groups)
    complete = True
    for group in groups:
        print(f"\n{group.name}\n{'ours us':>10} {'TFLOP/s':>8} {'base us':>10} {'ratio':>6}  problem, winner")
        answers = []
        for problem in group.counts:
            remaining = max(deadline - time.monotonic(), 0.1)
            job = client.tune(problem, min(max(SEARCH_SHARE * remaining / left, 0.1), longest))
            left -= 1
            try:
                answers += job.wait(remaining)
                print(describe(answers[-1]), flush=True)
            except tunery.Error as error:
                job.cancel()
                print(f"NOT TUNED {problem}: {error}", flush=True)
        whole = len(answers) == len(group.counts)
        complete &= whole
        if whole and group.goal:
            print(verdict(group, answers))
    return complete


def describe(answer: Answer) -> str:
    ours, theirs = answer.microseconds, answer.baseline_microseconds
    beside = f"{theirs:10.1f} {theirs / ours:6.2f}" if theirs else f"{'-':>10} {'-':>6}"
    return f"{ours:10.1f} {answer.problem.flops / ours / 1e6:8.1f} {beside}  {answer.problem}\n{'':39}{answer.choice}"


def verdict(group: Group, answers: list[Answer]) -> str:
    if not all(answer.baseline_microseconds for answer in answers):
        return "no ratio: the baseline did not run on every problem"
    pairs = list(zip(group.counts.values(), answers, strict=True))
    ratio = sum(n * a.baseline_microseconds for n, a in pairs) / sum(n * a.microseconds for n, a in pairs)
    outcome = "met" if ratio >= group.goal else "missed"
    return f"{ratio:.2f} times the baseline's speed; the goal of {group.goal} is {outcome}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--minutes", type=float, default=6, help="when to stop tuning (default: 6)")
    arguments = parser.parse_args()
    deadline = time.monotonic() + 60 * arguments.minutes
    device = open_device(arguments.device)
    target = Target(device.hardware, device.threads)
    rehearsal = target.hardware.device == INTERPRETER
    print(target.hardware.name + (": a rehearsal, whose times mean nothing" if rehearsal else ""), flush=True)
    if rehearsal:
        listed = {name: cases("f16")[name] for name in ("matmul one element", "logistic fwd")}
        groups = [Group("Tiny problems", 1.0, {problem: 1 for problem, _ in listed.values()})]
    else:
        listed = {f"{name}, {half}": case for half in ("f16", "bf16") for name, case in cases(half).items()}
        listed = {name: case for name, case in listed.items() if "tf32" not in name or target.hardware.isa != "gfx90a"}
        groups = real_groups()
    distinct = {(problem, choice_for(problem, target, changes)): name for name, (problem, changes) in listed.items()}
    fill_compiler_cache(list(distinct), groups, target, 0 if rehearsal else COMPILING_SHARE * 60 * arguments.minutes)
    good = check({name: case for case, name in distinct.items()}, device, target)
    with tempfile.TemporaryDirectory() as home:
        os.environ["TUNERY_HOME"] = home
        for name in ("TUNERY_SERVER", "TUNERY_BUNDLE", "TUNERY_BASELINE"):
            os.environ.pop(name, None)
        with tunery.Client(device=arguments.device) as client:
            if not rehearsal and not follows_the_current_stream(client):
                print("WRONG: a kernel did not run on the current stream")
                good = False
            good &= own_kernels.check(client, arguments.device)
            good &= tune(client, groups, deadline, longest=0.1 if rehearsal else 30)
    return int(not good)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except tunery.Error as error:
        sys.exit(str(error))
