"""A config made callable on PyTorch tensors. Every tensor is checked here, since Triton trusts its addresses."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from tunery.native.gpu import tensors
from tunery.native.gpu.hardware import local_gpu
from tunery.native.gpu.plan import GpuPlan
from tunery.native.kernel.host import Kernel
from tunery.native.solver import Solver
from tunery.primitives.errors import InvalidTensor
from tunery.primitives.layouts import ANY
from tunery.primitives.problem import Problem
from tunery.primitives.results import Config
from tunery.primitives.target import Target


class DeviceKernel(Kernel):
    """Takes and returns tensors on `device`. It queues its work on that device's current stream and does not wait."""

    def __init__(self, problem: Problem, plan: GpuPlan, layouts: Mapping[str, str]) -> None:
        super().__init__(problem, plan, layouts)
        self.device = plan.device

    def empty(self, name: str) -> Any:
        self._check_names([name])
        return tensors.allocate(self._specs[name], self.device)

    def __call__(self, **arrays: Any) -> Any:
        given = self._checked(arrays, self.inputs.keys() | ({"dst"} if self.problem.reads_dst else set()))
        ready = {name: self.empty(name) for name in self.outputs if name not in given}
        for name, tensor in given.items():
            ready[name] = tensor if self._specs[name].layout == ANY else tensors.converted(tensor, self._specs[name])
        self._bind(ready)()
        for name in self.outputs.keys() & given.keys():
            if ready[name] is not given[name]:
                given[name].copy_(ready[name])
        results = [arrays[name] if name in given else ready[name] for name in self.outputs]
        return self._result(*results) if self._result else results[0]

    def bind(self, **arrays: Any) -> Callable[[], None]:
        """A call on these very tensors, with no checks or allocation. Weights in layout `any` are copied now."""
        given = self._checked(arrays, set(self._specs))
        for name, tensor in given.items():
            spec = self._specs[name]
            if spec.layout == ANY:
                given[name] = tensor.clone()
            elif not tensors.has_layout(tensor, spec):
                fault = f"has strides {tensor.stride()}" if tensors.is_aligned(tensor) else "is not aligned to 16 bytes"
                raise InvalidTensor(
                    f"{name} {fault}, and must be aligned and in layout {spec.layout or 'a'}; "
                    f"allocate it with kernel.empty({name!r}), or call the kernel, which converts"
                )
        return self._bind(given)

    def _bind(self, given: Mapping[str, Any]) -> Callable[[], None]:
        packed = self._plan.pack(given)
        dense = {name: packed if self._specs[name].layout == ANY else tensor for name, tensor in given.items()}
        for name in self.outputs:
            for other in dense.keys() - {name}:
                if tensors.overlap(dense[name], dense[other]) and not self._in_place(name, other, dense):
                    raise InvalidTensor(f"{name} overlaps {other}, and this {self.problem.op} cannot run in place")
        return self._plan.bind(dense, packed)

    def _in_place(self, output: str, other: str, arrays: Mapping[str, Any]) -> bool:
        same = self._specs[output] == self._specs[other] and arrays[output].data_ptr() == arrays[other].data_ptr()
        return bool(same) and self.problem.may_overwrite(other)

    def _checked(self, arrays: Mapping[str, Any], required: set[str]) -> dict[str, Any]:
        self._check_names(list(arrays))
        values = {
            name: spec.default if arrays.get(name) is None else arrays[name] for name, spec in self._specs.items()
        }
        if missing := [name for name, value in values.items() if value is None and name in required]:
            raise InvalidTensor(f"{missing[0]} is missing")
        present = ((name, value) for name, value in values.items() if value is not None)
        return {name: tensors.checked(name, value, self._specs[name], self.device) for name, value in present}


def build_device_kernel(
    solver: Solver[Any], problem: Problem, target: Target, config: Config, device: str | None
) -> DeviceKernel:
    """On the named device, or else on the current one."""
    index = torch.device(local_gpu(device).torch_device).index if device else None
    with torch.cuda.device(-1 if index is None else index):
        plan = solver.plan(problem, target, config)
    assert isinstance(plan, GpuPlan)
    return DeviceKernel(problem, plan, solver.layouts(problem, config))
