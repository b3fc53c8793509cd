"""Run by test_teams.py in a process of its own, whose threads it can count. Prints what it saw as JSON."""

import hashlib
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tunery.native import _core, machine
from tunery.native.contraction.direct import Direct
from tunery.native.params.gemm import PeakParams
from tunery.primitives.attributes import Activation
from tunery.primitives.matmul import Matmul

TARGET = machine.local_target(8)
WIDTH, ROWS = 256, 5
LAYER = Matmul(src_shape=(ROWS, WIDTH), weights_shape=(WIDTH, WIDTH), post_ops=(Activation("tanh"),))
# Threads and splits, layer by layer.
GRIDS = [(8, 1), (2, 2), (1, 1), (4, 1), (8, 4), (2, 1)] * 2
WEIGHTS = np.random.default_rng(0).normal(0, 0.1, (WIDTH, WIDTH)).astype(np.float32)


def layer(threads, splits):
    config = Direct().nearest(LAYER, TARGET, threads=threads, splits=splits, column_parts=threads // splits)
    plan = Direct().plan(LAYER, TARGET, config)
    return plan, plan.pack({"weights": WEIGHTS})


LAYERS = [layer(*grid) for grid in GRIDS]


def program_of_layers():
    blueprint = _core.Blueprint(2, [0] * (len(LAYERS) - 1))
    buffers = [0, *range(2, len(LAYERS) + 1), 1]
    for index, (_, packed) in enumerate(LAYERS):
        blueprint.append(index, packed, [buffers[index], -1, buffers[index + 1]])
    return blueprint.program([plan.kernel for plan, _ in LAYERS], [4 * ROWS * WIDTH])


PROGRAM = program_of_layers()


def source(seed):
    return np.random.default_rng(seed).standard_normal((ROWS, WIDTH), np.float32)


def one_by_one(seed):
    x = source(seed)
    for plan, packed in LAYERS:
        x, src = np.empty_like(x), x
        plan.bind({"src": src, "dst": x}, packed)()
    return hashlib.sha256(x).hexdigest()


def in_a_program(seed):
    src, dst = source(seed), np.empty((ROWS, WIDTH), np.float32)
    PROGRAM.run([src.ctypes.data, dst.ctypes.data], False)
    return hashlib.sha256(dst).hexdigest()


def thread_ids():
    return {path.name for path in Path("/proc/self/task").iterdir()}


def others_share_of_a_serial_layer():
    """The processor time of the team's other members, over the leader's, while only the leader has work."""
    short, long = (PeakParams(threads=n, dot="f32", instructions=count) for n, count in ((2, 100), (1, 300_000_000)))
    kernels = [_core.plan("portable", [params], TARGET.threads) for params in (short, long)]
    blueprint = _core.Blueprint(0, [])
    for index in (0, 1, 0):
        blueprint.append(index, kernels[index].pack([]), [])
    program = blueprint.program(kernels, [])
    process, leader = time.process_time(), time.thread_time()
    program.run([], False)
    process, leader = time.process_time() - process, time.thread_time() - leader
    return (process - leader) / leader


def in_a_fork():
    reading, writing = os.pipe()
    if os.fork() == 0:
        os.write(writing, in_a_program(0).encode())
        os._exit(0)
    os.close(writing)
    os.wait()
    return os.read(reading, 100).decode()


def main():
    one_by_one(0)
    first_threads = thread_ids()
    seen = {"one by one": [one_by_one(seed) for seed in range(3)], "program": [in_a_program(seed) for seed in range(3)]}
    seen["threads that came or went"] = sorted(first_threads ^ thread_ids())
    seen["others' share"] = others_share_of_a_serial_layer()
    seen["fork"] = in_a_fork()
    with ThreadPoolExecutor(3) as callers:
        seen["side by side"] = list(callers.map(in_a_program, [0, 1, 2] * 10))
    print(json.dumps(seen))


if __name__ == "__main__":
    main()
