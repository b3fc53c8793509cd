"""Three C kernels with rugged spaces. Names in capitals are compiled in, and the others are arguments."""

import ctypes
import functools
import hashlib
import math
import subprocess
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Config = dict[str, int]

_FLAGS = ["-O3", "-march=native", "-ffp-contract=fast", "-fno-tree-vectorize", "-shared", "-fPIC"]
_UNROLLING = ["--param=max-completely-peeled-insns=20000", "--param=max-completely-peel-times=64"]
_PAGE = 4096
_BUILT = Path(__file__).parents[2] / "build/search_study"


@dataclass
class Kernel:
    name: str
    sizes: Config
    space: dict[str, list[int]]
    allows: Callable[[Config], bool]
    inputs: list[np.ndarray]
    expected: np.ndarray

    def __post_init__(self) -> None:
        self._arrays = [_aligned(array) for array in (*self.inputs, self.expected)]
        self._checked: set[tuple[int, ...]] = set()

    def timer(self, config: Config) -> Callable[[int], float]:
        """It gives the microseconds of one of so many calls. A config is checked when it is first asked for."""
        macros = self.sizes | {name: value for name, value in config.items() if name.isupper()}
        arguments = [ctypes.c_void_p(array.ctypes.data) for array in self._arrays]
        arguments += [ctypes.c_long(value) for name, value in config.items() if name not in macros]
        call = functools.partial(_compile(self.name, tuple(macros.items())), *arguments)
        if (row := tuple(config.values())) not in self._checked:
            self._checked.add(row)
            self._arrays[-1].fill(np.nan)
            call()
            if not np.abs(self._arrays[-1] - self.expected).max() < 1e-3:
                raise AssertionError(f"{self.name} is wrong with {config}")
        return lambda calls: timeit.timeit(call, number=calls) * 1e6 / calls


def matmul(m: int, n: int, k: int) -> Kernel:
    space = {
        "ROWS": [1, 2, 4, 6, 8, 12],
        "VECTORS": [1, 2, 3, 4],
        "mc": [12, 24, 96],
        "nc": [64, 96, 192, 384],
        "kc": [16, 32, 64, 128, 256],
        "rows_inside": [0, 1],
        "pack": [0, 1],
    }

    def allows(config: Config) -> bool:
        return config["mc"] % config["ROWS"] == 0 and config["nc"] % (16 * config["VECTORS"]) == 0

    a, b = _random(m, k), _random(k, n)
    return Kernel("matmul", {"M": m, "N": n, "K": k}, space, allows, [a, b], a @ b)


def stencil(z: int, y: int, x: int) -> Kernel:
    space = {
        "LANES": [4, 8, 16],
        "UNROLL_Z": [1, 2, 4],
        "UNROLL_Y": [1, 2, 4],
        "UNROLL_X": [1, 2],
        "block_z": [2, 4, 8, 16],
        "block_y": [2, 4, 8, 32],
        "block_x": [32, 64, 128],
        "z_inside": [0, 1],
    }

    def allows(config: Config) -> bool:
        return config["block_z"] >= config["UNROLL_Z"] and config["block_y"] >= config["UNROLL_Y"]

    grid = _random(z + 8, y + 8, x + 8)
    star = sum(np.roll(grid, step, axis) / abs(step) for step in range(-4, 5) if step for axis in range(3))
    return Kernel("stencil", {"Z": z, "Y": y, "X": x}, space, allows, [grid], (grid + star)[4:-4, 4:-4, 4:-4])


def transpose(m: int, n: int) -> Kernel:
    space = {
        "TILE": [2, 4, 8, 16],
        "block_m": [8, 16, 32, 64, 128, 256],
        "block_n": [8, 16, 32, 64, 128, 256],
        "blocks_down": [0, 1],
        "tiles_down": [0, 1],
        "stage": [0, 1],
        "prefetch": [0, 1, 4],
    }

    def allows(config: Config) -> bool:
        return min(config["block_m"], config["block_n"]) >= config["TILE"]

    matrix = _random(m, n)
    return Kernel("transpose", {"M": m, "N": n}, space, allows, [matrix], matrix.T.copy())


@functools.cache
def _compile(name: str, macros: tuple[tuple[str, int], ...]) -> Callable[..., None]:
    source = Path(__file__).with_name("kernels") / f"{name}.c"
    command = ["gcc", *_FLAGS, *_UNROLLING, *(f"-D{macro}={value}" for macro, value in macros), str(source)]
    library = _BUILT / f"{hashlib.sha256(repr((command, source.read_text())).encode()).hexdigest()[:16]}.so"
    if not library.exists():
        _BUILT.mkdir(parents=True, exist_ok=True)
        subprocess.run([*command, "-o", library], check=True)
    return ctypes.CDLL(str(library)).kernel


def _random(*shape: int) -> np.ndarray:
    return np.random.default_rng(math.prod(shape)).standard_normal(shape, np.float32)


def _aligned(array: np.ndarray) -> np.ndarray:
    memory = np.empty(array.nbytes + _PAGE, np.uint8)
    copy = memory[-memory.ctypes.data % _PAGE :][: array.nbytes].view(np.float32).reshape(array.shape)
    copy[...] = array
    return copy
