"""Rounds floating-point weights to integers with a scale for each group; compressed/quantizer.cpp says how."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunery.native import _core, machine
from tunery.native.params.compressed import QuantizerParams


def quantize(weights: NDArray[Any], bits: int, group: int) -> tuple[NDArray[np.int8], NDArray[np.float16]]:
    """Signed values of the weights' shape, and a scale for each `group` neighbours in a row."""
    rows, depth = weights.shape
    reals = np.require(weights, np.float32, ["C", "A"])
    values, scales = np.empty((rows, depth), np.int8), np.empty((rows, depth // group), np.float16)
    target = machine.local_target()
    params = QuantizerParams(threads=target.threads, groups=scales.size, group=group, bits=bits)
    kernel = _core.plan(target.hardware.isa, [params])
    arrays = reals, values, scales
    addresses = [array.ctypes.data for array in arrays]
    kernel.bind(addresses, kernel.pack(addresses), arrays)()
    return values, scales
