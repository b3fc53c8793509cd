"""Compiles launches ahead of time. A GPU runs exactly what `tunery compile` prints, and compiling needs none."""

from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from tunery.native.gpu.hardware import warp_size
from tunery.native.gpu.kernels import tiles
from tunery.native.gpu.programs import Launch, Multiply
from tunery.primitives.errors import Error, InvalidConfig
from tunery.primitives.target import Hardware

ALIGNMENT = 16  # bytes; every kernel is compiled for pointers that have it
_POINTERS = {"f32": "*fp32", "f16": "*fp16", "bf16": "*bf16", "s32": "*i32", "s8": "*i8", "u8": "*u8"}


class CompileFailed(Error):
    trial_status = "failed_to_compile"


def function_of(launch: Launch) -> Any:
    return tiles.multiply if isinstance(launch.program, Multiply) else tiles.finish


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
    signature = {"tensors": tuple(_POINTERS[type_name] for _, type_name, _ in launch.tensors), "PROGRAM": "constexpr"}
    source = ASTSource(function_of(launch), signature, {"PROGRAM": launch.program}, attributes)
    target = GPUTarget(hardware.device, hardware.isa if amd else int(hardware.isa[2:]), warp_size(hardware))
    options = {"num_warps": launch.warps, "num_stages": launch.stages, "enable_fp_fusion": True}
    try:
        kernel = triton.compile(source, target, options | ({"matrix_instr_nonkdim": launch.mfma} if amd else {}))
    except (triton.TritonError, RuntimeError) as error:
        cause = next(reversed(str(error).strip().splitlines()), type(error).__name__)
        raise CompileFailed(f"Triton {triton.__version__} cannot compile this for {hardware.isa}: {cause}") from error
    if kernel.metadata.shared > hardware.l1_bytes:
        raise InvalidConfig(f"it needs {kernel.metadata.shared} bytes of shared memory, of {hardware.l1_bytes}")
    return kernel


def assembly(launch: Launch, hardware: Hardware) -> str:
    return str(compile_launch(launch, hardware).asm["amdgcn" if hardware.device == "hip" else "ptx"])
