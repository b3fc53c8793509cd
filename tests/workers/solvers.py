"""Solvers that misbehave, and a device whose clock reads what a config says, so that no test depends on timing."""

import ctypes
import os
import time
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

from tunery.native.solver import Solver
from tunery.primitives.matmul import Matmul
from tunery.workers.devices.cpu import Cpu
from tunery.workers.devices.cpu_bench import CpuBench


def matmul(rows, depth=64, columns=80, layout="ab"):
    layouts = {"src_layout": "ab", "weights_layout": "ab", "dst_layout": layout}
    return Matmul(src_shape=(rows, depth), weights_shape=(depth, columns), **layouts)


# Each solver applies to problems of one number of rows, so that it disturbs no other test.
FAULTY, STUCK, SCRIPTED, BROKEN, ENDLESS = (
    matmul(97, 256, 208),
    matmul(98),
    matmul(99),
    matmul(102),
    matmul(103),
)


class NumpyPlan:
    scratch_bytes = packed_bytes = 0

    def __init__(self, compute, microseconds=None):
        self._compute, self.microseconds = compute, microseconds

    def pack(self, arrays):
        return None

    def bind(self, arrays, packed):
        src, weights, dst = arrays["src"], arrays["weights"], arrays["dst"]
        last = None

        def run():
            """Repeating a call on unchanged arrays costs nothing, which makes this faster than any real kernel."""
            nonlocal last
            if last != src[0].tobytes() + dst[0].tobytes():
                self._compute(src, weights, dst)
                last = src[0].tobytes() + dst[0].tobytes()

        return run


def right(src, weights, dst):
    dst[...] = src @ weights


def rounded_operands(src, weights, dst):
    right(*(x.astype(ml_dtypes.bfloat16).astype(np.float32) for x in (src, weights)), dst)


def dropped_term(src, weights, dst):
    right(src[:, :-1], weights[:-1], dst)


def wrong_edge_tile(src, weights, dst):
    right(src, weights, dst)
    dst[-1:, -16:] = dst[-2:-1, -16:]


def unwritten(src, weights, dst):
    right(src[:-1], weights, dst[:-1])


def segfault(*_):
    ctypes.string_at(0)


def hang(*_):
    if marker := os.environ.get("HANGING_PID_FILE"):
        Path(f"{marker}.new").write_text(str(os.getpid()))
        Path(f"{marker}.new").rename(marker)
    ctypes.PyDLL(None).sleep(3600)  # holding the GIL


def raises(*_):
    raise ZeroDivisionError("a bug\nin two lines")


class _TestSolver(Solver):
    problem_type = Matmul
    rows = ()

    def applies(self, problem, target):
        return problem.src_shape[0] in self.rows

    def default(self, problem, target):
        return {name: values[0] for name, values in self.space(problem, target).items()}


def _faulty(compute, problem=FAULTY, cost=2.0):
    members = {
        "id": f"test.{compute.__name__}.{problem.src_shape[0]}",
        "rows": (problem.src_shape[0],),
        "space": lambda self, problem, target: {},
        "cost": lambda self, problem, target: cost,
        "plan": lambda self, problem, target, config: NumpyPlan(compute, 1.0),
    }
    return type(compute.__name__, (_TestSolver,), members)()


EXPECTED_STATUS = {
    _faulty(compute): status
    for compute, status in [
        (rounded_operands, "wrong"),
        (dropped_term, "wrong"),
        (wrong_edge_tile, "wrong"),
        (unwritten, "wrong"),
        (segfault, "crashed"),
        (raises, "crashed"),
        (hang, "timed_out"),
    ]
}


class Scripted(_TestSolver):
    """Correct and fastest at tile 5 and block 2. With `cheat` it is slightly faster and wrong."""

    id = "test.scripted"
    rows = (99,)

    def space(self, problem, target):
        return {"tile": range(1, 9), "block": range(1, 5), "cheat": ("no", "yes")}

    def conflict(self, problem, target, config):
        return "too large" if config["tile"] * config["block"] > 24 else None

    def plan(self, problem, target, config):
        microseconds = 100 + abs(config["tile"] - 5) * 2 + abs(config["block"] - 2) * 10
        cheats = config["cheat"] == "yes"
        return NumpyPlan(dropped_term if cheats else right, microseconds - cheats / 2)


class Transposing(_TestSolver):
    """Gains as many percent as dst has columns by changing its layout."""

    id = "test.transposing"
    rows = (101,)

    def space(self, problem, target):
        return {"layout": ("ab", "ba"), "same": range(20)}

    def layouts(self, problem, config):
        return {"dst": config["layout"]}

    def plan(self, problem, target, config):
        return NumpyPlan(right, 100 - (config["layout"] == "ba") * problem.dst_shape[1])


class Endless(_TestSolver):
    """More configs than any test has time for."""

    id = "test.endless"
    rows = (103,)

    def space(self, problem, target):
        return {name: range(100) for name in "abcd"}

    def plan(self, problem, target, config):
        time.sleep(0.01)
        return NumpyPlan(right, 100.0)


SOLVERS = [
    *EXPECTED_STATUS,
    _faulty(hang, STUCK, cost=0.0),
    _faulty(dropped_term, BROKEN, cost=0.0),
    Scripted(),
    Transposing(),
    Endless(),
]


class ScriptedBench(CpuBench):
    def timer(self, kernel):
        super().timer(kernel)(1)
        return lambda calls: getattr(kernel._plan, "microseconds", 1000.0)


@dataclass(frozen=True)
class ScriptedCpu(Cpu):
    """Kernels run and are checked for real. A real solver's take 1000 microseconds."""

    def stolen_seconds(self, pid):
        return 0.0

    def others_seconds(self, pid, threads):
        return 0.0

    def peaks(self, target):
        return {"f32": 100.0}

    def bench(self, problem, target):
        return ScriptedBench(problem, target)


@dataclass(frozen=True)
class UnsteadyCpu(ScriptedCpu):
    def peaks(self, target):
        return {"f32": _PEAKS.pop(0)}


@dataclass(frozen=True)
class BusyCpu(ScriptedCpu):
    """Kernels wait for their cores as long as the file `BUSY_FILE` exists."""

    def stolen_seconds(self, pid):
        return time.monotonic() if Path(os.environ["BUSY_FILE"]).exists() else 0.0


_PEAKS = [40.0, 100.0, 70.0]
