"""Times `generate()` on a 512-token prompt: in f32 beside eager PyTorch, and in int8 and int4 beside llama.cpp.

    CMAKE_ARGS=-DGGML_NATIVE=ON pip install --no-binary llama-cpp-python '.[torch]' transformers gguf llama-cpp-python
    python benchmarks/language.py --prepare    # downloads, converts, predicts in f32; needs no idle machine
    python benchmarks/language.py              # tunes what is missing, then times
    python benchmarks/language.py --model smollm2 --weights int4 --untuned

Each side has a process of its own, so that its memory is its own, and they take turns. The KL divergence is from the
f32 model's predictions at every position of the prompt. PyTorch takes about a minute to trace each model.
"""

import argparse
import contextlib
import multiprocessing
import os
import pydoc_data.topics
import statistics
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}

import numpy as np
import platformdirs

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
BILLION = {  # TinyLlama's sizes: 1.1 billion parameters
    "hidden_size": 2048,
    "intermediate_size": 5632,
    "num_hidden_layers": 22,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "vocab_size": 32000,
}
MODELS, WEIGHTS = ("smollm2", "1b"), ("f32", "int8", "int4")
PROMPT_TOKENS = 512
PAUSE_SECONDS = 0.1  # for the threads of the turn before to stop spinning

Sides = dict[str, ProcessPoolExecutor]
Runs = dict[str, list[tuple[list[int], list[float]]]]  # of each side: its tokens, and when it began and gave each


def prepare(name: str, folder: Path) -> None:
    import llama_peer
    import torch
    import transformers

    if name == "smollm2":
        model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
        prose = " ".join(pydoc_data.topics.topics["execmodel"].split())
        prompt = transformers.AutoTokenizer.from_pretrained(SMOLLM2)(prose).input_ids[:PROMPT_TOKENS]
    else:
        torch.manual_seed(0)
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**BILLION)).eval()
        prompt = torch.randint(3, BILLION["vocab_size"], (PROMPT_TOKENS,)).tolist()
    model.save_pretrained(folder)
    with torch.no_grad():
        np.savez(folder / "f32.npz", prompt=prompt, logits=model(torch.tensor([prompt])).logits[0].numpy())
    llama_peer.write_files(model, folder)


class Transformers:
    """Eager, or compiled with the backend's `options`. It is its own streamer, to see when each token arrives."""

    def __init__(self, folder: Path, threads: int, options: dict[str, Any] | None) -> None:
        import torch
        import transformers

        torch.set_num_threads(threads)
        torch.set_grad_enabled(False)
        self._tensor, self._quantized = torch.tensor, bool(options and options["weights"])
        self._model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        self._model.generation_config.eos_token_id = None
        if options is not None:
            self._model.forward = torch.compile(self._model.forward, backend="tunery", dynamic=True, options=options)

    def weights_bytes(self) -> int:
        from tunery.runtime.packing import packed_bytes

        matrices = (module.weight for module in self._model.modules() if hasattr(module, "in_features"))
        return packed_bytes() if self._quantized else sum(matrix.nbytes for matrix in matrices)

    def logits(self, prompt: list[int]) -> Any:
        return self._model(self._tensor([prompt])).logits[0].numpy()

    def generate(self, prompt: list[int], count: int) -> tuple[list[int], list[float]]:
        ids, start = self._tensor([prompt]), time.perf_counter()
        self._times: list[float] = []
        tokens = self._model.generate(ids, max_new_tokens=count, do_sample=False, streamer=self)
        return tokens[0, len(prompt) :].tolist(), [start, *self._times[-count:]]

    def put(self, _: object) -> None:
        self._times.append(time.perf_counter())

    def end(self) -> None:
        pass


side: Any = None  # in a side's own process


def start(kind: str, *arguments: Any) -> None:
    global side
    if kind == "llama.cpp":
        import llama_peer

        side = llama_peer.LlamaCpp(*arguments)
    else:
        side = Transformers(*arguments)


def generate(prompt: list[int], count: int) -> tuple[list[int], list[float]]:
    return side.generate(prompt, count)


def summary(folder: Path, with_divergence: bool) -> tuple[int, int, float]:
    """The bytes of weights that a token reads, the resident bytes, and the mean KL divergence."""
    sizes = side.weights_bytes(), int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    if not with_divergence:
        return *sizes, float("nan")
    saved = np.load(folder / "f32.npz")
    exact, own = log_softmax(saved["logits"]), log_softmax(side.logits(saved["prompt"].tolist()))
    return *sizes, float((np.exp(exact) * (exact - own)).sum(1).mean())


