"""A config made callable. Every array is checked here, since C++ trusts the addresses that it gets."""

from collections import namedtuple
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tunery.native import tensors
from tunery.native.solver import Plan
from tunery.native.tensors import Tensor
from tunery.primitives.errors import InvalidTensor
from tunery.primitives.layouts import ANY
from tunery.primitives.problem import Problem, Tensors


class Kernel:
    """Runs one problem in this process. It is thread-safe and needs no client once it exists.

    `inputs` and `outputs` have the resolved layouts. Weights that are still `any` there may have any strides.
    """

    def __init__(self, problem: Problem, plan: Plan, layouts: Mapping[str, str]) -> None:
        self.problem = problem
        self.inputs = _resolved(problem.inputs, layouts)
        self.outputs = _resolved(problem.outputs, layouts)
        self._plan = plan
        self._specs = {**self.inputs, **self.outputs}
        self._result: Any = namedtuple("Outputs", self.outputs) if len(self.outputs) > 1 else None

    @property
    def scratch_bytes(self) -> int:
        """Working memory that a run needs. It belongs to the calling thread and is shared between kernels."""
        return self._plan.scratch_bytes

    def empty(self, name: str) -> Tensor:
        """An uninitialized tensor in the shape, type and layout that this kernel wants."""
        self._check_names([name])
        return tensors.allocate(self._specs[name])

    def __call__(self, **arrays: Any) -> Any:
        """Runs once, converting layouts and allocating the outputs that are not passed. Several return as a tuple."""
        given = self._checked(arrays, self.inputs.keys() | ({"dst"} if self.problem.reads_dst else set()))
        ready = {name: tensors.converted(tensor, self._specs[name]) for name, tensor in given.items()}
        ready |= {name: self.empty(name) for name in self.outputs if name not in ready}
        self._bind(ready)()
        for name in self.outputs.keys() & given.keys():
            if ready[name] is not given[name]:
                given[name][...] = np.asarray(ready[name])
        results = [arrays[name] if name in given else ready[name] for name in self.outputs]
        return self._result(*results) if self._result else results[0]

    def bind(self, **arrays: Any) -> Callable[[], None]:
        """A call on these very arrays, with no checks, allocation or GIL. Weights in layout `any` are packed now."""
        given = self._checked(arrays, set(self._specs))
        for name, tensor in given.items():
            spec = self._specs[name]
            if spec.layout == ANY:
                given[name] = tensors.converted(tensor, spec)
            elif not tensors.has_layout(tensor, spec):
                raise InvalidTensor(
                    f"{name} must be in layout {spec.layout or 'a'} but is {tensors.describe_layout(tensor)}; "
                    f"allocate it with kernel.empty({name!r}), or call the kernel, which converts"
                )
        return self._bind(given)

    def _bind(self, given: Mapping[str, Tensor]) -> Callable[[], None]:
        arrays = {name: tensors.storage(tensor) for name, tensor in given.items()}
        for name in self.outputs:
            for other in arrays.keys() - {name}:
                if np.may_share_memory(arrays[name], arrays[other]) and not self._in_place(name, other, arrays):
                    raise InvalidTensor(f"{name} overlaps {other}, and this {self.problem.op} cannot run in place")
        self.problem.check_values(arrays)
        packed = self._plan.pack(arrays)
        return self._plan.bind({name: a for name, a in arrays.items() if self._specs[name].layout != ANY}, packed)

    def _in_place(self, output: str, other: str, arrays: Mapping[str, Any]) -> bool:
        same = self._specs[output] == self._specs[other] and arrays[output].ctypes.data == arrays[other].ctypes.data
        return bool(same) and self.problem.may_overwrite(other)

    def _checked(self, arrays: Mapping[str, Any], required: set[str]) -> dict[str, Tensor]:
        self._check_names(list(arrays))
        given = {}
        for name, spec in self._specs.items():
            value = spec.default if arrays.get(name) is None else arrays[name]
            if value is not None:
                given[name] = tensors.checked(name, value, spec)
                if name in self.outputs and not tensors.storage(given[name]).flags.writeable:
                    raise InvalidTensor(f"{name} is an output, but the array is read-only")
            elif name in required:
                why = ": the sum post-op adds to it" if name == "dst" and self.problem.reads_dst else ""
                raise InvalidTensor(f"{name} is missing{why}")
        return given

    def _check_names(self, names: list[str]) -> None:
        for name in names:
            if name not in self._specs:
                raise InvalidTensor(f"this {self.problem.op} has no tensor {name!r}; it has {', '.join(self._specs)}")


def _resolved(specs: Tensors, layouts: Mapping[str, str]) -> Tensors:
    return {name: replace(spec, layout=layouts.get(name, spec.layout)) for name, spec in specs.items()}
