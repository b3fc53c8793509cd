"""Finds the fastest correct kernel for each deep-learning primitive on each machine of a fleet.

The names here are the public interface. Each loads on first use, so that a command, a server or a worker pays only
for the libraries that it needs.
"""

import importlib
from typing import TYPE_CHECKING, Any

_EXPORTS = {
    "autotuning.functions": ("tunable",),
    "autotuning.triton_kernels": ("autotune", "patch_triton"),
    "client.bundle": ("read_bundle", "write_bundle"),
    "client.client": ("Client",),
    "client.errors": ("InvalidBundle", "Refused", "ServiceWarning", "Timeout", "TuningFailed", "Unavailable"),
    "client.job": ("Job",),
    "client.status": ("JobStatus", "Task", "WorkerStatus"),
    "integrations.models": ("from_torch", "report", "unpack_quantized"),
    "integrations.onnx.session": ("InferenceSession",),
    "native.kernel": ("Kernel",),
    "native.tensors": ("Blocked",),
    "primitives.attention": ("Attention",),
    "primitives.attributes": ("Activation", "Binary", "Quantization", "Sum"),
    "primitives.binary": ("BinaryOp",),
    "primitives.conv": ("Conv", "Deconv"),
    "primitives.eltwise": ("Eltwise", "Softmax"),
    "primitives.errors": ("Error", "InvalidConfig", "InvalidProblem", "InvalidTensor", "Unsupported"),
    "primitives.group_norm": ("GroupNorm",),
    "primitives.matmul": ("InnerProduct", "Matmul"),
    "primitives.movement": ("Concat", "Reorder", "Split"),
    "primitives.norm": ("LRN", "BatchNorm", "LayerNorm"),
    "primitives.pool": ("Pool",),
    "primitives.problem": ("Problem", "TensorSpec"),
    "primitives.reduction": ("Reduction",),
    "primitives.results": ("Answer", "Trial"),
    "primitives.rotary": ("Rotary",),
    "primitives.target": ("Target",),
    "primitives.workload": ("Workload",),
    "readers": ("parse", "read"),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}

if TYPE_CHECKING:
    from tunery.autotuning.functions import tunable as tunable
    from tunery.autotuning.triton_kernels import autotune as autotune
    from tunery.autotuning.triton_kernels import patch_triton as patch_triton
    from tunery.client.bundle import read_bundle as read_bundle
    from tunery.client.bundle import write_bundle as write_bundle
    from tunery.client.client import Client as Client
    from tunery.client.errors import InvalidBundle as InvalidBundle
    from tunery.client.errors import Refused as Refused
    from tunery.client.errors import ServiceWarning as ServiceWarning
    from tunery.client.errors import Timeout as Timeout
    from tunery.client.errors import TuningFailed as TuningFailed
    from tunery.client.errors import Unavailable as Unavailable
    from tunery.client.job import Job as Job
    from tunery.client.status import JobStatus as JobStatus
    from tunery.client.status import Task as Task
    from tunery.client.status import WorkerStatus as WorkerStatus
    from tunery.integrations.models import from_torch as from_torch
    from tunery.integrations.models import report as report
    from tunery.integrations.models import unpack_quantized as unpack_quantized
    from tunery.integrations.onnx.session import InferenceSession as InferenceSession
    from tunery.native.kernel import Kernel as Kernel
    from tunery.native.tensors import Blocked as Blocked
    from tunery.primitives.attention import Attention as Attention
    from tunery.primitives.attributes import Activation as Activation
    from tunery.primitives.attributes import Binary as Binary
    from tunery.primitives.attributes import Quantization as Quantization
    from tunery.primitives.attributes import Sum as Sum
    from tunery.primitives.binary import BinaryOp as BinaryOp
    from tunery.primitives.conv import Conv as Conv
    from tunery.primitives.conv import Deconv as Deconv
    from tunery.primitives.eltwise import Eltwise as Eltwise
    from tunery.primitives.eltwise import Softmax as Softmax
    from tunery.primitives.errors import Error as Error
    from tunery.primitives.errors import InvalidConfig as InvalidConfig
    from tunery.primitives.errors import InvalidProblem as InvalidProblem
    from tunery.primitives.errors import InvalidTensor as InvalidTensor
    from tunery.primitives.errors import Unsupported as Unsupported
    from tunery.primitives.group_norm import GroupNorm as GroupNorm
    from tunery.primitives.matmul import InnerProduct as InnerProduct
    from tunery.primitives.matmul import Matmul as Matmul
    from tunery.primitives.movement import Concat as Concat
    from tunery.primitives.movement import Reorder as Reorder
    from tunery.primitives.movement import Split as Split
    from tunery.primitives.norm import LRN as LRN
    from tunery.primitives.norm import BatchNorm as BatchNorm
    from tunery.primitives.norm import LayerNorm as LayerNorm
    from tunery.primitives.pool import Pool as Pool
    from tunery.primitives.problem import Problem as Problem
    from tunery.primitives.problem import TensorSpec as TensorSpec
    from tunery.primitives.reduction import Reduction as Reduction
    from tunery.primitives.results import Answer as Answer
    from tunery.primitives.results import Trial as Trial
    from tunery.primitives.rotary import Rotary as Rotary
    from tunery.primitives.target import Target as Target
    from tunery.primitives.workload import Workload as Workload
    from tunery.readers import parse as parse
    from tunery.readers import read as read

    __version__: str
else:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version(__name__)
        if name not in _MODULES:
            raise AttributeError(f"module 'tunery' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"tunery.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
