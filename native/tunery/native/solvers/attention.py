"""Attention, with a vector either across the queries or along the width.

A unit is one key head of one batch item, and its columns are the queries of all the heads that share it. The spaces do
not depend on the lengths, so a config that won at one length is valid at every other.
"""

from tunery.native.machine import isa_of
from tunery.native.params.attention import AttentionPanelsParams, AttentionParams, AttentionRowsParams, MaskParams
from tunery.native.params.dtype import DType
from tunery.native.params.gemm import TileParams
from tunery.native.plan import NativePlan
from tunery.native.solver import Plan, Solver, Space, thread_counts
from tunery.native.solvers.heads import head_strides
from tunery.native.solvers.streaming import largest_within
from tunery.primitives.attention import Attention
from tunery.primitives.dtypes import TYPE_BYTES
from tunery.primitives.results import Config
from tunery.primitives.target import Target

_MOST_COLUMNS = 64  # as in attention/operands.h
_BUNDLES = (1, 2, 4, 8, 16, 32)  # up to the limit in attention/rows.cpp
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_PANELS = (1, 2, 4, 8)
_SHORTEST_SPLIT = 64  # keys, below which merging costs more than a thread saves
_INSTRUCTIONS_PER_THREAD = 8000  # multiply-adds that take about as long as waking a thread that is spinning
_TASKS_PER_THREAD = 4
_FAR_BYTES = 1024  # between the tokens of a head, from which they crowd into a few sets of the caches


