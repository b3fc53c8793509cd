"""Times whole models at batch 1 in f32: eager PyTorch, Inductor with freezing, ONNX Runtime and tunery, in turns.

    pip install '.[torch,onnx]' transformers onnxruntime onnxscript
    python benchmarks/models.py --prepare    # exports and compiles, which needs no idle machine
    python benchmarks/models.py              # tunes what is missing, then times
    python benchmarks/models.py --layers bert-base

The models come from configs, with random weights, so nothing is downloaded.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}

import onnxruntime
import platformdirs
import torch
import torch._inductor.config
import transformers

import tunery
from tunery.integrations.pytorch.report import relative_error

Run = Callable[[], torch.Tensor]

MODELS = {
    "resnet-50": lambda: transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=1000)),
    "mobilenet-v2": lambda: transformers.MobileNetV2ForImageClassification(
        transformers.MobileNetV2Config(num_labels=1000, tf_padding=False)
    ),
    "bert-base": lambda: transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False),
    "vit-b-16": lambda: transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000)),
}
TOKENS = 128
TURN_SECONDS = 0.1
PAUSE_SECONDS = 0.03  # for the threads of the turn before to stop spinning


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x)[0]


def build(name: str) -> tuple[torch.nn.Module, torch.Tensor]:
    """Batch norm has the statistics of a batch of images, as after training, and no bias or scale is trivial."""
    torch.manual_seed(0)
    model = FirstOutput(MODELS[name]())
    norms = [module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d | torch.nn.LayerNorm):
            module.weight.uniform_(0.5, 1)
        if isinstance(getattr(module, "bias", None), torch.Tensor):
            module.bias.normal_(0, 0.2)
    if norms:
        for norm in norms:
            norm.momentum = 1.0
        model.train()(torch.randn(2, 3, 224, 224))
    return model.eval(), torch.randint(30000, (1, TOKENS)) if name == "bert-base" else torch.randn(1, 3, 224, 224)


def onnx_session(path: Path | str) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # it spins within a run, but not after it
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def onnx_runtime(name: str, model: torch.nn.Module, x: torch.Tensor) -> Run:
    path = Path(platformdirs.user_cache_dir("tunery-benchmarks", ensure_exists=True)) / f"{name}.onnx"
    if not path.exists():
        torch.onnx.export(model, (x,), path, input_names=["x"], verbose=False)
    session = onnx_session(path)
    feed = {"x": x.numpy()}
    return lambda: torch.from_numpy(session.run(None, feed)[0])


def compiled(model: torch.nn.Module, x: torch.Tensor, backend: str) -> Run:
    function = torch.compile(model, backend=backend, dynamic=False, isolate_recompiles=True)
    return lambda: function(x)


def time_in_turns(runs: dict[str, Run], rounds: int) -> dict[str, float]:
    """Each one's median in milliseconds. A turn's first call only warms the caches."""
    samples: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            time.sleep(PAUSE_SECONDS)
            run()
            end = time.perf_counter() + TURN_SECONDS
            while (start := time.perf_counter()) < end:
                run()
                samples[name].append((time.perf_counter() - start) * 1e3)
    return {name: statistics.median(times) for name, times in samples.items()}


def benchmark(name: str, arguments: argparse.Namespace) -> None:
    model, x = build(name)
    runs = {"eager": lambda: model(x), "Inductor": compiled(model, x, "inductor")}
    runs["ONNX Runtime"] = onnx_runtime(name, model, x)
    if not arguments.prepare:
        runs["tunery"] = compiled(model, x, "tunery")
    outputs, first_call = {}, {}
    for runner, run in runs.items():
        start = time.perf_counter()
        outputs[runner] = run()
        first_call[runner] = time.perf_counter() - start
    errors = {runner: relative_error(outputs["eager"], output) for runner, output in outputs.items()}
    if not arguments.prepare:
        times = time_in_turns(runs, arguments.rounds)
        for runner, milliseconds in times.items():
            figures = f"{milliseconds:8.2f} {milliseconds / times['tunery']:10.2f} {errors[runner]:9.1e}"
            print(f"{name:<13} {runner:<13} {figures} {first_call[runner]:14.1f}", flush=True)
    if arguments.layers:
        print(f"\n{tunery.report(model, x, runs=10)}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(MODELS)} (default: all)")
    parser.add_argument("--prepare", action="store_true", help="only fill Inductor's cache and export to ONNX")
    parser.add_argument("--layers", action="store_true", help="also print tunery's time per layer")
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - MODELS.keys():
        parser.error(f"there is no model {unknown.pop()}")
    torch._inductor.config.freezing = True
    if not arguments.prepare:
        print(f"{'model':<13} {'run by':<13} {'ms':>8} {'/ tunery':>10} {'error':>9} {'first call, s':>14}")
    with torch.no_grad():
        for name in arguments.models or MODELS:
            benchmark(name, arguments)


if __name__ == "__main__":
    main()
