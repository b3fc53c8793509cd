"""One square layer many times over, each on the output of the one before: as a program, and kernel by kernel."""

from collections.abc import Callable

import numpy as np

from tunery.native.plan import NativePlan
from tunery.native.program import Blueprint, Step
from tunery.native.registry import find_solver
from tunery.primitives.problem import Problem
from tunery.primitives.results import Choice
from tunery.primitives.target import Target

LENGTH = 24


class Chain:
    """Each of its calls has tensors of its own, so several callers may run theirs at once."""

    def __init__(self, problem: Problem, target: Target, choice: Choice) -> None:
        plan = find_solver(choice.solver, problem, target).plan(problem, target, choice.config)
        assert isinstance(plan, NativePlan)
        chance, (_, width) = np.random.default_rng(0), problem.shapes["src"]
        self.src = chance.standard_normal(problem.shapes["src"], np.float32)
        self.weights = chance.standard_normal((width, width), np.float32) / np.float32(width**0.5)
        self._plan, self._packed = plan, plan.pack({"weights": self.weights})
        steps = [Step(0, list(problem.tensors), {"src": at, "dst": at + 1}, {}, self._packed) for at in range(LENGTH)]
        blueprint = Blueprint(steps, given=[0, LENGTH], sizes=dict.fromkeys(range(1, LENGTH), 0))
        self._program = blueprint.program([plan], [self.src.nbytes])
        self._expected = self.src.astype(np.float64)
        for _ in range(LENGTH):
            self._expected = np.tanh(self._expected @ self.weights.T)

    def on_one_team(self) -> Callable[[], np.ndarray]:
        dst = np.empty_like(self.src)
        addresses = [self.src.ctypes.data, dst.ctypes.data]

        def run() -> np.ndarray:
            self._program.run(addresses)
            return dst

        return run

    def kernel_by_kernel(self) -> Callable[[], np.ndarray]:
        values = [self.src, *[np.empty_like(self.src), np.empty_like(self.src)] * (LENGTH // 2)]
        calls = [self._plan.bind({"src": values[at], "dst": values[at + 1]}, self._packed) for at in range(LENGTH)]

        def run() -> np.ndarray:
            for call in calls:
                call()
            return values[-1]

        return run

    def fault(self, *results: np.ndarray) -> str:
        """Empty if each is as near to float64 as that many layers in f32 can be."""
        error = np.max([np.linalg.norm(result - self._expected) for result in results]) / np.linalg.norm(self._expected)
        return "" if error <= LENGTH * 1e-6 else f"a relative error of {error:.1e}"
