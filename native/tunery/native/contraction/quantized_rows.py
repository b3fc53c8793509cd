"""Dynamic int8 with one scale for each row: a pass that quantizes the source, then a solver of integer products."""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import ClassVar

from tunery.native.contraction.amx import Amx
from tunery.native.contraction.base import ContractionSolver
from tunery.native.contraction.direct import Direct
from tunery.native.contraction.plan import ContractionPlan, find_quantization
from tunery.native.params.amx import AmxParams
from tunery.native.params.byte_pairs import BytePairsParams
from tunery.native.params.direct import DirectParams
from tunery.native.params.quantized_rows import QuantizedRowsParams
from tunery.native.plan import slots
from tunery.native.solver import Plan, Space
from tunery.primitives.attributes import MAX_POST_OPS, Binary, Quantization
from tunery.primitives.contraction import Contraction
from tunery.primitives.dtypes import INT8_TYPES
from tunery.primitives.layouts import ANY, PLAIN, is_layout
from tunery.primitives.matmul import InnerProduct
from tunery.primitives.results import Config
from tunery.primitives.target import Target

_ROWS, _COLUMNS = 0b01, 0b10  # of dst
_PER_OUTPUT = 0b01  # of the weights
_LONGEST_SUM = 2**31 // 255**2  # that is sure to fit s32


class QuantizedRows(ContractionSolver):
    """Its parameters are those of the solver that multiplies the `integers`."""

    id = "quantized_rows"
    problem_type = InnerProduct
    integers: ClassVar[ContractionSolver] = Direct()
    packing_parameters: ClassVar[tuple[str, ...]] = Direct.packing_parameters

    def applies(self, problem: Contraction, target: Target) -> bool:
        shape = problem.shapes["src"]
        is_dense = len(shape) == 2 and (problem.src_layout == ANY or is_layout(problem.src_layout, PLAIN, shape))
        has_types = (problem.src_type, problem.weights_type, problem.weights_layout) == ("f32", "s8", ANY)
        if not is_dense or not has_types or not problem.src_quantization_group == problem.reduction <= _LONGEST_SUM:
            return False
        if len(problem.post_ops) + 2 > MAX_POST_OPS:
            return False
        scales, zero_points = (find_quantization(each, "weights") for each in (problem.scales, problem.zero_points))
        if any(each and (each.mask > _PER_OUTPUT or each.groups) for each in (scales, zero_points)):
            return False
        is_whole = not zero_points or zero_points.dtype in INT8_TYPES
        return is_whole and self.integers.applies(_on_integers(problem), target)

    def cost(self, problem: Contraction, target: Target) -> float:
        return 0.5 * self.integers.cost(_on_integers(problem), target)

    def space(self, problem: Contraction, target: Target) -> Space:
        return self.integers.space(_on_integers(problem), target)

    def conflict(self, problem: Contraction, target: Target, config: Config) -> str | None:
        return self.integers.conflict(_on_integers(problem), target, config)

    def starts(self, problem: Contraction, target: Target) -> Sequence[Config]:
        return self.integers.starts(_on_integers(problem), target)

    def packing(self, problem: Contraction, target: Target, config: Config) -> Hashable | None:
        return self.id, self.integers.packing(_on_integers(problem), target, config)

    def with_packing(self, problem: Contraction, target: Target, config: Config, packing: Hashable) -> Config:
        theirs = packing[1] if isinstance(packing, tuple) and packing[0] == self.id else None
        return self.integers.with_packing(_on_integers(problem), target, config, theirs)

    def plan(self, problem: Contraction, target: Target, config: Config) -> Plan:
        inner = _on_integers(problem)
        plan = self.integers.plan(inner, target, config)
        assert isinstance(plan, ContractionPlan)
        (kernel,), outer, slot = plan.stages, slots(problem), slots(inner)
        operands = ["row scales", *["bias"] * ("bias" in outer), *(name for name in outer if name.startswith("post_"))]
        outer_names = {f"post_{number}": name for number, name in enumerate(operands)}
        scales = problem.inputs.get("weights_scales")
        params = QuantizedRowsParams(
            threads=kernel.threads,
            rows=problem.shapes["src"][0],
            depth=problem.reduction,
            outer_slots=[outer.get(outer_names.get(name, name), -1) for name in slot],
            src_slot=slot["src"],
            row_scales_slot=slot["post_0"],
            zero_point_slot=slot["src_zero_points"],
            weights_scales_slot=slot.get("weights_scales"),
            weights_scales_bytes=scales.nbytes if scales else 0,
            direct=kernel if isinstance(kernel, DirectParams) else None,
            byte_pairs=kernel if isinstance(kernel, BytePairsParams) else None,
            amx=kernel if isinstance(kernel, AmxParams) else None,
        )
        return ContractionPlan(problem, target, str(config["layout"]), params)


class AmxQuantizedRows(QuantizedRows):
    id = "amx_quantized_rows"
    integers = Amx()
    packing_parameters = Amx.packing_parameters


@functools.lru_cache(maxsize=256)
def _on_integers(problem: Contraction) -> Contraction:
    """The rows' scales come ahead of the bias, so both are post-ops."""
    bias = [Binary("add", problem.bias_type, _COLUMNS)] if problem.bias_type else []
    return replace(
        problem,
        src_type="u8",
        src_layout=PLAIN,
        src_quantization_group=0,
        bias_type=None,
        accumulation="strict",
        post_ops=(Binary("mul", "f32", _ROWS), *bias, *problem.post_ops),
        zero_points=(Quantization("src"), *problem.zero_points),
    )
