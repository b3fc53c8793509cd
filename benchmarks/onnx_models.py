"""Times ONNX models in turns in ONNX Runtime and tunery, without PyTorch, and then how soon each has MiniLM ready.

    pip install '.[onnx]' huggingface_hub
    python benchmarks/models.py --prepare     # exports the image models, which does need PyTorch
    python benchmarks/onnx_models.py          # tunes what is missing, then times
    python benchmarks/onnx_models.py --short  # only the two MiniLMs, with less tuning and fewer rounds

ONNX Runtime also gets MiniLM as its transformer optimizer rewrites it, and the faster of the two counts.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}

import numpy as np
import onnxruntime
import platformdirs
from huggingface_hub import hf_hub_download

import tunery
from tunery.integrations.onnx.report import relative_error

MINILM = {"minilm": "onnx/model.onnx", "minilm-int8": "onnx/model_quantized.onnx"}
IMAGE_MODELS = ("resnet-50", "mobilenet-v2", "vit-b-16")
FOLDER = Path(platformdirs.user_cache_dir("tunery-benchmarks", ensure_exists=True))
TEXT_SHAPES = ((1, 9), (1, 23), (1, 57), (1, 128), (1, 250), (8, 40))
TURN_SECONDS = 0.15
PAUSE_SECONDS = 0.03  # for the threads of the turn before to stop spinning

# It prints the seconds from before the import until the first result, and the most memory so far in MiB.
START = """
import re, sys, time, numpy
start = time.perf_counter()
session = __import__(sys.argv[1]).InferenceSession(sys.argv[2])
session.run(None, {each.name: numpy.ones((1, 32), "i8") for each in session.get_inputs()})
print(time.perf_counter() - start, int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024)
"""


def path_of(name: str) -> str:
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", MINILM[name]) if name in MINILM else str(FOLDER / f"{name}.onnx")


def feeds_of(name: str) -> list[dict[str, np.ndarray]]:
    random = np.random.default_rng(0)
    if name not in MINILM:
        return [{"x": random.standard_normal((1, 3, 224, 224), np.float32)}]
    texts = [random.integers(1000, 30000, shape) for shape in TEXT_SHAPES]
    return [{"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids} for ids in texts]


def onnx_runtime(path: str, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # it spins within a run, but not after it
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def optimized(name: str) -> str:
    """Fused first and quantized then, as ONNX Runtime's guide has it. Its tools run apart: they may load PyTorch."""
    fused, path = FOLDER / "minilm-optimized.onnx", FOLDER / f"{name}-optimized.onnx"
    if not fused.exists():
        tool = [sys.executable, "-m", "onnxruntime.transformers.optimizer", "--num_heads=12", "--hidden_size=384"]
        subprocess.run([*tool, "--opt_level=0", "--input", path_of("minilm"), "--output", fused], check=True)
    if not path.exists():
        program = "import sys, onnxruntime.quantization as q; "
        program += "q.quantize_dynamic(*sys.argv[1:], extra_options={'DefaultTensorType': 1})"
        subprocess.run([sys.executable, "-c", program, fused, path], check=True)
    return str(path)


def time_in_turns(sessions: dict, feeds: list, rounds: int) -> dict[str, float]:
    """Each one's median for all the feeds, in milliseconds. A turn's first pass only warms the caches."""
    samples: dict[str, list[float]] = {name: [] for name in sessions}
    for _ in range(rounds):
        for name, session in sessions.items():
            time.sleep(PAUSE_SECONDS)
            run_all(session, feeds)
            end = time.perf_counter() + TURN_SECONDS
            while (start := time.perf_counter()) < end:
                run_all(session, feeds)
                samples[name].append((time.perf_counter() - start) * 1e3)
    return {name: statistics.median(times) for name, times in samples.items()}


def run_all(session, feeds: list) -> list[np.ndarray]:
    return [session.run(None, feed)[0] for feed in feeds]


def benchmark(name: str, client: tunery.Client, arguments: argparse.Namespace) -> None:
    threads, feeds = client.target.threads, feeds_of(name)
    sessions = {"ONNX Runtime": onnx_runtime(path_of(name), threads)}
    if name in MINILM:
        sessions["ONNX Runtime, optimized"] = onnx_runtime(optimized(name), threads)
    sessions["tunery"] = tunery.InferenceSession(path_of(name), client=client, seconds=arguments.seconds)
    in_f32 = run_all(onnx_runtime(path_of(name.removesuffix("-int8")), threads), feeds)
    errors = {runner: relative_error(in_f32, run_all(session, feeds)) for runner, session in sessions.items()}
    times = time_in_turns(sessions, feeds, arguments.rounds)
    for runner, milliseconds in times.items():
        figures = f"{milliseconds:8.2f} {milliseconds / times['tunery']:10.2f} {errors[runner]:9.1e}"
        print(f"{name:<13} {runner:<24} {figures}", flush=True)


def compare_starts(client: tunery.Client, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder) / "answers.json"
        tunery.write_bundle(client.lookup_many(tunery.read(path_of("minilm"))), bundle)
        samples: dict[str, list] = {"onnxruntime": [], "tunery": []}
        for _ in range(rounds):
            for module, found in samples.items():
                command = [sys.executable, "-c", START, module, path_of("minilm")]
                output = subprocess.check_output(command, env=os.environ | {"TUNERY_BUNDLE": str(bundle)})
                found.append([float(word) for word in output.split()])
    for module, found in samples.items():
        seconds, mebibytes = np.median(found, axis=0)
        print(f"minilm in {module}: first result after {seconds:.2f} s, with {mebibytes:.0f} MiB at most")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join((*MINILM, *IMAGE_MODELS))}")
    parser.add_argument("--short", action="store_true")
    parser.add_argument("--rounds", type=int, help="default: 10, or 3 if short")
    parser.add_argument("--seconds", type=float, help="of tuning for each problem (default: 2, or 0.5 if short)")
    arguments = parser.parse_args()
    arguments.rounds = arguments.rounds or (3 if arguments.short else 10)
    arguments.seconds = arguments.seconds or (0.5 if arguments.short else 2)
    models = arguments.models or (*MINILM, *(() if arguments.short else IMAGE_MODELS))
    if missing := [name for name in models if not Path(path_of(name)).exists()]:
        parser.error(f"there is no model {missing[0]}; `python benchmarks/models.py --prepare` exports those of images")
    onnxruntime.disable_telemetry_events()
    print(f"{'model':<13} {'run by':<24} {'ms':>8} {'/ tunery':>10} {'error':>9}")
    with tunery.Client(cold_weights=True) as client:
        for name in models:
            benchmark(name, client, arguments)
        if "minilm" in models:
            compare_starts(client, min(arguments.rounds, 5))


if __name__ == "__main__":
    main()
