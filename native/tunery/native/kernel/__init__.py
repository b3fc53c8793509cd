"""A config made callable, on the processor (`host`) or on a GPU (`device`)."""

from tunery.native.gpu.hardware import require
from tunery.native.kernel.host import Kernel
from tunery.native.registry import find_solver
from tunery.primitives.problem import Problem
from tunery.primitives.results import Choice
from tunery.primitives.target import Target

__all__ = ["Kernel", "build_kernel"]


def build_kernel(problem: Problem, target: Target, choice: Choice, device: str | None = None) -> Kernel:
    """Raises InvalidConfig unless the choice suits this problem, target and build. `device` picks among GPUs."""
    solver = find_solver(choice.solver, problem, target)
    solver.validate(problem, target, choice.config)
    if target.hardware.device != "cpu":
        require("torch")
        from tunery.native.kernel.device import build_device_kernel

        return build_device_kernel(solver, problem, target, choice.config, device)
    return Kernel(problem, solver.plan(problem, target, choice.config), solver.layouts(problem, choice.config))
