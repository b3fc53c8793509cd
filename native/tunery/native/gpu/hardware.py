"""Describes a GPU as a target.

`l1_bytes` is the shared memory that one program may use. The model ends with the number of multiprocessors, which tells
a slice of a card from the whole. Triton's interpreter is a class of its own, whatever card the machine has.
"""

import importlib
import re
from dataclasses import dataclass
from typing import Any

from tunery.primitives.errors import Error
from tunery.primitives.target import Hardware, Target

INTERPRETER = "interpreter"
GPU_DEVICES = ("cuda", "hip", INTERPRETER)
_LEAST_CAPABILITY = 80


def _hardware(device: str, name: str, units: int, isa: str, shared_bytes: int, l2_bytes: int) -> Hardware:
    return Hardware(device, f"{name} {units} units", isa, shared_bytes, l2_bytes, 0)


INTERPRETER_HARDWARE = _hardware(INTERPRETER, "Triton interpreter", 2, "numpy", 64 << 10, 0)

# A typical card of each architecture, for choosing a config where there is none to ask.
NOMINAL_HARDWARE = {
    "cuda:80": _hardware("cuda", "A100", 108, "sm80", 163 << 10, 40 << 20),
    "cuda:90": _hardware("cuda", "H100", 132, "sm90", 227 << 10, 50 << 20),
    "hip:gfx90a": _hardware("hip", "MI250X", 110, "gfx90a", 64 << 10, 8 << 20),
    "hip:gfx942": _hardware("hip", "MI300X", 304, "gfx942", 64 << 10, 4 << 20),
}


@dataclass(frozen=True)
class LocalGpu:
    hardware: Hardware
    torch_device: str
    identity: str  # the same in every process, however it numbers its devices

    def target(self, threads: int | None = None, cold_weights: bool = False) -> Target:
        if threads not in (None, 1):
            raise Error(f"a GPU has no thread count, so threads cannot be {threads}")
        return Target(self.hardware, 1, cold_weights)


def units(hardware: Hardware) -> int:
    """NVIDIA's streaming multiprocessors or AMD's compute units."""
    return int(hardware.model.split()[-2])


def warp_size(hardware: Hardware) -> int:
    return 64 if hardware.isa.startswith("gfx9") else 32


def has_descriptors(hardware: Hardware) -> bool:
    """Whether it has an engine that copies boxes of tensors (TMA), or can stand in for one."""
    return hardware.device == INTERPRETER or (hardware.device == "cuda" and int(hardware.isa[2:]) >= 90)


def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise Error(f"GPU kernels need {module} ({error}); install tunery[gpu]") from None


def triton_version() -> tuple[str, str]:
    """A compiler's family and version. Each minor release generates other code, so each is a family."""
    version = str(require("triton").__version__)
    return f"triton-{'.'.join(version.split('.')[:2])}", version


def local_gpu(name: str) -> LocalGpu:
    """`name` is as PyTorch spells it, also on ROCm: "cuda" or "cuda:1". "hip" may stand for "cuda"."""
    match = re.fullmatch(r"(?:cuda|hip)(?::([0-9]{1,4}))?", str(name).strip().lower())
    if not match:
        raise Error(f"there is no device {name!r}; use cpu, or cuda:N for a GPU of NVIDIA or AMD")
    if require("triton").knobs.runtime.interpret:
        return LocalGpu(INTERPRETER_HARDWARE, "cpu", INTERPRETER)
    torch, index = require("torch"), int(match[1] or 0)
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if index >= count:
        raise Error(f"there is no device {name!r}: PyTorch {torch.__version__} sees {count} GPU{'s' * (count != 1)}")
    card = torch.cuda.get_device_properties(index)
    if torch.version.hip:
        device, isa = "hip", card.gcnArchName.partition(":")[0]
        shared_bytes = (160 if isa == "gfx950" else 64) << 10  # not every ROCm build of PyTorch reports it
    else:
        device, isa, shared_bytes = "cuda", f"sm{card.major}{card.minor}", card.shared_memory_per_block_optin
        if int(isa[2:]) < _LEAST_CAPABILITY:
            raise Error(f"{card.name} has compute capability {card.major}.{card.minor}; Triton needs 8.0 or later")
    hardware = _hardware(device, card.name, card.multi_processor_count, isa, shared_bytes, card.L2_cache_size)
    return LocalGpu(hardware, f"cuda:{index}", str(card.uuid))
