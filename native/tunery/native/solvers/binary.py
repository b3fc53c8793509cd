"""An operation on two tensors, element by element."""

from tunery.native.params.binary import BinaryAlgorithm, BinaryParams, SourceScaleParams
from tunery.native.params.dtype import DType
from tunery.native.plan import slot
from tunery.native.solver import Plan, Solver, Space, thread_counts
from tunery.native.solvers.streaming import default_threads, padded_plan
from tunery.native.solvers.walks import MAX_BOXES, Operand, Walk, pointwise_params, post_op_steps
from tunery.primitives.binary import SOURCES, BinaryOp
from tunery.primitives.results import Config
from tunery.primitives.target import Target


class BinarySolver(Solver[BinaryOp]):
    """A tile has about `tile` elements. One that is transposed on its way has about `width` adjacent in dst."""

    id = "binary"
    problem_type = BinaryOp

    def applies(self, problem: BinaryOp, target: Target) -> bool:
        return _walk(problem).box_count <= MAX_BOXES

    def space(self, problem: BinaryOp, target: Target) -> Space:
        return {"threads": thread_counts(target), "tile": (256, 512, 1024, 2048, 4096), "width": (16, 32, 64)}

    def default(self, problem: BinaryOp, target: Target) -> Config:
        threads = default_threads(problem, target, effort=2 if problem.post_ops else 1)
        return {"threads": threads, "tile": 2048, "width": 64 // problem.outputs["dst"].dtype.itemsize}

    def plan(self, problem: BinaryOp, target: Target, config: Config) -> Plan:
        threads, tile, width = (int(config[name]) for name in ("threads", "tile", "width"))
        params = BinaryParams(
            threads=threads,
            algorithm=BinaryAlgorithm[problem.algorithm],
            scales=[_scale(problem, f"{name}_scales") for name in SOURCES],
            boxes=pointwise_params(problem, [_walk(problem)], threads, tile, width).boxes,
        )
        return padded_plan(problem, target, params)


def _scale(problem: BinaryOp, name: str) -> SourceScaleParams:
    type_name = problem.inputs[name].type if name in problem.inputs else "f32"
    return SourceScaleParams(slot=slot(problem, name), type=DType[type_name])


def _walk(problem: BinaryOp) -> Walk:
    sources = (Operand.spread(problem, name) for name in SOURCES)
    return Walk.over(problem.dst_shape, (Operand.whole(problem, "dst"), *sources), post_op_steps(problem))
