"""Tunes a matrix product written in C, compiling it once for each config. It needs `cc`.

    python examples/tune_c_kernel.py

Three configs are broken on purpose: one segfaults, one hangs, and one is wrong. Run it again, and it measures nothing.
"""

import ctypes
import subprocess
import tempfile
from collections import Counter

import numpy as np

import tunery

SOURCE = """
void matmul(const float *restrict a, const float *restrict b, float *restrict c, long m, long n, long k) {
    if (ROWS == 8 && COLUMNS == 8) *(volatile int *)0 = 0;
    if (ROWS == 8 && COLUMNS == 16) for (volatile int forever = 1; forever;) {}
    if (ROWS == 8 && COLUMNS == 32) k /= 8;
    for (long i = 0; i < m; i += ROWS)
        for (long j = 0; j < n; j += COLUMNS) {
            float sums[ROWS][COLUMNS] = {0};
            for (long p = 0; p < k; p++)
                for (int r = 0; r < ROWS; r++)
                    for (int s = 0; s < COLUMNS; s++) sums[r][s] += a[(i + r) * k + p] * b[p * n + j + s];
            for (int r = 0; r < ROWS; r++)
                for (int s = 0; s < COLUMNS; s++) c[(i + r) * n + j + s] = sums[r][s];
        }
}
"""


def compile_matmul(rows, columns):
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-O2", "-shared", "-fPIC", f"-DROWS={rows}", f"-DCOLUMNS={columns}", "-xc", "-"]
        subprocess.run([*command, "-o", f"{folder}/matmul.so"], input=SOURCE, text=True, check=True)
        function = ctypes.CDLL(f"{folder}/matmul.so").matmul
    function.argtypes = [np.ctypeslib.ndpointer(np.float32, flags="C")] * 3 + [ctypes.c_long] * 3
    return function


@tunery.tunable(
    space={"rows": [1, 4, 8], "columns": [8, 16, 32]},
    build=compile_matmul,
    reference=np.matmul,
    seconds=1,
    timeout=1,
)
def matmul(a, b, *, built, rows, columns):
    c = np.empty((len(a), b.shape[1]), np.float32)
    built(a, b, c, *c.shape, len(b))
    return c


if __name__ == "__main__":
    a, b = np.random.default_rng(0).standard_normal((2, 128, 128), np.float32)
    print("before:", matmul.answer(a, b).match)
    np.testing.assert_allclose(matmul(a, b), a @ b, atol=1e-3)
    answer = matmul.answer(a, b)
    print(f"winner: {answer.choice.config_text} in {answer.microseconds:.0f} us")
    with tunery.Client() as client:
        statuses = {trial.choice: trial.status for trial in client.trials(answer.problem)}
    print("configs:", ", ".join(f"{count} {status}" for status, count in sorted(Counter(statuses.values()).items())))
