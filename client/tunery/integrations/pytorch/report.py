"""What the backend does for one model: latency before and after, agreement, and where the time goes."""

import math
import operator
import time
from typing import Any

import torch
from torch.fx import Interpreter, Node
from torch.utils._pytree import tree_leaves

from tunery.integrations.pytorch.capture import Captured, Run
from tunery.integrations.pytorch.compiled import CompiledGraph, Executable
from tunery.integrations.pytorch.example import Example
from tunery.integrations.pytorch.regions import PyTorchCall
from tunery.integrations.pytorch.tensors import copied, restrided
from tunery.integrations.pytorch.translation import name_of
from tunery.primitives import checks
from tunery.runtime.options import Options
from tunery.runtime.report import Profile, Report, time_in_turns

_PYTORCH = "PyTorch"


class _Profile(Profile):
    """While `active`, graphs run node by node under a clock."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        self.active = False
        self._options = options

    def compile(self, graph: Captured) -> Run:
        compiled = CompiledGraph(graph, self._options)

        def run(inputs: list[Any]) -> Any:
            if not self.active:
                return compiled(inputs)
            if (executable := compiled.executable()) and (prepared := executable.prepared(inputs)):
                return _Clocked(executable.module, self, executable).run(*prepared, *inputs)
            return _Clocked(graph.module, self, None).run(*inputs)

        return run


class _Clocked(Interpreter):  # type: ignore[misc]
    def __init__(self, module: Any, profile: _Profile, executable: Executable | None) -> None:
        super().__init__(module)
        self._profile = profile
        self._answers = executable.answers if executable else {}

    def run_node(self, node: Node) -> Any:
        if node.op not in ("call_function", "call_method") or node.target is operator.getitem:
            return super().run_node(node)
        arguments, keywords = self.fetch_args_kwargs_from_env(node)
        if node.target is operator.call:
            return self._run_region(*arguments)
        start = time.perf_counter()
        result = getattr(self, node.op)(node.target, arguments, keywords)
        seconds = time.perf_counter() - start
        if node.target in (restrided, copied, "as_strided"):
            self._profile.record("between tunery and PyTorch", "layout", None, _PYTORCH, seconds)
        else:
            op = getattr(node.target, "__name__", node.target).partition(".")[0]
            self._profile.record(name_of(node), op, None, _PYTORCH, seconds)
        return result

    def _run_region(self, call: Any, *inputs: Any) -> Any:
        times: list[float] = []
        outputs = call(*inputs, seconds=times)
        for layer, problem, seconds in zip(call.layers, call.problems, times, strict=True):
            answer = self._answers[problem]
            runner = _PYTORCH if isinstance(call, PyTorchCall) else f"{answer.solver} ({answer.match})"
            self._profile.record(layer.node.name, problem.op, problem, runner, seconds)
        return outputs


def measure(example: Example, options: Options, runs: int) -> Report:
    checks.integer("runs", runs)
    profile = _Profile(options)
    compiled = example.compiled(profile.compile)
    with torch.no_grad():
        results = []
        for run in (example.run, compiled):
            with example.left_unchanged():
                results.append(run())
        with example.left_unchanged():
            before, after = time_in_turns(example.run, compiled, runs)
            profile.active = True
            for _ in range(runs):
                compiled()
    return Report(before, after, relative_error(*results), profile.rows(runs))


def relative_error(expected: Any, actual: Any) -> float:
    """The largest of any tensor in the two results. Infinities and NaNs must lie in the same places."""
    errors = [0.0]
    for want, got in zip(tree_leaves(expected), tree_leaves(actual), strict=True):
        if isinstance(want, torch.Tensor):
            want, got = (each.to(torch.promote_types(each.dtype, torch.float64)) for each in (want, got))
            difference = torch.where(torch.isclose(want, got, 0, 0, equal_nan=True), 0, got - want).norm()
            error = float(difference / want.nan_to_num(0, 0, 0).norm()) if difference else 0.0
            errors.append(math.inf if math.isnan(error) else error)
    return max(errors)
