"""One set of inputs for a problem, and the judgement of the outputs that a kernel gives for it."""

import math
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunery.native.tensors import Tensor
from tunery.primitives.dtypes import FLOAT_TYPES
from tunery.primitives.problem import Problem, TensorSpec
from tunery.workers.check.folding import fold
from tunery.workers.check.unfolding import Unfolded, distinct_slices, in_memory_order, position
from tunery.workers.reference import reference_for
from tunery.workers.reference.data import Sampler

_POISONED_PADDING = 77


class Kind(Enum):
    """Each is the period that a very large image has in it: a prime of its own, which no kernel's tile matches."""

    REAL = 17
    WHOLE = 13
    OTHER_REAL = 11


class Dataset:
    def __init__(self, problem: Problem, kind: Kind, seed: int, work: int) -> None:
        random, whole = np.random.default_rng([seed, kind.value]), kind is Kind.WHOLE
        folded = fold(problem, random, kind.value, work)
        self.name = "integer data" if whole else "real data"
        self.is_folded = folded.problem is not problem
        self._indices = folded.indices
        sampler = Sampler(random, whole, folded.periods)
        reference = reference_for(folded.problem)
        with np.errstate(all="ignore"):
            self._arrays, self._expectations = reference.prepare(sampler)
        self.typical = reference.typical(sampler) if kind is Kind.REAL else {}
        self._limits: dict[str, tuple[TensorSpec, Unfolded, Unfolded]] = {}

    def fill(self, name: str, tensor: Tensor, spec: TensorSpec) -> None:
        """An input gets its values. An output gets poison, in its padding too, wherever it is not also an input."""
        memory = in_memory_order(tensor, spec)
        if name not in self._expectations:
            Unfolded(self._arrays[name], self._indices[name], spec).write(memory)
        elif name not in self._arrays and spec.type in FLOAT_TYPES:
            memory.fill(math.nan)
        else:
            values = self._arrays[name] if name in self._arrays else self._expectations[name].poison()
            Unfolded(values, self._indices[name], spec, _POISONED_PADDING).write(memory)

    def fill_typical(self, name: str, tensor: Tensor, spec: TensorSpec) -> None:
        Unfolded(self.typical[name], self._indices[name], spec).write(in_memory_order(tensor, spec))

    def judge(self, name: str, tensor: Tensor, spec: TensorSpec) -> tuple[float, str]:
        """An output's relative L2 error, and what is wrong with it, if anything."""
        expectation = self._expectations[name]
        with np.errstate(all="ignore"):
            error, used = expectation.errors(distinct_slices(tensor, spec, self._indices[name]))
            fault = self._first_outlier(name, in_memory_order(tensor, spec), spec)
        if not fault and used > 1:
            fault = f"{name} has a relative L2 error of {error:.2g}, {used:.3g} times its bound"
        return error, fault and f"{fault} on {self.name}"

    def _first_outlier(self, name: str, memory: NDArray[Any], spec: TensorSpec) -> str:
        expectation = self._expectations[name]
        if name not in self._limits or self._limits[name][0] != spec:
            least, most = (Unfolded(end, self._indices[name], spec) for end in (expectation.least, expectation.most))
            self._limits[name] = spec, least, most
        _, least, most = self._limits[name]
        for (offset, piece, low), (_, _, high) in zip(least.pieces(memory), most.pieces(memory), strict=True):
            got = expectation.comparable(piece)
            inside = (got >= low) & (got <= high)
            if not inside.all() and not (inside := inside | (low == -np.inf) & (high == np.inf)).all():
                at = int(inside.argmin())
                index = position(spec, offset + at)
                place = "" if all(map(int.__lt__, index, spec.shape)) else "the padding of "
                wanted = f"{low[at]!s}" if low[at] == high[at] else f"between {low[at]!s} and {high[at]!s}"
                return f"{place}{name}{list(index)} is {got[at]!s}, not {wanted},"
        return ""
