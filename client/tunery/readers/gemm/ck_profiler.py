"""The plain and batched GEMMs of Composable Kernel's ckProfiler, which are row-major."""

import itertools
import re

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.readers import values
from tunery.readers.commands import CommandReader
from tunery.readers.decodings import Decoded
from tunery.readers.gemm.call import Gemm, Matrix

_SINGLE = "datatype layout verify init log time M N K StrideA StrideB StrideC"
_BATCHED = f"{_SINGLE} BatchStrideA BatchStrideB BatchStrideC BatchCount"
_OLD_BATCHED = f"{_SINGLE} BatchCount"
_USUAL_TYPES = ("f32", "f16", "bf16", "s8")  # higher numbers have f8 or 4-bit operands
# The arguments that describe the problem, and the types by their number. Further arguments steer the run.
_OPERATIONS = {
    **dict.fromkeys(
        ("gemm", "gemm_splitk", "gemm_streamk", "gemm_universal", "gemm_universal_streamk"), (_SINGLE, _USUAL_TYPES)
    ),
    "batched_gemm": (_BATCHED, _USUAL_TYPES),
    "batched_gemm_multi_d": (_BATCHED, ("f16", "s8")),
    "gemm_universal_batched": (_BATCHED, ("bf16",)),
}
# Whether A and B are transposed.
_LAYOUTS = {0: (False, False), 1: (False, True), 2: (True, False), 3: (True, True)}


class CkProfilerReader(CommandReader):
    program = "ckProfiler"
    start = re.compile(r"ckProfiler(?:\.exe)?[\"']?\s+(?:\w+\s+[-\d\\]|\\|\w*gemm\w*\s*$)")

    def joined(self, command: str, line: str) -> str | None:
        _, operation, *arguments = [*command.split(), ""]
        unfinished = operation in _OPERATIONS and len(arguments) <= len(_usage(operation, len(arguments) - 1))
        return f"{command} {line}" if unfinished and re.fullmatch(r"[-\d\s]+", line) else None

    def decode(self, words: list[str], logged: bool) -> list[Decoded]:
        operation = words[1] if len(words) > 1 else ""
        if operation not in _OPERATIONS:
            raise Unsupported(f"ckProfiler {operation} is not supported; use one of {', '.join(_OPERATIONS)}")
        arguments = list(itertools.takewhile(lambda word: not word.startswith("--"), words[2:]))
        names, types = _usage(operation, len(arguments)), _OPERATIONS[operation][1]
        if len(arguments) < len(names):
            usage = " ".join(names)
            raise InvalidProblem(f"ckProfiler {operation} needs {len(names)} integers, not {len(arguments)}: {usage}")
        given = {name: values.integer(name, text) for name, text in zip(names, arguments, strict=False)}
        if not 0 <= given["datatype"] < len(types):
            known = ", ".join(f"{number} ({name})" for number, name in enumerate(types))
            raise Unsupported(f"data type {given['datatype']} of {operation} is not supported; use {known}")
        if given["layout"] not in _LAYOUTS:
            raise Unsupported(f"layout {given['layout']} is not supported; use 0 to 3")
        a, b, c = (
            _matrix(types[given["datatype"]], transposed, given[f"Stride{name}"], given.get(f"BatchStride{name}", -1))
            for name, transposed in zip("ABC", (*_LAYOUTS[given["layout"]], False), strict=True)
        )
        gemm = Gemm(m=given["M"], n=given["N"], k=given["K"], a=a, b=b, c=c, batch=given.get("BatchCount", 1))
        return [gemm.decoded()]


def _usage(operation: str, count: int) -> list[str]:
    """batched_gemm had no batch strides at first."""
    is_old = operation == "batched_gemm" and count == len(_OLD_BATCHED.split())
    return (_OLD_BATCHED if is_old else _OPERATIONS[operation][0]).split()


def _matrix(type_: str, transposed: bool, leading: int, stride: int) -> Matrix:
    """A negative distance asks for the dense one."""
    return Matrix(type_, transposed, leading if leading > 0 else None, stride if stride >= 0 else None)
