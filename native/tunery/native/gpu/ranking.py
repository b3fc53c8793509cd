"""Orders a product's unmeasured configs by a model: the best is the default, and the next ones start the search."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tunery.native.gpu.blocking import PIECES, Blocking, Work, blocking_of, shared_bytes, steps_per_part, work_of
from tunery.native.gpu.hardware import units, warp_size
from tunery.native.gpu.indexing import View
from tunery.native.gpu.lowering import lower
from tunery.native.solver import Space, closest
from tunery.primitives.attributes import Activation
from tunery.primitives.contraction import Contraction
from tunery.primitives.results import Config, Value
from tunery.primitives.target import Hardware

COARSE_SPLITS = (1, 2, 3, *(step << power for power in range(8) for step in (4, 5, 6, 7)))
_STARTING_TILES = 6
_SUMS, _FEWER_SUMS = 128, 64  # in one thread
_LIGHT = ("relu", "clip", "linear")
# Their matrix units are rated 15 times as fast as f32. On most other cards six products take as long as one in f32.
_SPLITS_F32_BY_DEFAULT = ("sm80", "sm90")

# The model's unit is one multiplication of 16-bit values on one multiprocessor.
_EDGE_COST = 64  # loading one 16-bit element of a factor
_SETUP_DEPTH = 256  # a tile's prologue and epilogue, as depth
_PARTIAL_COST = 7  # writing one partial sum and reading it back
_CUT_COST = 10  # reading one f32 and writing its pieces
_CUT_IN_LOOP = (3.5, 6)  # as edges, left and right; the right pieces go back through shared memory
_LAUNCH_COST = 7e6
_WAIT_COST = 1.2e5  # on Hopper, Triton waits for each product that the same step adds another to
_DOT_COST = {"f32": 16, "tf32": 2, "bf16x6": 7, "bf16x3": 4, "bf16": 1, "f16": 1, "s8": 0.5}
_DOT_EDGES = {"f32": 2, "tf32": 2, "bf16": 1, "f16": 1, "s8": 0.5}

# NVIDIA's tensor cores truncate their running sum, so its error grows with the depth and not with its root.
_LONGEST_RUN = {"f32": 4096, "bf16": 8192, "f16": 8192}  # by the result's type

Changes = Mapping[str, Value]


@dataclass(frozen=True)
class Ranking:
    problem: Contraction
    hardware: Hardware
    space: Space
    is_valid: Callable[[Config], bool]

    @functools.cached_property
    def cautious(self) -> list[Config]:
        """The best config for each tile among those that may be run without having been tried, the best first."""
        splits_f32 = self._whole_dot == "f32" and self.hardware.isa in _SPLITS_F32_BY_DEFAULT
        ways = self._cuts(self._whole_dot) + (self._cuts("bf16x6") if splits_f32 else [])
        return self._plain(ways, _FEWER_SUMS if self._may_spill else _SUMS)

    @functools.cached_property
    def starts(self) -> list[Config]:
        """The cautious leaders, those of each other family by turns, then neighbours in what the model knows least of.

        A solver that keeps crashing is given up, so the plainest configs come first.
        """
        fastest = str(self.cautious[0]["dot"])
        ways = [self._cuts(fastest)]
        ways += [[{**way, "strip": strip} for way in ways[0] for strip in self.space["strip"][1:]]]
        pieces = next((dot for dot in self.space["dot"] if dot in PIECES), None)
        ways += [[way] for way in self._cuts(pieces)] if pieces else []
        families = [self._best_for_each_tile(each, self.space["tile_n"], self.space["split"]) for each in ways]
        lines = [self._with_each_load(family[:3]) for family in families]
        others = [config for config in itertools.chain(*itertools.zip_longest(*lines)) if config]
        whole = self._plain(self._cuts(self._whole_dot))[:_STARTING_TILES]
        leaders = self.cautious[:3] + others[:3] + whole[:1]
        neighbours = [{**leader, **change} for leader in leaders for change in self._changes(leader)]
        configs = self.cautious[:1] + whole[:2] + self.cautious[:_STARTING_TILES] + others + neighbours + whole
        distinct = {frozenset(config.items()): config for config in configs}
        return list(filter(self.is_valid, distinct.values()))

    @property
    def _whole_dot(self) -> Value:
        """The fastest that is not a split product."""
        return next(dot for dot in self.space["dot"] if dot not in PIECES)

    @property
    def _may_spill(self) -> bool:
        """Whether the epilogue or the loads need more of NVIDIA's 255 registers than the usual sums leave."""
        problem, hardware = self.problem, self.hardware
        heavy = any(not isinstance(op, Activation) or op.algorithm not in _LIGHT for op in problem.post_ops)
        if hardware.isa != "sm90":  # where the factors, too, pass through registers
            heavy |= problem.is_integer or not all(map(_loads_vectors, lower(problem)[0].factors))
        return heavy and hardware.device == "cuda"

    def _plain(self, ways: Sequence[Changes], sums: int = _SUMS) -> list[Config]:
        widths = [width for width in self.space["tile_n"] if int(width) % 3]
        splits = [split for split in self.space["split"] if split in COARSE_SPLITS]
        return self._best_for_each_tile(ways, widths, splits, sums)

    def _cuts(self, dot: Value) -> list[Changes]:
        return [{"dot": dot, "cut_ahead": cut} for cut in (self.space["cut_ahead"] if dot in PIECES else ["none"])]

    def _with_each_load(self, configs: Sequence[Config]) -> list[Config]:
        variants = ({**config, "loads": loads} for config in configs for loads in reversed(self.space["loads"][1:]))
        return list(filter(self.is_valid, variants)) or list(configs)

    def _changes(self, leader: Config) -> Iterator[Changes]:
        space = self.space
        yield {"stages": closest(space["stages"], int(leader["stages"]) + 1)}
        yield from ({name: space[name][-1]} for name in ("sum", "phases", "mfma") if name in space)
        yield from ({name: closest(space[name], int(leader[name]) * 2)} for name in ("split", "warps"))
        blocking = blocking_of(leader)
        waves = -(-work_of(self.problem, blocking).programs(blocking) // units(self.hardware))
        yield {"turns": closest(space["turns"], waves)}
        if blocking.dot in PIECES:  # a program waits for the matrix units after each step
            yield {"tile_k": closest(space["tile_k"], 2 * blocking.tile_k), "stages": 2}

    def _best_for_each_tile(
        self, ways: Sequence[Changes], widths: Sequence[Value], splits: Sequence[Value], sums: int = _SUMS
    ) -> list[Config]:
        best = []
        for tile_m, tile_n in itertools.product(self.space["tile_m"], widths):
            usual = filter(None, (self._usual(way, int(tile_m), int(tile_n), sums) for way in ways))
            configs = ({**config, "split": split} for config in usual for split in splits)
            best += sorted(filter(self.is_valid, configs), key=self._expected_cost)[:1]
        return sorted(best, key=self._expected_cost)

    def _usual(self, way: Changes, tile_m: int, tile_n: int, sums: int) -> Config | None:
        """About `sums` in each thread. It leaves shared memory to spare, since a default is run without a trial."""
        problem, hardware = self.problem, self.hardware
        config = {name: values[0] for name, values in self.space.items()} | dict(way)
        element = next(iter(problem.inputs.values())).dtype.itemsize
        strip = int(config["strip"])
        totals = problem.kernel[-1] if strip > 1 else 1  # type: ignore[attr-defined]
        threads = tile_m * tile_n * totals // (_FEWER_SUMS if element == 4 else sums)
        if sums < _SUMS and threads > 32 * int(self.space["warps"][-1]):
            return None
        depth = 16 if config["dot"] == "f32" else 128 // element // min(strip, 4)
        config |= {
            "tile_m": tile_m,
            "tile_n": tile_n,
            "tile_k": closest(self.space["tile_k"], depth),
            "warps": closest(
                self.space["warps"], min(max(threads // 32, 4), tile_m * tile_n // (4 * warp_size(hardware)))
            ),
            "stages": 2 if hardware.device == "hip" else 3,
            "band": 8,
        }
        return config if shared_bytes(problem, hardware, blocking_of(config)) <= hardware.l1_bytes * 3 // 4 else None

    def _expected_cost(self, config: Config) -> tuple[bool, float]:
        """Whether one run of sums is long enough to risk the error bound, and then the time."""
        problem, blocking = self.problem, blocking_of(config)
        work = work_of(problem, blocking)
        run = steps_per_part(work.depth, blocking.tile_k, blocking.split) * blocking.tile_k
        products = blocking.tile_m * blocking.tile_n * work.products * _DOT_COST[blocking.dot]
        if self.hardware.isa == "sm90":
            products += _WAIT_COST * (work.products - work.totals) * len(blocking.panels) / blocking.tile_k
        waves = -(-work.programs(blocking) // units(self.hardware))
        cost = waves * (run + _SETUP_DEPTH / blocking.strip) * (products + _loads(work, blocking))
        if blocking.split > 1:
            cost += _LAUNCH_COST + _PARTIAL_COST * blocking.split * work.results
        cost += sum(_LAUNCH_COST + _CUT_COST * size for size in itertools.compress(work.factors, blocking.is_cut_ahead))
        truncates = self.hardware.device == "cuda" and blocking.dot in ("bf16", "f16") and problem.fpmath == "strict"
        longest = _LONGEST_RUN.get(next(iter(problem.outputs.values())).type)
        return truncates and longest is not None and run * blocking.strip > longest, cost


def _loads_vectors(factor: View) -> bool:
    """Whether it is contiguous in runs of 16 bytes of a 16-bit type, along an axis that no window slides on."""
    runs = (coordinate for coordinate, size, stride in factor.axes if stride == 1 and size % 8 == 0)
    return any(not any(loop.startswith(("place", "tap", "turn")) for loop in run.coefficients) for run in runs)


def _loads(work: Work, blocking: Blocking) -> float:
    """For one unit of depth."""
    if blocking.dot in PIECES:
        left, right = (
            PIECES[blocking.dot] if ahead else cost
            for ahead, cost in zip(blocking.is_cut_ahead, _CUT_IN_LOOP, strict=True)
        )
    else:
        left = right = _DOT_EDGES[blocking.dot]
    return (blocking.tile_m * work.lefts * left + blocking.tile_n * work.rights * right) * _EDGE_COST
