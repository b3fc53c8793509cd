"""A quick check of the kernels on AMX, which catches a machine that offers it and cannot run it."""

import numpy as np

from tunery.native.contraction.base import ContractionSolver
from tunery.primitives.matmul import Matmul
from tunery.primitives.target import Target

# Each product's source type, fpmath mode, and greatest error beside the greatest result.
_TRIALS = {
    "bf16": ("bf16", "strict", 1e-6),
    "bf16x3": ("f32", "tf32", 5e-5),
    "bf16x6": ("f32", "strict", 1e-6),
    "u8s8": ("u8", "strict", 0.0),
    "s8s8": ("s8", "strict", 0.0),
}


def find_fault(solver: ContractionSolver, target: Target) -> str | None:
    """Multiplies small matrices with each product, through all four tiles and a remainder on every side."""
    random = np.random.default_rng(0)
    for product, (src_type, fpmath, tolerance) in _TRIALS.items():
        weights_type, dst_type = (src_type, "f32") if tolerance else ("s8", "s32")
        problem = Matmul(
            src_shape=(40, 140),
            weights_shape=(140, 40),
            src_type=src_type,
            weights_type=weights_type,
            dst_type=dst_type,
            src_layout="ab",
            weights_layout="ab",
            dst_layout="ab",
            fpmath=fpmath,
        )
        arrays = {
            name: (random.uniform(-127, 127, spec.shape) + 128 * (spec.type == "u8")).astype(spec.dtype)
            for name, spec in problem.tensors.items()
        }
        try:
            plan = solver.plan(problem, target, solver.default(problem, target))
        except (RuntimeError, ValueError) as refusal:
            return str(refusal)
        plan.bind(arrays, plan.pack(arrays))()
        wanted = np.einsum("mk,kn->mn", arrays["src"].astype(np.float64), arrays["weights"].astype(np.float64))
        if not np.abs(arrays["dst"] - wanted).max() <= tolerance * np.abs(wanted).max():
            return f"its {product} products are wrong"
    return None
