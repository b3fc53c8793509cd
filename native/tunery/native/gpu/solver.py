"""What the GPU solvers share: a config is a list of launches, which needs no GPU, Triton or PyTorch to make."""

from abc import abstractmethod
from collections.abc import Mapping

from tunery.native.gpu.hardware import GPU_DEVICES, INTERPRETER
from tunery.native.gpu.programs import Launch
from tunery.native.solver import P, Plan, Solver
from tunery.primitives.layouts import ANY, parse_layout
from tunery.primitives.problem import Tensors
from tunery.primitives.results import Config
from tunery.primitives.target import Target


class GpuSolver(Solver[P]):
    device = GPU_DEVICES

    @abstractmethod
    def tensors(self, problem: P) -> Tensors:
        """In the layouts that the launches index."""

    @abstractmethod
    def launches(self, problem: P, target: Target, config: Config) -> list[Launch]: ...

    def applies(self, problem: P, target: Target) -> bool:
        specs = problem.tensors.values()
        if target.hardware.device == INTERPRETER and any(spec.type == "bf16" for spec in specs):
            return False  # it multiplies their bits as integers, and truncates where a GPU rounds
        return not any(s.shape and s.layout != ANY and parse_layout(s.layout, len(s.shape)).blocks for s in specs)

    def layouts(self, problem: P, config: Config) -> Mapping[str, str]:
        chosen = (name for name, spec in problem.tensors.items() if spec.layout == ANY and name != "weights")
        return {name: self.tensors(problem)[name].layout for name in chosen}

    def compile(self, problem: P, target: Target, config: Config) -> None:
        """Leaves in Triton's cache what `plan` will need. It takes neither the GPU nor PyTorch."""
        from tunery.native.gpu.compiler import compile_launch

        for launch in self.launches(problem, target, config):
            compile_launch(launch, target.hardware)

    def plan(self, problem: P, target: Target, config: Config) -> Plan:
        from tunery.native.gpu.plan import GpuPlan

        packed = "weights" in problem.inputs and problem.inputs["weights"].layout == ANY
        weights = self.tensors(problem)["weights"] if packed else None
        return GpuPlan(self.launches(problem, target, config), target.hardware, weights)
