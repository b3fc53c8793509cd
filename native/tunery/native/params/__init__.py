"""What a solver hands to a C++ kernel, one module per family of kernels.

These classes are the only definition: `native/tools/generate_params.py` writes a C++ struct for each, into the header
of the same name in `native/src/params/`. So a misspelt field fails in mypy, or in the compiler.

A field is an int, float, bool or str, an enum or a dataclass of this package, a Sequence of those, or optional.
`Annotated[Sequence[T], n]` has exactly n items. A slot is a tensor's place in `Problem.tensors`.
"""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class KernelParams:
    """Each subclass is a kernel: some C++ file defines `make_kernel` for it."""

    threads: int
