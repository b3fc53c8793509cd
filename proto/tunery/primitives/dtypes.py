"""Element types, under the names that oneDNN gives them."""

from typing import Any

import ml_dtypes
import numpy as np

NUMPY_TYPES: dict[str, np.dtype[Any]] = {
    "f32": np.dtype(np.float32),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f16": np.dtype(np.float16),
    "s32": np.dtype(np.int32),
    "s8": np.dtype(np.int8),
    "u8": np.dtype(np.uint8),
}
ALL_TYPES = tuple(NUMPY_TYPES)
FLOAT_TYPES = ("f32", "bf16", "f16")
INT8_TYPES = ("s8", "u8")
