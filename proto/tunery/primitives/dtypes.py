"""Element types, under the names that oneDNN gives them."""

import importlib
from typing import Any

import numpy as np

FLOAT_TYPES = ("f32", "bf16", "f16")
INT8_TYPES = ("s8", "u8")
ALL_TYPES = (*FLOAT_TYPES, "s32", *INT8_TYPES)
# Only weights and their zero points have these. An array holds one in each byte, and packing halves that.
INT4_TYPES = ("s4", "u4")
TYPE_BYTES = {"f32": 4, "bf16": 2, "f16": 2, "s32": 4, "s8": 1, "u8": 1, "s4": 1, "u4": 1}
INTEGER_RANGES = {"s32": (-(2**31), 2**31 - 1), "s8": (-128, 127), "u8": (0, 255), "s4": (-8, 7), "u4": (0, 15)}


class _NumpyTypes(dict[str, np.dtype[Any]]):
    """Looks bf16 up on first use: ml_dtypes takes most of a second to import, which commands need not pay."""

    def __missing__(self, name: str) -> np.dtype[Any]:
        self[name] = np.dtype({"bf16": importlib.import_module("ml_dtypes").bfloat16}[name])
        return self[name]


NUMPY_TYPES = _NumpyTypes(
    f32=np.dtype("f4"), f16=np.dtype("f2"), s32=np.dtype("i4"), s8=np.dtype("i1"), u8=np.dtype("u1")
)
NUMPY_TYPES.update(s4=NUMPY_TYPES["s8"], u4=NUMPY_TYPES["u8"])
