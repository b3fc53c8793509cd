"""Serves requests of many lengths with all-MiniLM-L6-v2: the PyTorch backend in turns with ONNX Runtime.

    pip install '.[torch]' transformers onnxruntime
    python -m benchmarks.lengths

It downloads the model and its ONNX export. Batches (1 to 32) and lengths (8 to 256) are drawn evenly on a logarithmic
scale, and the sentences of a batch are padded to its longest.
"""

import argparse
import math
import os
import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}

import huggingface_hub
import torch
import transformers

from benchmarks.models import PAUSE_SECONDS, onnx_session
from tunery.integrations.pytorch.report import relative_error
from tunery.runtime.packing import packed_bytes

Request = dict[str, torch.Tensor]
TURN = 10  # requests


def request(batch: int, length: int) -> Request:
    lengths = torch.tensor([length, *(random.randint(length // 2, length) for _ in range(batch - 1))])
    ids = torch.randint(1000, 30000, (batch, length))
    mask = (torch.arange(length) < lengths[:, None]).long()
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": torch.zeros_like(ids)}


def drawn(least: int, most: int) -> int:
    return int(math.exp(random.uniform(math.log(least), math.log(most + 1))))


def timed(run: Callable[[Request], torch.Tensor], given: Request) -> tuple[float, torch.Tensor]:
    start = time.perf_counter()
    result = run(given)
    return time.perf_counter() - start, result


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def first_calls(run: Callable[[Request], torch.Tensor]) -> None:
    """Short requests, whose own time varies least. A third call shows how much of a delay is the machine's noise."""
    shapes = [(batch, length) for batch in (1, 2, 3) for length in range(8, 72)]
    random.shuffle(shapes)
    calls, memory = [], []
    for shape in shapes:
        given = request(*shape)
        calls.append([timed(run, given)[0] * 1e3 for _ in range(3)])
        memory.append(resident_megabytes())
    for label, index in (("first", 0), ("third", 2)):
        extra = [times[index] - times[1] for times in calls]
        print(f"a new shape's {label} call over its second: median {statistics.median(extra):.1f} ms,", end=" ")
        print(f"worst {max(extra):.1f} ms, {sum(each >= 5 for each in extra)} of {len(extra)} by 5 ms or more")
    print("resident MB after", ", ".join(f"{count} shapes: {memory[count - 1]:.0f}" for count in (1, 64, 128, 192)))


def in_turns(runs: dict[str, Callable[[Request], torch.Tensor]], requests: list[Request]) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    error = 0.0
    for start in range(0, len(requests), TURN):
        results = []
        for name, run in runs.items():
            time.sleep(PAUSE_SECONDS)
            times, outputs = zip(*(timed(run, given) for given in requests[start : start + TURN]), strict=True)
            seconds[name] += times
            results.append(outputs)
        error = max(error, relative_error(*results))
    for label, batches in (("all requests", range(1, 33)), ("batch 1", [1])):
        chosen = [index for index, given in enumerate(requests) if len(given["input_ids"]) in batches]
        theirs, ours = (sum(times[index] for index in chosen) for times in seconds.values())
        print(f"{label} ({len(chosen)}): ONNX Runtime {theirs:.2f} s, tunery {ours:.2f} s, {theirs / ours:.2f} times")
    print(f"worst relative L2 error against ONNX Runtime: {error:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--requests", type=int, default=500)
    parser.add_argument("--seconds", type=float, default=2, help="to tune each layer for")
    arguments = parser.parse_args()
    random.seed(0)
    torch.manual_seed(0)
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(name, add_pooling_layer=False).eval()
    compiled = torch.compile(model, backend="tunery", dynamic=True, options={"seconds": arguments.seconds})
    session = onnx_session(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    runs = {
        "ONNX Runtime": lambda given: torch.from_numpy(session.run(None, {k: v.numpy() for k, v in given.items()})[0]),
        "tunery": lambda given: compiled(**given)[0],
    }
    with torch.no_grad():
        # PyTorch traces a batch of one apart from the others.
        first = sum(timed(runs["tunery"], request(batch, 100))[0] for batch in (4, 1))
        print(f"tracing, tuning and packing: {first:.0f} s; packed weights: {packed_bytes() / 1e6:.0f} MB")
        first_calls(runs["tunery"])
        runs["ONNX Runtime"](request(4, 100))
        in_turns(runs, [request(drawn(1, 32), drawn(8, 256)) for _ in range(arguments.requests)])


if __name__ == "__main__":
    main()
