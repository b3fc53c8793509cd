"""Times ONNX models in turns in ONNX Runtime and tunery, without PyTorch, and then how soon each has MiniLM ready.

    python benchmarks/onnx_files.py   # downloads, exports and quantizes, which does need PyTorch
    python benchmarks/onnx_models.py  # tunes what is missing, then times

ONNX Runtime also gets the transformers as its optimizer rewrites them. Without VNNI its sums saturate unless weights
have 7 bits, so it gets ResNet-50 in int8 with its setting against that too. Errors are from its f32 results.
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

import tunery
from tunery.integrations.onnx.report import relative_error

MODELS = ("minilm", "minilm-int8", "resnet-50", "resnet-50-int8", "resnet-50-int7", "mobilenet-v2", "vit-b-16")
FOLDER = Path(platformdirs.user_cache_dir("tunery-benchmarks", ensure_exists=True)) / "onnx"
IMAGES_COMPARED = 64
TEXT_SHAPES = ((1, 9), (1, 23), (1, 57), (1, 128), (1, 250), (8, 40))
TURN_SECONDS = 0.15
PAUSE_SECONDS = 0.08  # for the threads of the turn before to stop spinning

# It prints the seconds from before the import until the first result, and the most memory so far in MiB.
START = """
import re, sys, time, numpy
start = time.perf_counter()
session = __import__(sys.argv[1]).InferenceSession(sys.argv[2])
session.run(None, {each.name: numpy.ones((1, 32), "i8") for each in session.get_inputs()})
print(time.perf_counter() - start, int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024)
"""


def path_of(name: str) -> str:
    return str(FOLDER / f"{name}.onnx")


def images(count: int, seed: int = 0) -> list[dict[str, np.ndarray]]:
    """Noise with a photograph's spectrum, which falls as one over the frequency."""
    frequencies = np.hypot(*np.meshgrid(np.fft.rfftfreq(224), np.fft.fftfreq(224))) + 1 / 224
    noise = np.random.default_rng(seed).standard_normal((count, 1, 3, 224, 224))
    return [{"x": np.float32(each / each.std())} for each in np.fft.irfft2(np.fft.rfft2(noise) / frequencies)]


def texts() -> list[dict[str, np.ndarray]]:
    tokens = [np.random.default_rng(0).integers(1000, 30000, shape) for shape in TEXT_SHAPES]
    return [{"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids} for ids in tokens]


def onnx_runtime(name: str, threads: int, exact: bool = False) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
    return onnxruntime.InferenceSession(path_of(name), options, providers=["CPUExecutionProvider"])


def take_turn(session, feeds: list) -> float:
    """The median for all the feeds, in milliseconds. The first pass only warms the caches."""
    time.sleep(PAUSE_SECONDS)
    run_all(session, feeds)
    end, samples = time.perf_counter() + TURN_SECONDS, []
    while (start := time.perf_counter()) < end:
        run_all(session, feeds)
        samples.append((time.perf_counter() - start) * 1e3)
    return statistics.median(samples)


def run_all(session, feeds: list) -> list[np.ndarray]:
    return [session.run(None, feed)[0] for feed in feeds]


def benchmark(name: str, client: tunery.Client, arguments: argparse.Namespace) -> None:
    threads, is_text = client.target.threads, name.startswith("minilm")
    sessions = {"ONNX Runtime": onnx_runtime(name, threads)}
    if Path(path_of(f"{name}-optimized")).exists():
        sessions["ONNX Runtime, optimized"] = onnx_runtime(f"{name}-optimized", threads)
    if name == "resnet-50-int8":
        sessions["ONNX Runtime, exact"] = onnx_runtime(name, threads, exact=True)
    sessions["tunery"] = tunery.InferenceSession(path_of(name), client=client, seconds=arguments.seconds)
    feeds = texts() if is_text else images(IMAGES_COMPARED if "-int" in name else 1)
    in_f32 = np.concatenate(run_all(onnx_runtime(name.partition("-int")[0], threads), feeds), axis=None)
    results = {runner: np.concatenate(run_all(session, feeds), axis=None) for runner, session in sessions.items()}
    errors = {runner: relative_error([in_f32], [result]) for runner, result in results.items()}
    timed = feeds if is_text else feeds[:1]
    turns = np.array([[take_turn(each, timed) for each in sessions.values()] for _ in range(arguments.rounds)])
    for runner, times in zip(sessions, turns.T, strict=True):
        low, ratio, high = np.percentile(times / turns[:, -1], (25, 50, 75))  # a machine's speed drifts between rounds
        figures = f"{np.median(times):8.2f} {ratio:10.2f} {low:6.2f}..{high:.2f} {errors[runner]:9.2e}"
        print(f"{name:<15} {runner:<24} {figures}", flush=True)


def compare_starts(client: tunery.Client, rounds: int) -> None:
    """The first round only compiles the modules, as pip does when it installs them."""
    samples: dict[str, list] = {"onnxruntime": [], "tunery": []}
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder) / "answers.json"
        tunery.write_bundle(client.lookup_many(tunery.read(path_of("minilm"))), bundle)
        compiled = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(FOLDER / "bytecode")}
        for _ in range(1 + rounds):
            for module, found in samples.items():
                command = [sys.executable, "-c", START, module, path_of("minilm")]
                output = subprocess.check_output(command, env=os.environ | compiled | {"TUNERY_BUNDLE": str(bundle)})
                found.append([float(word) for word in output.split()])
    for module, found in samples.items():
        seconds, mebibytes = np.median(found[1:], axis=0)
        print(f"minilm in {module}: first result after {seconds:.2f} s, with {mebibytes:.0f} MiB at most")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(MODELS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--seconds", type=float, default=2, help="of tuning for each problem (default: 2)")
    arguments = parser.parse_args()
    models = arguments.models or MODELS
    if missing := [name for name in models if not Path(path_of(name)).exists()]:
        parser.error(f"there is no model {missing[0]}; `python benchmarks/onnx_files.py` writes them")
    onnxruntime.disable_telemetry_events()
    print(f"{'model':<15} {'run by':<24} {'ms':>8} {'/ tunery':>10} {'quartiles':>12} {'error':>9}")
    with tunery.Client(cold_weights=True) as client:
        for name in models:
            benchmark(name, client, arguments)
        if "minilm" in models:
            compare_starts(client, min(arguments.rounds, 5))


if __name__ == "__main__":
    main()
