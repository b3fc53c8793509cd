"""A GPU as a device, or Triton's interpreter in its place. Only the kernel process does any work on it."""

from collections.abc import Mapping
from dataclasses import dataclass

from tunery.native.gpu.hardware import INTERPRETER, LocalGpu, local_gpu, require
from tunery.primitives.problem import Problem
from tunery.primitives.target import Hardware, Target
from tunery.workers.devices.device import Bench
from tunery.workers.devices.memory import free_host_bytes


@dataclass(frozen=True)
class Gpu:
    local: LocalGpu
    threads: int
    compile_seconds: float = 180.0
    hides_neighbours: bool = False

    @property
    def hardware(self) -> Hardware:
        return self.local.hardware

    @property
    def lock_names(self) -> list[str]:
        return [f"gpu-{self.local.identity}"]

    def environment(self) -> Mapping[str, str]:
        return {"TRITON_INTERPRET": str(int(self.hardware.device == INTERPRETER))}

    def stolen_seconds(self, pid: int) -> float:
        """Device events do not count the host's delays, and no driver says who else had the GPU."""
        return 0.0

    def others_seconds(self, pid: int, threads: int) -> float:
        return 0.0

    def peaks(self, target: Target) -> dict[str, float]:
        return {}

    def free_bytes(self) -> int:
        """The checker's data are on the host. A device that runs out fails the trial that asked."""
        return free_host_bytes()

    def bench(self, problem: Problem, target: Target) -> Bench:
        require("torch")
        from tunery.workers.devices.gpu_bench import GpuBench

        return GpuBench(problem, target, self.local.torch_device)


def open_gpu(name: str, threads: int | None) -> Gpu:
    local = local_gpu(name)
    return Gpu(local, local.target(threads).threads)
