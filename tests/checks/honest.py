"""A NumPy stand-in for a right kernel: it computes in f32, and has hooks for planting faults."""

from dataclasses import replace

import numpy as np

from tunery.native.tensors import Blocked
from tunery.primitives.contraction import Contraction
from tunery.primitives.layouts import ANY
from tunery.workers.reference import contraction, reference_for, stored
from tunery.workers.reference.attributes import apply_post_ops, factors


class NumpyKernel:
    """`before(operands)` and `after(results)` may change the f32 arrays in place. `any` becomes `layout`."""

    scratch_bytes = 0

    def __init__(self, problem, layout="axb", before=None, after=None):
        def resolved(name, spec):
            chosen = spec.layout == ANY and "weights" not in name
            return replace(spec, layout=layout if problem.op != "matmul" else "abx") if chosen else spec

        self.problem, self.before, self.after = problem, before, after
        self.reference = reference_for(problem)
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
        return np.float64 if moves and not self.problem.attributes else np.float32

    def compute(self, operands):
        problem = self.problem
        if not isinstance(problem, Contraction):
            return self.reference.formula(operands)
        first, second = factors(problem, operands)
        total = self.product(first, second)
        if problem.post_ops or problem.scales or problem.bias_type or not problem.is_integer:
            total = total.astype(np.float32)
        results = {next(iter(problem.outputs)): self.finish(operands, total)}
        return results | ({"diff_bias": contraction.bias_gradient(second)} if "diff_bias" in problem.outputs else {})

    def product(self, first, second):
        exact = np.float64 if self.problem.is_integer else np.float32
        return self.reference.product(first.astype(exact), second.astype(exact))

    def finish(self, operands, total):
        return self.reference.finish(operands, total)


class OneByOne(NumpyKernel):
    """An inner product with a single accumulator, which is the least accurate order."""

    def __init__(self, problem, accumulator=np.float32):
        super().__init__(problem)
        self.accumulator = accumulator

    def product(self, first, second):
        return np.cumsum((first[:, None] * second).astype(self.accumulator), 2)[..., -1]


class RoundsBeforeSum(NumpyKernel):
    """Stores the product and its bias in dst's type before it adds the old dst, as a GEMM's beta does."""

    def finish(self, operands, total):
        early = self.reference.before_post_ops(operands, total)
        return apply_post_ops(self.problem.post_ops, operands, stored(early, self.problem.dst_type).astype(np.float32))


class Winograd(NumpyKernel):
    """A 3x3 convolution with padding 1, by Toom-Cook interpolation on tiles of 6x6 outputs."""

    def product(self, first, second):
        points = np.array([0, 1, -1, 2, -2, 0.5, -0.5])

        def powers(count):
            return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

        to_output, from_weights = powers(6).T.astype(np.float32), powers(3).astype(np.float32)
        from_input = np.linalg.inv(powers(8)).T.astype(np.float32)
        height, width = self.problem.output
        padded = np.pad(first, [(0, 0), (0, 0), (1, 1 + -height % 6), (1, 1 + -width % 6)])
        tiles = np.lib.stride_tricks.sliding_window_view(padded, (8, 8), (2, 3))[:, :, ::6, ::6]
        spectrum = np.einsum(
            "ncyxij,ocij->noyxij", from_input @ tiles @ from_input.T, from_weights @ second @ from_weights.T
        )
        result = (to_output @ spectrum @ to_output.T).swapaxes(3, 4)
        return result.reshape(*result.shape[:2], -1, 6 * result.shape[4])[..., :height, :width]
