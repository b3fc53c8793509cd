"""What every kernel's tests share: targets for each instruction set, configs to try, and the check itself."""

import ctypes
import functools
import math
import mmap
import os
import random

import numpy as np
import pytest

from tunery.native import machine
from tunery.native.kernel import build_kernel
from tunery.native.registry import default_choice, find_solver, solvers_for
from tunery.native.tensors import Blocked
from tunery.primitives.errors import InvalidConfig
from tunery.workers.check import Checker
from tunery.workers.check.unfolding import layout_of

_THREADS = {"portable": 2, "avx2": 3, "avx512_core": 1, "avx512_vnni": 4, "avx512": 3}
_ATTEMPTS_PER_CHOICE = 20

_mprotect = ctypes.CDLL(None, use_errno=True).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def target_for(isa):
    return machine.local_target(_THREADS.get(isa, 3), max_isa=isa)


def _param(isa):
    lacks = pytest.mark.skipif(isa not in _ISAS, reason=f"this processor lacks {isa}")
    return pytest.param(target_for(isa), id=isa, marks=lacks)


# Under a cap, the tests run on that one class: `TUNERY_MAX_ISA=amx_model pytest tests/native`.
_ISAS = [machine.local_hardware().isa] if os.environ.get("TUNERY_MAX_ISA") else machine.supported_isas()
# For `pytest.mark.parametrize("target", TARGETS)`.
TARGETS = [_param(isa) for isa in dict.fromkeys([*_THREADS, *_ISAS])]
# The same as plain targets, less those that this processor cannot run.
SUPPORTED_TARGETS = [target_for(isa) for isa in _ISAS]


def guarded(spec, *, at_end=True):
    """A tensor whose last byte (or first) touches a page that cannot be read or written. Its other side holds NaN."""
    layout = layout_of(spec)
    shape = layout.storage_shape(spec.shape)
    size = math.prod(shape) * spec.dtype.itemsize
    usable = size + -size % mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, usable + 2 * mmap.PAGESIZE), np.uint8)
    pages[mmap.PAGESIZE : -mmap.PAGESIZE] = 0xFF
    for guard in (0, mmap.PAGESIZE + usable):
        assert _mprotect(pages.ctypes.data + guard, mmap.PAGESIZE, 0) == 0, ctypes.get_errno()
    start = mmap.PAGESIZE + (usable - size if at_end else 0)
    data = pages[start : start + size].view(spec.dtype).reshape(shape)
    if layout.blocks:
        data[...] = 0
        return Blocked(data, spec.shape, layout.tag)
    return data.transpose(np.argsort(layout.order))


@functools.lru_cache(maxsize=1)
def _checkers(problem):
    return Checker(problem, guarded), Checker(problem, functools.partial(guarded, at_end=False), seed=1)


def assert_right(problem, target, choice=None, *, both_sides=True):
    """Right results within bounds, inputs unchanged, and the same bits twice. No choice means the default one."""
    choice = choice or default_choice(problem, target)
    kernel = build_kernel(problem, target, choice)
    exact = find_solver(choice.solver, problem, target).is_exact(problem, choice.config)
    ending_at_a_guard, starting_at_one = _checkers(problem)
    verdict = ending_at_a_guard.check(kernel, exact, repeat=True)
    if verdict.correct and both_sides:
        verdict = starting_at_one.check(kernel, exact=False)
    assert verdict.correct, (
        f"{verdict.detail}\n  {problem}\n  {target.hardware.isa}, {target.threads} threads: {choice}"
    )


def sample_choices(problem, target, count=4, seed=0):
    """For each solver that applies: its default, its starts and up to `count` random valid configs."""
    chance = random.Random(seed)
    choices = []
    for solver in solvers_for(problem, target):
        configs = [solver.default(problem, target), *solver.starts(problem, target)]
        space, wanted = solver.space(problem, target), len(configs) + count
        for _ in range(count * _ATTEMPTS_PER_CHOICE):
            config = {name: chance.choice(values) for name, values in space.items()}
            try:
                solver.validate(problem, target, config)
            except InvalidConfig:
                continue
            configs.append(config)
            if len(configs) == wanted:
                break
        choices += map(solver.choice, configs)
    assert choices, f"no solver applies to {problem!r}"
    return list(dict.fromkeys(choices))
