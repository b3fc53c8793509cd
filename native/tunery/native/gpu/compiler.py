"""Compiles launches ahead of time. A GPU runs exactly what `tunery compile` prints, and compiling needs none."""

from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from tunery.native.gpu import programs
from tunery.native.gpu.hardware import units, warp_size
from tunery.native.gpu.kernels import norm, parts, pieces, softmax, tiles, windows
from tunery.native.gpu.programs import Descriptor, Launch
from tunery.primitives.errors import Error, InvalidConfig
from tunery.primitives.target import Hardware

ALIGNMENT = 16  # bytes; every kernel is compiled for pointers that have it
_THREAD_REGISTERS, _UNIT_REGISTERS = 255, 65536  # NVIDIA's
_TYPES = {"f32": "fp32", "f16": "fp16", "bf16": "bf16", "s32": "i32", "s8": "i8", "u8": "u8"}

KERNELS = {
    programs.Multiply: tiles.multiply,
    programs.Finish: tiles.finish,
    programs.MultiplyPieces: pieces.multiply,
    programs.Cut: pieces.cut,
    programs.Slide: windows.slide,
    programs.Correlate: windows.correlate,
    programs.Pool: windows.pool,
    programs.Unpool: windows.unpool,
    programs.Softmax: softmax.softmax,
    programs.SoftmaxGradient: softmax.softmax_gradient,
    programs.Normalize: norm.normalize,
    programs.NormalizeGradient: norm.normalize_gradient,
    programs.Moments: parts.moments,
    programs.MergeMoments: parts.merge_moments,
    programs.GradientSums: parts.gradient_sums,
    programs.AddParts: parts.add_parts,
}
_KERNELS_WITH_DESCRIPTORS = {programs.Multiply: tiles.multiply_boxes, programs.MultiplyPieces: pieces.multiply_boxes}


class CompileFailed(Error):
    trial_status = "failed_to_compile"


def function_of(launch: Launch) -> Any:
    return (_KERNELS_WITH_DESCRIPTORS if launch.descriptors else KERNELS)[type(launch.program)]


def descriptor_arguments(launch: Launch) -> dict[str, Descriptor]:
    """By the kernel's names for them. A tile of one panel passes the right factor's again, unused."""
    names = function_of(launch).arg_names[1:-1]
    return dict(zip(names, launch.descriptors + launch.descriptors[-1:], strict=False))


def is_interpreted() -> bool:
    """Triton reads `$TRITON_INTERPRET` when a kernel is defined."""
    return not isinstance(tiles.multiply, triton.JITFunction)


def compile_launch(launch: Launch, hardware: Hardware) -> Any:
    """Triton's `CompiledKernel`. Raises InvalidConfig if it cannot fit the hardware."""
    if is_interpreted():
        raise Error(f"cannot compile for {hardware.name} while TRITON_INTERPRET is set")
    amd = hardware.device == "hip"
    attributes = {}
    for slot, (_, _, size) in enumerate(launch.tensors):
        # AMD's buffer instructions take 32-bit offsets.
        attributes[0, slot] = [["tt.divisibility", ALIGNMENT], *[["tt.pointer_range", 32]] * (amd and size < 2**31)]
    signature = {
        "tensors": tuple(f"*{_TYPES[type_name]}" for _, type_name, _ in launch.tensors),
        **{name: f"tensordesc<{_TYPES[d.type]}{list(d.block)}>" for name, d in descriptor_arguments(launch).items()},
        "PROGRAM": "constexpr",
    }
    source = ASTSource(function_of(launch), signature, {"PROGRAM": launch.program}, attributes)
    target = GPUTarget(hardware.device, hardware.isa if amd else int(hardware.isa[2:]), warp_size(hardware))
    options = {"num_warps": launch.warps, "num_stages": launch.stages, "enable_fp_fusion": True}
    options["sanitize_overflow"] = False  # its checks would be generated, and then removed unless Triton debugs
    if amd:
        options["matrix_instr_nonkdim"] = launch.mfma
    elif launch.count * launch.warps <= units(hardware):  # or ptxas may spill, to fit programs that do not exist
        options["maxnreg"] = min(_THREAD_REGISTERS, _UNIT_REGISTERS // (launch.warps * target.warp_size))
    try:
        kernel = triton.compile(source, target, options)
    except (triton.TritonError, RuntimeError) as error:
        first: BaseException = error
        while first.__cause__:  # each calling function adds an error that only points at the call
            first = first.__cause__
        cause = next(reversed(str(first).strip().splitlines()), type(first).__name__)
        raise CompileFailed(f"Triton {triton.__version__} cannot compile this for {hardware.isa}: {cause}") from error
    if kernel.metadata.shared > hardware.l1_bytes:
        raise InvalidConfig(f"it needs {kernel.metadata.shared} bytes of shared memory, of {hardware.l1_bytes}")
    return kernel


def assembly(launch: Launch, hardware: Hardware) -> str:
    return str(compile_launch(launch, hardware).asm["amdgcn" if hardware.device == "hip" else "ptx"])
