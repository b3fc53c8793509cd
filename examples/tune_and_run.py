"""Tunes one convolution, runs the winner, and compares it with float64."""

import numpy as np

import tunery

problem = tunery.Conv(batch=1, in_channels=64, out_channels=64, input=(56, 56), kernel=(3, 3), padding=(1, 1))

with tunery.Client() as client:
    (answer,) = client.tune([problem], seconds=1).wait()
    kernel = client.kernel(problem)
print(f"{answer.solver} takes {answer.microseconds:.0f} us; the default takes {answer.default_microseconds:.0f} us")

random = np.random.default_rng(0)
src = random.standard_normal(problem.inputs["src"].shape, np.float32)
weights = random.standard_normal(problem.inputs["weights"].shape, np.float32)
dst = kernel(src=src, weights=weights)

padded = np.pad(src.astype(np.float64), [(0, 0), (0, 0), (1, 1), (1, 1)])
windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
expected = np.einsum("nchwyx,ocyx->nohw", windows, weights, optimize=True)
error = np.linalg.norm(np.asarray(dst) - expected) / np.linalg.norm(expected)
print(f"relative error against float64: {error:.1e}")
assert error < 1e-5
