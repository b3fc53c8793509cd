"""What only a device can show: that the compiled kernels match float64, and keep to PyTorch's stream."""

import time
from collections.abc import Mapping
from typing import Any

import tunery
from tests.gpu.cases import cases, choice_for, takes
from tunery.primitives.problem import Problem
from tunery.primitives.results import Choice
from tunery.primitives.target import Target
from tunery.workers.compilers import Compilers, compiler_count
from tunery.workers.devices.device import Device
from tunery.workers.kernel_process import KernelProcess, TrialFailed

Checks = dict[str, tuple[Problem, Choice]]

_PATIENCE = 45  # seconds for a small problem, so that a kernel that hangs leaves time for the others


def distinct_checks(listed: Mapping[str, tuple[Problem, Any]], target: Target) -> Checks:
    names: dict[tuple[Problem, Choice], str] = {}
    for name, (problem, changes) in listed.items():
        if takes(problem, target, changes):
            names.setdefault((problem, choice_for(problem, target, changes)), name)
    return {name: check for check, name in names.items()}


def real_checks(target: Target) -> Checks:
    """The tests' problems. bf16 comes first, since the interpreter cannot run it."""
    listed = {f"{name}, {half}": case for half in ("bf16", "f16") for name, case in cases(half).items()}
    return distinct_checks(listed, target)


def match_float64(checks: Checks, device: Device, target: Target, deadline: float) -> bool:
    outcomes = []
    with KernelProcess(device) as process, Compilers(device, compiler_count(device)) as compilers:
        for problem, choice in checks.values():
            compilers.begin(problem, target, [choice])
        for name, (problem, choice) in checks.items():
            if time.monotonic() > deadline:
                print(f"NOT CHECKED: the last {len(checks) - len(outcomes)}, for lack of time; raise --minutes")
                break
            process.open(problem, target)
            try:
                checked = process.check(next(compilers.when_ready(problem, target, [choice])), _PATIENCE)
                fault = "" if checked.correct else f"WRONG {name}: {checked.detail}"
            except TrialFailed as failure:
                fault = f"FAILED {name}: {failure.status}, {failure.detail}"
            if fault:
                print(f"{fault}\n    {problem}\n    {choice}", flush=True)
            outcomes.append(not fault)
    print(f"{sum(outcomes)} of {len(checks)} kernels match float64", flush=True)
    return sum(outcomes) == len(checks)


def split_products_are_f32(target: Target, device: str) -> bool:
    from tests.gpu.split_products import faults

    found = faults(target, device)
    print("\n".join(f"WRONG split products: {fault}" for fault in found) or "split products are as accurate as f32")
    return not found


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
        follows = bool(kernel(src=src.fill_(1)).eq(1).all())
    print("kernels run on the current stream" if follows else "WRONG: a kernel did not run on the current stream")
    return follows
