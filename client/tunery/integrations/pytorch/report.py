"""What the backend does for one model: latency before and after, agreement, and where the time goes."""

import math
import operator
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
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
from tunery.primitives.problem import Problem
from tunery.runtime.options import Options

_ROWS_SHOWN = 20
_PYTORCH = "PyTorch"


@dataclass(frozen=True)
class LayerTime:
    """All calls of one problem, or of one operator that PyTorch runs. `name` is the first one's."""

    name: str
    op: str
    problem: Problem | None
    runner: str  # "PyTorch", or the solver with the answer's match
    calls: int
    milliseconds: float


@dataclass(frozen=True)
class Report:
    """Times are medians. `error` is the largest relative L2 error of any output against eager PyTorch's."""

    eager_milliseconds: float
    milliseconds: float
    error: float
    layers: tuple[LayerTime, ...]  # the slowest first

    @property
    def speedup(self) -> float:
        return self.eager_milliseconds / self.milliseconds

    def __str__(self) -> str:
        shown, rest = self.layers[:_ROWS_SHOWN], self.layers[_ROWS_SHOWN:]
        lines = [
            f"eager PyTorch {self.eager_milliseconds:.3g} ms, tunery {self.milliseconds:.3g} ms: "
            f"{self.speedup:.2f} times as fast",
            f"outputs agree to a relative L2 error of {self.error:.1e}",
            "",
            f"{'ms':>8} {'calls':>5} {'GFLOP/s':>7}  {'run by':<24} {'op':<10} first layer",
        ]
        for row in shown:
            flops = row.problem.flops * row.calls if row.problem else 0
            speed = f"{flops / row.milliseconds / 1e6:.0f}" if flops else ""
            lines.append(f"{row.milliseconds:8.3f} {row.calls:5} {speed:>7}  {row.runner:<24} {row.op:<10} {row.name}")
        if rest:
            lines.append(f"{sum(row.milliseconds for row in rest):8.3f} {sum(row.calls for row in rest):5}  in others")
        return "\n".join(lines)


class _Profile:
    """While `active`, graphs run node by node under a clock."""

    def __init__(self, options: Options) -> None:
        self.active = False
        self._options = options
        self._names: dict[tuple[str, Problem | None, str], str] = {}
        self._seconds: dict[tuple[str, Problem | None, str], list[float]] = defaultdict(list)

    def compile(self, graph: Captured) -> Run:
        compiled = CompiledGraph(graph, self._options)

        def run(inputs: list[Any]) -> Any:
            if not self.active:
                return compiled(inputs)
            if (executable := compiled.executable()) and (prepared := executable.prepared(inputs)):
                return _Clocked(executable.module, self, executable).run(*prepared, *inputs)
            return _Clocked(graph.module, self, None).run(*inputs)

        return run

    def record(self, name: str, op: str, problem: Problem | None, runner: str, seconds: float) -> None:
        self._names.setdefault((op, problem, runner), name)
        self._seconds[op, problem, runner].append(seconds)

    def rows(self, runs: int) -> tuple[LayerTime, ...]:
        rows = []
        for key, seconds in self._seconds.items():
            calls = max(len(seconds) // runs, 1)
            total = statistics.median(sum(seconds[at : at + calls]) for at in range(0, len(seconds), calls))
            rows.append(LayerTime(self._names[key], *key, calls, total * 1e3))
        return tuple(sorted(rows, key=lambda row: -row.milliseconds))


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
            turns = [(_milliseconds(example.run), _milliseconds(compiled)) for _ in range(runs)]
            profile.active = True
            for _ in range(runs):
                compiled()
    before, after = map(statistics.median, zip(*turns, strict=True))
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


def _milliseconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1e3
