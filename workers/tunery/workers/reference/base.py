"""What a primitive tells the checker: its formula, the data that test it, and how far a kernel may be off."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from tunery.primitives.dtypes import FLOAT_TYPES
from tunery.primitives.problem import Problem, TensorSpec
from tunery.workers.reference.arithmetic import Operands, stored
from tunery.workers.reference.axes import Axis
from tunery.workers.reference.ball import Ball
from tunery.workers.reference.data import Arrays, Sampler, as_reals
from tunery.workers.reference.expectation import Expectation

P = TypeVar("P", bound=Problem)
Prepared = tuple[Arrays, dict[str, Expectation]]


class Reference(ABC, Generic[P]):
    """A subclass needs only `formula` and `independent_axes`. Its bounds are then those of the formula run on balls."""

    def __init__(self, problem: P) -> None:
        self.problem = problem

    @abstractmethod
    def formula(self, operands: Operands) -> Operands:
        """Every output, in the arithmetic of `arithmetic.py`."""

    @abstractmethod
    def independent_axes(self) -> Iterable[Axis]: ...

    @property
    def slides(self) -> bool:
        """Whether the problem is a `Window` that maps a periodic image to a periodic one, and so may be cropped."""
        return False

    def prepare(self, sampler: Sampler) -> Prepared:
        """Inputs, with the old dst if it is read, and what they must give."""
        problem = self.problem
        arrays = sampler.binary_operands(problem)
        for name, spec in problem.tensors.items():
            if name not in arrays and (name in problem.inputs or (name == "dst" and problem.reads_dst)):
                arrays[name] = self.draw(name, spec, sampler)
        first = next(iter(problem.inputs))
        arrays[first] = sampler.periodic(arrays[first])
        results = self.bounds({name: Ball(values) for name, values in as_reals(arrays).items()})
        return arrays, {name: Expectation(results[name], spec.type) for name, spec in problem.outputs.items()}

    def typical(self, sampler: Sampler) -> Arrays:
        """Inputs to time with, where the check's are so unlike a model's that a kernel may run at another speed."""
        return {}

    def bounds(self, balls: Operands) -> Operands:
        """The ball that each output must lie in."""
        return self.formula(balls)

    def draw(self, name: str, spec: TensorSpec, sampler: Sampler) -> NDArray[Any]:
        """One input, in its type."""
        if name.endswith("_scales"):
            return sampler.scales(spec)
        if name.endswith("_zero_points"):
            return sampler.zero_points(self.problem, name.removesuffix("_zero_points"))
        if name == "diff_dst" or (name == "dst" and self.problem.reads_dst and spec.type in FLOAT_TYPES):
            return sampler.values(spec)
        if spec.type not in FLOAT_TYPES:
            return sampler.full_range(spec, 100 if sampler.whole else 1 << 20 if self.problem.attributes else 1 << 31)
        return stored(self.activations(spec.shape, sampler), spec.type)

    def activations(self, shape: tuple[int, ...], sampler: Sampler) -> Any:
        """A float source. Whole data provoke, with ties, corners, tails and offsets. Real data are as in a model."""
        if sampler.whole:
            return np.rint(sampler.uniform(shape, -200, 200)) / 2  # halves are rounding ties
        integer_dst = next(iter(self.problem.outputs.values())).type not in FLOAT_TYPES
        return sampler.uniform(shape, -2, 2) * (150 if integer_dst else 1)