class AttentionPanelsSolver(Solver[Attention]):
    """For many queries. A panel is `vectors` vectors of columns, and `panels` of them share a pass over the keys.

    That pass takes `key_block` keys at a time. With `staging` it copies them and their values side by side first, which
    pays where they lie far apart. 16-bit types are always copied, to f32.
    """

    id = "attention_panels"
    revision = 3
    problem_type = Attention

    def space(self, problem: Attention, target: Target) -> Space:
        return {
            "threads": thread_counts(target),
            "vectors": tuple(range(1, _most_vectors(target) + 1)),
            "panels": _PANELS,
            "key_block": (32, 48, 64, 96, 128, 192, 256),
            "staging": (0, 1) if problem.type == "f32" else (1,),
        }

    def default(self, problem: Attention, target: Target) -> Config:
        lanes, units = isa_of(target).lanes, _units(problem)
        all_vectors = _ceil_div(_columns(problem), lanes)
        threads = _worthwhile_threads(target, units * all_vectors * (problem.keys + 16) * (2 * problem.width + 16))
        vectors = max(1, min(_most_vectors(target), units * all_vectors // threads))
        all_panels = _ceil_div(all_vectors, vectors)
        fitting = target.hardware.l2_bytes / 2 / (8 * problem.width * vectors * lanes)
        spared = units * all_panels / (_TASKS_PER_THREAD * threads) if threads > 1 else all_panels
        panels = largest_within(_PANELS, min(fitting, spared))
        lie_far_apart = _is_interleaved(problem) and 4 * units * problem.width >= _FAR_BYTES
        is_reused = min(panels, all_panels) > 1 and problem.keys > 256
        return {
            "threads": threads,
            "vectors": vectors,
            "panels": panels,
            "key_block": 64 if lanes == 16 else 128,
            "staging": int(problem.type != "f32" or (is_reused and lie_far_apart)),
        }

    def plan(self, problem: Attention, target: Target, config: Config) -> Plan:
        vectors = int(config["vectors"])
        all_panels = _ceil_div(_columns(problem), vectors * isa_of(target).lanes)
        panels = min(int(config["panels"]), all_panels)
        params = AttentionPanelsParams(
            threads=min(int(config["threads"]), _units(problem) * _ceil_div(all_panels, panels)),
            attention=_params(problem),
            tile=TileParams(dot="f32", rows=min(8, isa_of(target).registers * 3 // 4 // vectors), vectors=vectors),
            panels=panels,
            key_block=min(int(config["key_block"]), problem.keys),
            staging=bool(config["staging"]),
        )
        return NativePlan(problem, target, params)


class AttentionRowsSolver(Solver[Attention]):
    """For a few queries, as in decoding. The keys are cut into `splits`, so that few units can busy many threads.

    A thread takes `bundle` units in turns of `key_block` keys, which suits a cache that has its tokens outermost.
    """

    id = "attention_rows"
    revision = 2
    problem_type = Attention

    def applies(self, problem: Attention, target: Target) -> bool:
        return _columns(problem) <= _MOST_COLUMNS

    def cost(self, problem: Attention, target: Target) -> float:
        """Panels waste their spare lanes and cannot split the keys. Rows pay to add up the lanes of every score."""
        lanes, columns, units = isa_of(target).lanes, _columns(problem), _units(problem)
        vectors = _ceil_div(columns, lanes)
        by_panels = (vectors + 1.5) * lanes / 2 * (problem.keys + 16) / min(target.threads, units * vectors)
        by_rows = columns * (problem.keys + 48) / min(target.threads, units * _most_splits(problem))
        return by_rows / by_panels

    def space(self, problem: Attention, target: Target) -> Space:
        return {
            "threads": thread_counts(target),
            "splits": tuple(splits for splits in _SPLITS if splits <= target.threads),
            "key_block": (8, 16, 32, 64, 128),
            "bundle": _BUNDLES,
        }

    def default(self, problem: Attention, target: Target) -> Config:
        units = _units(problem)
        vectors = units * (problem.keys + 48) * 2 * problem.width // isa_of(target).lanes
        # Fetching a vector takes as long as several products with it.
        threads = _worthwhile_threads(target, vectors * (2 * _columns(problem) + 2 * TYPE_BYTES[problem.type]))
        interleaved = _is_interleaved(problem)

        def duration(splits: int) -> float:
            """In keys. Memory is slow to give some heads of many, and one thread merges the splits of a bundle."""
            tasks = _ceil_div(units * splits, threads)
            bundle = min(tasks, units, _BUNDLES[-1])
            slowness = 1.3 + 0.6 / bundle if interleaved and bundle < units else 1
            merging = 2 * (splits - 1) * bundle * _columns(problem)
            return tasks * (slowness * problem.keys / splits + _SHORTEST_SPLIT / 2) + merging

        splits = min((splits for splits in _SPLITS if splits <= min(threads, _most_splits(problem))), key=duration)
        return {
            "threads": threads,
            "splits": splits,
            "key_block": 8 if interleaved and _columns(problem) <= 4 else 32,
            "bundle": _BUNDLES[-1] if interleaved else 1,
        }

    def plan(self, problem: Attention, target: Target, config: Config) -> Plan:
        splits = int(config["splits"])
        params = AttentionRowsParams(
            threads=min(int(config["threads"]), _units(problem) * splits),
            attention=_params(problem),
            splits=splits,
            key_block=int(config["key_block"]),
            bundle=min(int(config["bundle"]), _units(problem)),
        )
        return NativePlan(problem, target, params)


def _ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def _units(problem: Attention) -> int:
    return problem.batch * problem.kv_heads


def _columns(problem: Attention) -> int:
    return problem.group * problem.queries


def _most_splits(problem: Attention) -> int:
    return max(1, problem.keys // _SHORTEST_SPLIT)


def _is_interleaved(problem: Attention) -> bool:
    """Whether other heads lie between the tokens of one."""
    return problem.key_layout != "abcd" or problem.value_layout != "abcd"


def _worthwhile_threads(target: Target, instructions: int) -> int:
    return largest_within(thread_counts(target), instructions / _INSTRUCTIONS_PER_THREAD)


def _most_vectors(target: Target) -> int:
    return 4 if isa_of(target).registers == 32 else 3


def _params(problem: Attention) -> AttentionParams:
    inputs, mask = problem.inputs, None
    if spec := inputs.get("mask"):
        mask = MaskParams(type=DType[spec.type], rows=head_strides(spec), has_keys=spec.shape[3] > 1)
    assert problem.scale is not None
    return AttentionParams(
        type=DType[problem.type],
        batch=problem.batch,
        kv_heads=problem.kv_heads,
        group=problem.group,
        queries=problem.queries,
        keys=problem.keys,
        width=problem.width,
        scale=problem.scale,
        first_visible=problem.first_visible,
        nan_if_hidden=problem.nan_if_hidden,
        query=head_strides(inputs["query"]),
        key=head_strides(inputs["key"]),
        value=head_strides(inputs["value"]),
        dst=head_strides(problem.outputs["dst"]),
        mask=mask,
    )
