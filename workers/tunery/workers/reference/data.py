"""Random inputs. `whole` data are small integers, on which direct algorithms are exact; the others are real."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunery.primitives.attributes import Binary
from tunery.primitives.dtypes import FLOAT_TYPES, INT4_TYPES, INT8_TYPES, INTEGER_RANGES
from tunery.primitives.problem import Problem, TensorSpec
from tunery.workers.reference.arithmetic import stored

Arrays = dict[str, NDArray[Any]]
UNSIGNED = ("u8", "u4")
_EXACT_IN_F32 = 1 << 24


class Sampler:
    """Draws tensors in their own types."""

    def __init__(self, random: np.random.Generator, whole: bool, periods: Mapping[int, int]) -> None:
        self.random = random
        self.whole = whole
        self._periods = periods

    def periodic(self, first_input: NDArray[Any]) -> NDArray[Any]:
        """As the fold needs it."""
        for axis, period in self._periods.items():
            first_input = first_input.take(np.arange(first_input.shape[axis]) % period, axis)
        return first_input

    def uniform(self, shape: tuple[int, ...], least: float, most: float) -> NDArray[Any]:
        return np.asarray(self.random.random(shape, np.float32) * np.float32(most - least) + np.float32(least))

    def choice(self, shape: tuple[int, ...], values: list[float]) -> NDArray[Any]:
        return np.asarray(np.array(values, np.float32)[self.random.integers(len(values), size=shape, dtype=np.uint8)])

    def nonzero(self, spec: TensorSpec, most: int, signed: bool = False) -> NDArray[Any]:
        """Small integers, none of which a kernel could skip unnoticed."""
        least = 1 if spec.type in UNSIGNED and not signed else -most
        return self.choice(spec.shape, [value for value in range(least, most + 1) if value])

    def full_range(self, spec: TensorSpec, most: int = _EXACT_IN_F32) -> NDArray[Any]:
        lowest, highest = INTEGER_RANGES[spec.type]
        return np.asarray(self.random.integers(max(lowest, -most), min(highest, most) + 1, spec.shape, spec.dtype))

    def values(self, spec: TensorSpec, deviation: float = 1.0) -> NDArray[Any]:
        """Around zero. Real ones are uniform, so that no outlier strains a bound that is stated in deviations."""
        if self.whole or (spec.type not in FLOAT_TYPES and deviation < 3):
            return stored(self.nonzero(spec, 4), spec.type)
        most = deviation * math.sqrt(3)
        return stored(self.uniform(spec.shape, 0 if spec.type == "u8" else -most, most), spec.type)

    def scales(self, spec: TensorSpec, size: float = 1.0) -> NDArray[Any]:
        factors = self.choice(spec.shape, [0.5, 1]) if self.whole else self.uniform(spec.shape, 0.55, 1.45)
        return stored(factors * size, spec.type)

    def zero_points(self, problem: Problem, tensor: str) -> NDArray[Any]:
        """Small integers fit on both sides of whole ones. A source's real ones lie outside its type, as s32 allows."""
        spec, values = problem.inputs[f"{tensor}_zero_points"], problem.tensors[tensor]
        if not self.whole and tensor == "src" and values.type in INT8_TYPES and spec.type == "s32":
            return stored(np.iinfo(values.dtype).min - self.uniform(spec.shape, 1, 40), spec.type)
        if values.type in INT4_TYPES or spec.type in INT4_TYPES + FLOAT_TYPES:
            least, most = INTEGER_RANGES[values.type]
            drawn = self.uniform(spec.shape, least + 4, most - 4)
            return stored(np.rint(drawn) if self.whole else drawn, spec.type)
        if values.type == "u8":
            return stored(self.uniform(spec.shape, 5, 255 - 5), spec.type)
        return stored(self.nonzero(spec, 9), spec.type)

    def binary_operands(self, problem: Problem, deviation: float = 1.0) -> Arrays:
        operands = {}
        binaries = (post_op for post_op in problem.attributes.post_ops if isinstance(post_op, Binary))
        for index, binary in enumerate(binaries):
            spec = problem.inputs[f"post_{index}"]
            if binary.algorithm not in ("mul", "div"):
                operands[f"post_{index}"] = self.values(spec, deviation)
            elif spec.type in FLOAT_TYPES:
                operands[f"post_{index}"] = stored(self.scales(spec) * self.choice(spec.shape, [-2, 2]), spec.type)
            else:
                operands[f"post_{index}"] = stored(self.nonzero(spec, 3), spec.type)
        return operands


def as_reals(arrays: Arrays) -> Arrays:
    return {name: array.astype(np.float64) for name, array in arrays.items()}
