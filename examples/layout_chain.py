"""Runs a small network in each layout with no reorder in it, and compares the result with float64.

The first convolution chooses its layout, or is told one. Every later layer is given its producer's layout, so each
kernel's output is bound as the next one's input just as it lies in memory.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import tunery
from tunery.workers.reference import evaluate

LAYOUTS = ("any", "abx", "axb", "aBx8b", "aBx16b")
BATCH, CHANNELS, IMAGE = 2, 40, (14, 14)
TOLERANCE = 1e-5


@dataclass
class Tensor:
    """What a kernel reads or writes, and beside it the same values computed in float64."""

    memory: Any
    exact: Any
    layout: str


class Network:
    def __init__(self, client: tunery.Client) -> None:
        self._client = client
        self._calls: list[Callable[[], None]] = []
        self._random = np.random.default_rng(0)

    def add(self, problem: tunery.Problem, **inputs: Tensor) -> list[Tensor]:
        """Appends a layer and returns its outputs. Inputs that are not given are random."""
        kernel = self._client.kernel(problem)
        for name, spec in kernel.inputs.items():
            if name not in inputs:
                memory = kernel.empty(name)
                memory[...] = self._random.standard_normal(spec.shape)
                inputs[name] = Tensor(memory, np.asarray(memory, np.float64), spec.layout)
        exact = evaluate(problem, {name: tensor.exact for name, tensor in inputs.items()})
        outputs = {name: Tensor(kernel.empty(name), exact[name], spec.layout) for name, spec in kernel.outputs.items()}
        # Unlike a call, `bind` never converts: it refuses a tensor that would need a reorder.
        self._calls.append(kernel.bind(**{name: tensor.memory for name, tensor in (inputs | outputs).items()}))
        return list(outputs.values())

    def run(self) -> None:
        for call in self._calls:
            call()


def convolution(in_channels: int, layout: str) -> tunery.Conv:
    return tunery.Conv(
        batch=BATCH,
        in_channels=in_channels,
        out_channels=CHANNELS,
        input=IMAGE,
        kernel=(3, 3),
        padding=(1, 1),
        src_layout=layout,
        dst_layout=layout,
    )


def build(network: Network, first_layout: str) -> Tensor:
    shape = (BATCH, CHANNELS, *IMAGE)
    (x,) = network.add(convolution(12, first_layout))
    (x,) = network.add(tunery.Eltwise(shape=shape, algorithm="relu", layout=x.layout), src=x)
    (x,) = network.add(tunery.LRN(shape=shape, alpha=0.01, layout=x.layout), src=x)
    (x,) = network.add(tunery.BatchNorm(shape=shape, scale=True, shift=True, layout=x.layout), src=x)
    left, right = network.add(tunery.Split(shape=shape, sizes=(13, CHANNELS - 13), layout=x.layout), src=x)
    swap = tunery.Concat(shapes=(right.exact.shape, left.exact.shape), src_layouts=(right.layout, left.layout))
    (x,) = network.add(swap, src_0=right, src_1=left)
    (x,) = network.add(convolution(CHANNELS, x.layout), src=x)
    return x


def main() -> None:
    with tunery.Client() as client:
        client.tune([convolution(12, "any")], seconds=1).wait()
        for layout in LAYOUTS:
            network = Network(client)
            result = build(network, layout)
            network.run()
            error = np.linalg.norm(np.asarray(result.memory) - result.exact) / np.linalg.norm(result.exact)
            print(f"{layout:>6} runs as {result.layout:<7}  relative error {error:.1e}")
            if not error < TOLERANCE:
                raise SystemExit(f"the error exceeds {TOLERANCE}")


if __name__ == "__main__":
    main()