def log_softmax(logits: Any) -> Any:
    shifted = logits.astype(np.float64) - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def bandwidth(threads: int) -> float:
    """Bytes a second, from the fastest of several passes over a gigabyte in huge pages, in one stream or in two."""
    import torch

    torch.set_num_threads(threads)
    values = torch.from_numpy(np.ones(1 << 28, np.float32))
    passes = values.sum, lambda: torch.dot(*values.chunk(2))
    return values.nbytes / min(min(timeit.repeat(each, number=1, repeat=7)) for each in passes)


def sides_of(folder: Path, weights: str, arguments: argparse.Namespace) -> dict[str, tuple[Any, ...]]:
    options = {"weights": None if weights == "f32" else weights, "seconds": arguments.seconds}
    options |= {"on_miss": "ignore" if arguments.untuned else "wait"}
    ours = {"tunery": ("transformers", folder, arguments.threads, options)}
    if weights == "f32":
        return ours | {"eager": ("transformers", folder, arguments.threads, None)}
    return ours | {
        "llama.cpp": ("llama.cpp", folder, weights, arguments.threads, False),
        "llama.cpp, flash attention": ("llama.cpp", folder, weights, arguments.threads, True),
    }


def started(stack: contextlib.ExitStack, folder: Path, weights: str, arguments: argparse.Namespace) -> Sides:
    """Each has traced, tuned and packed."""
    spawn = multiprocessing.get_context("spawn")
    sides = {
        name: stack.enter_context(ProcessPoolExecutor(1, spawn, start, how))
        for name, how in sides_of(folder, weights, arguments).items()
    }
    for process in sides.values():
        process.submit(generate, prompt_of(folder)[:48], 4).result()
    return sides


def in_turns(sides: Sides, folder: Path, arguments: argparse.Namespace) -> Runs:
    runs: Runs = {name: [] for name in sides}
    for _ in range(arguments.rounds):
        for name, process in sides.items():
            time.sleep(PAUSE_SECONDS)
            runs[name].append(process.submit(generate, prompt_of(folder), arguments.tokens + 1).result())
    return runs


def show(sides: Sides, runs: Runs, folder: Path, weights: str, bytes_per_second: float) -> None:
    speeds = {name: speeds_of([times for _, times in each]) for name, each in runs.items()}
    for name, process in sides.items():
        read, resident, divergence = process.submit(summary, folder, weights != "f32").result()
        prompts, decoding = speeds[name]
        print(
            f"{folder.name:8} {weights:5} {name:27} {prompts:8.1f} {decoding:8.2f} {read / 1e6:8.0f} "
            f"{read * decoding / bytes_per_second:9.0%} {resident / 1e6:9.0f} {divergence:9.5f}"
        )
    ours, best = speeds.pop("tunery"), np.max(list(speeds.values()), 0)
    tokens = f"; greedy tokens are equal: {runs['tunery'][0][0] == runs['eager'][0][0]}" if "eager" in runs else ""
    print(f"  over the best peer: prompt {ours[0] / best[0]:.2f}, decoding {ours[1] / best[1]:.2f}{tokens}", flush=True)


def prompt_of(folder: Path) -> list[int]:
    return np.load(folder / "f32.npz")["prompt"].tolist()


def speeds_of(runs: list[list[float]]) -> tuple[float, float]:
    """The median tokens a second, of the prompt and of decoding."""
    prompt = statistics.median(PROMPT_TOKENS / (times[1] - times[0]) for times in runs)
    return prompt, statistics.median((len(times) - 2) / (times[-1] - times[1]) for times in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--prepare", action="store_true")
    parser.add_argument("--model", choices=MODELS, nargs="+", default=MODELS)
    parser.add_argument("--weights", choices=WEIGHTS, nargs="+", default=WEIGHTS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tokens", type=int, default=32, help="to decode in each round")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=1.0, help="of tuning for each problem")
    parser.add_argument("--untuned", action="store_true", help="measure no kernel first")
    parser.add_argument("--folder", type=Path, default=platformdirs.user_cache_path("tunery-benchmarks"))
    arguments = parser.parse_args()
    if arguments.prepare:
        for name in arguments.model:
            prepare(name, arguments.folder / name)
        return
    if missing := [name for name in arguments.model if not (arguments.folder / name / "Q4_0.gguf").exists()]:
        parser.error(f"run it with --prepare first, for {' and '.join(missing)}")
    bytes_per_second = bandwidth(arguments.threads)
    print(f"{arguments.threads} threads read {bytes_per_second / 1e9:.1f} GB/s. Speeds are in tokens a second.")
    print(f"{'':42} {'prompt':>8} {'decoding':>8} {'MB/token':>8} {'bandwidth':>9} {'MB in all':>9} {'KL':>9}")
    for name in arguments.model:
        for weights in arguments.weights:
            with contextlib.ExitStack() as stack:
                sides = started(stack, folder := arguments.folder / name, weights, arguments)
                show(sides, in_turns(sides, folder, arguments), folder, weights, bytes_per_second)


if __name__ == "__main__":
    main()
