"""A NumPy stand-in for a right kernel: it computes in f32, and has hooks for planting faults."""

from dataclasses import replace

import numpy as np

from tunery.native.tensors import Blocked
from tunery.primitives.contraction import Contraction
from tunery.primitives.layouts import ANY
from tunery.workers.reference import FORMULAS, contraction, stored


class NumpyKernel:
    """`before(operands)` and `after(results)` may change the f32 arrays in place. `any` becomes `layout`."""

    def __init__(self, problem, layout="axb", before=None, after=None):
        def resolved(name, spec):
            chosen = spec.layout == ANY and "weights" not in name
            return replace(spec, layout=layout if problem.op != "matmul" else "abx") if chosen else spec

        self.problem, self.before, self.after = problem, before, after
        self.inputs = {name: resolved(name, spec) for name, spec in problem.inputs.items()}
        self.outputs = {name: resolved(name, spec) for name, spec in problem.outputs.items()}

    def bind(self, **arrays):
        def run():
            names = [*self.inputs, *(["dst"] if self.problem.reads_dst else [])]
            with np.errstate(all="ignore"):
                operands = {name: np.asarray(arrays[name]).astype(self.precision) for name in names}
                if self.before:
                    self.before(operands)
                results = {name: np.array(values) for name, values in self.compute(operands).items()}
                if self.after:
                    self.after(results)
            for name, spec in self.outputs.items():
                if isinstance(arrays[name], Blocked):
                    arrays[name].data[...] = 0
                arrays[name][...] = stored(results[name], spec.type)

        return run

    @property
    def precision(self):
        """Moving s32 without arithmetic keeps every bit."""
        moves = self.problem.op in ("concat", "split", "reorder") and "s32" in {s.type for s in self.inputs.values()}
        plain = not any(getattr(self.problem, field, ()) for field in ("scales", "zero_points", "post_ops"))
        return np.float64 if moves and plain else np.float32

    def compute(self, operands):
        problem = self.problem
        if not isinstance(problem, Contraction):
            return FORMULAS[problem.op](problem, operands)
        first, second = contraction.factors(problem, operands)
        total = self.product(first, second)
        if problem.post_ops or problem.scales or problem.bias_type or not problem.is_integer:
            total = total.astype(np.float32)
        results = {next(iter(problem.outputs)): self.finish(operands, total)}
        return results | ({"diff_bias": contraction.bias_gradient(second)} if "diff_bias" in problem.outputs else {})

    def product(self, first, second):
        exact = np.float64 if self.problem.is_integer else np.float32
        return contraction.product(self.problem, first.astype(exact), second.astype(exact))

    def finish(self, operands, total):
        return contraction.finish(self.problem, operands, total)
