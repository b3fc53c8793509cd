"""Batch and layer normalization, and their gradients."""

from dataclasses import replace

from tunery.native.gpu.builder import SCRATCH, Builder
from tunery.native.gpu.indexing import View
from tunery.native.gpu.programs import (
    Access,
    Epilogue,
    Gradient,
    GradientSums,
    Launch,
    MergeMoments,
    Moments,
    Normal,
    Normalize,
    NormalizeGradient,
    Tiling,
)
from tunery.native.gpu.streaming import (
    MERGE_WARPS,
    ColumnSums,
    StreamingSolver,
    Table,
    plain_view,
    table_along,
    tile_axes,
)
from tunery.primitives.norm import BatchNorm, LayerNorm
from tunery.primitives.problem import BACKWARD_WEIGHTS, FORWARD, TensorSpec
from tunery.primitives.results import Config
from tunery.primitives.target import Target

_SUMS = ("diff_shift", "diff_scale")  # what GradientSums gives, once it is added up


class GpuBatchNorm(StreamingSolver[BatchNorm]):
    """A column is a channel. Its sums come first, and another launch then reads the tensors again."""

    id = "gpu_batch_norm"
    problem_type = BatchNorm

    def table(self, problem: BatchNorm) -> Table:
        return table_along(problem.inputs["src"], 1)

    def sums_down_columns(self, problem: BatchNorm) -> bool:
        return not problem.global_stats or problem.direction == BACKWARD_WEIGHTS

    def launches(self, problem: BatchNorm, target: Target, config: Config) -> list[Launch]:
        norm = _Norm(problem, self.table(problem), target, config)
        if problem.direction == FORWARD:
            return [*([] if problem.global_stats else norm.column_statistics()), norm.forward()]
        sums = norm.gradient_sums() if self.sums_down_columns(problem) else []
        return [*sums, norm.backward("none" if problem.global_stats else "columns")]


class GpuLayerNorm(StreamingSolver[LayerNorm]):
    """A program takes whole rows. The gradients of scale and shift are sums down the columns, as batch norm's are."""

    id = "gpu_layer_norm"
    problem_type = LayerNorm

    def table(self, problem: LayerNorm) -> Table:
        return table_along(problem.inputs["src"], -1)

    def sums_along_rows(self, problem: LayerNorm) -> bool:
        return True

    def sums_down_columns(self, problem: LayerNorm) -> bool:
        return problem.direction == BACKWARD_WEIGHTS

    def launches(self, problem: LayerNorm, target: Target, config: Config) -> list[Launch]:
        norm = _Norm(problem, self.table(problem), target, config)
        if problem.direction == FORWARD:
            return [norm.forward()]
        sums = norm.gradient_sums() if self.sums_down_columns(problem) else []
        return [*sums, norm.backward("none" if problem.global_stats else "row")]


class _Norm:
    """The launches of either. What batch norm needs between them and does not return lies in scratch tensors."""

    def __init__(self, problem: BatchNorm | LayerNorm, table: Table, target: Target, config: Config) -> None:
        self._problem, self._table, self._hardware, self._config = problem, table, target.hardware, config
        self._warps = int(config["warps"])
        self._by_rows = isinstance(problem, LayerNorm)
        self._rms = isinstance(problem, LayerNorm) and problem.rms
        self._count = table.width if self._by_rows else table.height
        per_column = len(problem.shape) - 1 if self._by_rows else 1
        self._tensors = dict(problem.tensors)
        self._views: dict[str, View] = {}
        for name, spec in problem.tensors.items():
            is_statistic_of_rows = self._by_rows and name in ("mean", "variance")
            self._views[name] = plain_view(name, spec, 0 if len(spec.shape) > 1 or is_statistic_of_rows else per_column)
        for name in () if self._by_rows else ("mean", "variance", *_SUMS):
            if name not in self._views:
                self._tensors[f"{SCRATCH} {name}"] = spec = TensorSpec((table.width,), "f32")
                self._views[name] = plain_view(f"{SCRATCH} {name}", spec, per_column)

    def column_statistics(self) -> list[Launch]:
        sums = self._column_sums()
        first, second, means, squares = sums.first, sums.second, {"sum": 0}, {"sum": 1}
        moments = Moments(
            first.tiling(), first.tile(self._views["src"]), self._count, sums.part(means), sums.part(squares)
        )
        parts = second.tile(sums.parts(means)), second.tile(sums.parts(squares))
        mean, variance = (second.store(self._views[name], whole=False) for name in ("mean", "variance"))
        merge = MergeMoments(second.tiling(), *parts, sums.rows_per_part, self._count, mean, variance)
        return [first.launch(moments, self._warps), second.launch(merge, MERGE_WARPS)]

    def gradient_sums(self) -> list[Launch]:
        sums = self._column_sums()
        first = sums.first
        program = GradientSums(
            first.tiling(), self._normal(first), self._gradient(first), sums.part({"sum": 0}), sums.part({"sum": 1})
        )
        results = [({"sum": index}, self._views[name]) for index, name in enumerate(_SUMS) if name in self._views]
        return [first.launch(program, self._warps), sums.add_up(results)]

    def forward(self) -> Launch:
        builder, chunks = self._builder()
        program = Normalize(
            self._tiling(builder),
            self._normal(builder),
            chunks,
            self._rms,
            scale=self._input(builder, "scale"),
            shift=self._input(builder, "shift"),
            relu=isinstance(self._problem, BatchNorm) and self._problem.relu,
            epilogue=builder.store(self._views["dst"]),
            mean=self._output(builder, "mean") if self._by_rows else None,
            variance=self._output(builder, "variance") if self._by_rows else None,
            workspace=self._output(builder, "workspace"),
        )
        return builder.launch(program, self._warps)

    def backward(self, sums: str) -> Launch:
        builder, chunks = self._builder()
        program = NormalizeGradient(
            self._tiling(builder),
            self._normal(builder),
            self._gradient(builder),
            chunks,
            self._rms,
            self._input(builder, "scale"),
            sums,
            tuple(builder.tile(self._views[name], whole=False) for name in _SUMS if sums == "columns"),
            builder.store(self._views["diff_src"]),
        )
        return builder.launch(program, self._warps)

    def _builder(self) -> tuple[Builder, int]:
        """And the tiles that a program takes along a row."""
        rows, columns = tile_axes(self._table, self._hardware, self._config)
        return Builder(self._tensors, {}, rows, columns), columns.tiles if self._by_rows else 1

    def _tiling(self, builder: Builder) -> Tiling:
        return replace(builder.tiling(), across=1) if self._by_rows else builder.tiling()

    def _column_sums(self) -> ColumnSums:
        return ColumnSums(self._tensors, self._table, self._hardware, self._config, {}, {"sum": 2})

    def _normal(self, builder: Builder) -> Normal:
        given = self._problem.inputs if self._by_rows else self._views
        mean, variance = (
            builder.tile(self._views[n], whole=False) if n in given else None for n in ("mean", "variance")
        )
        return Normal(builder.tile(self._views["src"]), mean, variance, self._problem.epsilon, self._count)

    def _gradient(self, builder: Builder) -> Gradient:
        return Gradient(builder.tile(self._views["diff_dst"]), self._input(builder, "workspace"))

    def _input(self, builder: Builder, name: str) -> Access | None:
        return builder.tile(self._views[name], whole=False) if name in self._problem.inputs else None

    def _output(self, builder: Builder, name: str) -> Epilogue | None:
        return builder.store(self._views[name], whole=False) if name in self._problem.outputs else None
