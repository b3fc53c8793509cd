"""Writes the files that onnx_models.py times. Unlike that, it needs PyTorch.

    pip install '.[torch,onnx]' transformers onnxscript
    python benchmarks/onnx_files.py

ResNet-50 has trained weights, on which the speed and error of int8 depend. Other image models have random ones.
"""

import shutil
from collections.abc import Callable
from pathlib import Path

import models
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnx import TensorProto
from onnx_models import FOLDER, images
from onnxruntime import quantization
from onnxruntime.transformers.optimizer import optimize_model

CALIBRATION_IMAGES = 8


class Calibration(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self.feeds = iter(images(CALIBRATION_IMAGES, seed=1))

    def get_next(self) -> dict | None:
        return next(self.feeds, None)


def file(name: str) -> Path:
    return FOLDER / f"{name}.onnx"


def downloaded(name: str) -> Callable[[Path], object]:
    return lambda path: shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx"), path)


def exported(build: Callable[[], torch.nn.Module]) -> Callable[[Path], object]:
    return lambda path: torch.onnx.export(build().eval(), (torch.randn(1, 3, 224, 224),), path, input_names=["x"])


def trained_resnet() -> torch.nn.Module:
    return models.FirstOutput(transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50"))


def optimized(name: str, model_type: str, width: int) -> Callable[[Path], object]:
    def write(path: Path) -> None:
        fused = optimize_model(str(file(name)), model_type, num_heads=12, hidden_size=width, opt_level=0)
        fused.save_model_to_file(str(path))

    return write


def dynamic_int8(path: Path) -> None:
    """Fused first and quantized then, as ONNX Runtime's guide has it, with the settings of the published file."""
    settings = {"per_channel": True, "reduce_range": True, "extra_options": {"DefaultTensorType": TensorProto.FLOAT}}
    quantization.quantize_dynamic(file("minilm-optimized"), path, **settings)


def static(seven_bits: bool) -> Callable[[Path], object]:
    """Unsigned activations are ONNX Runtime's fastest on x86."""
    settings = {"per_channel": True, "reduce_range": seven_bits, "activation_type": quantization.QuantType.QUInt8}
    return lambda path: quantization.quantize_static(file("resnet-50"), path, Calibration(), **settings)


WRITERS = {
    "minilm": downloaded("model"),
    "minilm-optimized": optimized("minilm", "bert", 384),
    "minilm-int8": downloaded("model_quantized"),
    "minilm-int8-optimized": dynamic_int8,
    "resnet-50": exported(trained_resnet),
    "resnet-50-int8": static(seven_bits=False),
    "resnet-50-int7": static(seven_bits=True),
    "mobilenet-v2": exported(lambda: models.build("mobilenet-v2")[0]),
    "vit-b-16": exported(lambda: models.build("vit-b-16")[0]),
    "vit-b-16-optimized": optimized("vit-b-16", "vit", 768),
}

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with torch.no_grad():
        for name, write in WRITERS.items():
            if not file(name).exists():
                write(file(name))
