"""The calls that oneMKL prints under MKL_VERBOSE=1, always in their column-major Fortran form."""

import re
from collections.abc import Iterator, Mapping

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.readers import values
from tunery.readers.collector import Collector
from tunery.readers.decodings import MAX_CALL, Decoded, Decodings
from tunery.readers.gemm.call import UNSHOWN_FACTORS, Gemm, Matrix, is_transposed
from tunery.readers.reader import LineReader, Source, has_word

_MARK = "MKL_VERBOSE"
_START = re.compile(r"\s+\w+(?:\(|\s*$)")
_CALL = re.compile(r"\s+(\w+\([^()]*\))\s*([0-9]{1,12}(?:[.,][0-9]{1,9})?) ?([num]?s)\b")
_WRAPPED_REST = re.compile(r"[\w,{}()]+(?: [0-9.,]*[num]?)?")
_ADDRESS = re.compile(r"0x[0-9a-fA-F]+")
_WINDOWS_ADDRESS = re.compile(r"\b[0-9A-F]{16}\b")
_HIDDEN = "0x..."
_MILLISECONDS = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3}

# Of BLAS's A, B and C.
_TYPES = {
    "S": ("f32", "f32", "f32"),
    "D": ("f64", "f64", "f64"),
    "H": ("f16", "f16", "f16"),
    "_BF16BF16F32": ("bf16", "bf16", "f32"),
    "_F16F16F32": ("f16", "f16", "f32"),
    "_S8U8S32": ("s8", "u8", "s32"),
}
_ROUTINE = re.compile(r"([SDH]?)(GEMM|GEMV|SYRK)(_[BFS][0-9A-Z]+32)?(_COMPUTE|_BATCH|_BATCH_STRIDED)?(?:_64)?")
_GEMM = "transa transb m n k alpha a lda b ldb beta c ldc"
_INTEGER_GEMM = "transa transb offsetc m n k alpha a lda oa b ldb ob beta c ldc oc"
_ARGUMENTS = {
    "GEMM": _GEMM,
    "GEMM_COMPUTE": _GEMM.replace(" alpha", ""),  # alpha went into the packed matrix
    "GEMM_BATCH": f"{_GEMM} groups batch",
    "GEMM_BATCH_STRIDED": "transa transb m n k alpha a lda stridea b ldb strideb beta c ldc stridec batch",
    "GEMV": "transa m n alpha a lda b ldb beta c ldc",
    "GEMV_BATCH_STRIDED": "transa m n alpha a lda stridea b ldb strideb beta c ldc stridec batch",
    "SYRK": "uplo transa n k alpha a lda beta c ldc",
}
_ARGUMENTS_BY_TYPE = {
    **{("GEMM_COMPUTE", types): _GEMM for types in ("_BF16BF16F32", "_F16F16F32")},
    **{(routine, "_S8U8S32"): _INTEGER_GEMM for routine in ("GEMM", "GEMM_COMPUTE")},
}


class MKLReader(LineReader):
    log_mark = re.compile(r"MKL_VERBOSE\s+(?:\w+\(|oneMKL)")

    def __init__(self, source: Source, collector: Collector, in_log: bool) -> None:
        super().__init__(source, collector, in_log)
        self._decodings = Decodings(source.name, collector, in_log)
        self._held, self._first_line, self._last_line = "", 0, 0  # a call that ended too soon

    def concerns(self, block: str) -> bool:
        return bool(self._held) or has_word(block, _MARK)

    def read_line(self, number: int, line: str) -> bool:
        if self._held and self._continues(number, line):
            return True
        if _MARK not in line:
            return False
        # Threads that print at once can put several calls on a line, and one of oneDNN's too.
        for text in line.split(_MARK)[1:]:
            self.finish()
            if not self._count(number, text) and _START.match(text) and not text.lstrip().startswith("Intel("):
                self._held, self._first_line, self._last_line = text.rstrip(), number, number
        return self.in_log and "_verbose" not in line

    def finish(self) -> None:
        held, self._held = self._held, ""
        if held and self.in_log:
            self._decodings.count(self._first_line, _without_addresses(held.strip()), _cut_short, context="cut")

    def _continues(self, number: int, line: str) -> bool:
        if number == self._last_line + 1 and _MARK not in line and len(self._held) <= MAX_CALL:
            longer = self._held + line.strip()
            if self._count(self._first_line, longer):
                self._held = ""
                return True
            if _WRAPPED_REST.fullmatch(line.strip().removesuffix(".")):
                self._held, self._last_line = longer, number
                return True
        self.finish()
        return False

    def _count(self, number: int, text: str) -> bool:
        if call := _CALL.match(text.replace("(nil)", "0")):
            milliseconds = float(call[2].replace(",", ".")) * _MILLISECONDS[call[3]]
            self._decodings.count(number, _without_addresses(call[1]), _decode, milliseconds=milliseconds)
        return bool(call)


def _without_addresses(call: str) -> str:
    """They are all that differs between the repeats of a call."""
    return (_ADDRESS if "0x" in call else _WINDOWS_ADDRESS).sub(_HIDDEN, call)


def _cut_short(call: str) -> list[Decoded]:
    raise InvalidProblem("the line is cut short")


def _decode(call: str) -> list[Decoded]:
    name, _, listed = call[:-1].upper().replace(" ", "").partition("(")
    parts = _ROUTINE.fullmatch(name)
    types, routine = (parts[1] + (parts[3] or ""), parts[2] + (parts[4] or "")) if parts else ("", "")
    if types not in _TYPES or routine not in _ARGUMENTS:
        raise Unsupported(f"MKL's {name} is not supported")
    names = _ARGUMENTS_BY_TYPE.get((routine, types), _ARGUMENTS[routine]).split()
    arguments = re.findall(r"\{[^{}]*\}|[^,]+", listed)
    if len(arguments) != len(names):
        raise InvalidProblem(f"{name} has {len(arguments)} arguments, not the {len(names)} of: {' '.join(names)}")
    given = dict(zip(names, arguments, strict=True))
    if given["n"] == _HIDDEN.upper():
        raise Unsupported(f"this version of MKL logs the addresses of {name}'s sizes, not the sizes")
    assumed = [UNSHOWN_FACTORS]
    assumed += ["no zero points, which the line does not show"] if "oa" in given else []
    assumed += ["the whole product, of which SYRK computes half"] if routine == "SYRK" else []
    return [_gemm(routine, _TYPES[types], group).decoded(*assumed) for group in _groups(given)]


def _groups(given: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """A batch with several sizes lists each argument's values in braces."""
    lists = {name: text[1:-1].split(",") for name, text in given.items() if text.startswith("{")}
    count = values.integer("the number of groups", given.get("groups", "1"))
    if count < 1 or (count > 1 and not lists) or any(len(texts) != count for texts in lists.values()):
        raise InvalidProblem(f"the line does not list the sizes of {count} groups")
    for index in range(count):
        yield {**given, **{name: texts[index] for name, texts in lists.items()}}


def _gemm(routine: str, types: tuple[str, str, str], given: Mapping[str, str]) -> Gemm:
    if routine == "SYRK":
        other = "N" if is_transposed("trans", given["transa"]) else "T"
        given = {**given, "m": given["n"], "transb": other, "ldb": given["lda"]}
    a, b, c = (_matrix(letter, type_, given) for letter, type_ in zip("abc", types, strict=True))
    m, n, k, batch = (values.integer(name, given.get(name, "1")) for name in ("m", "n", "k", "batch"))
    if routine.startswith("GEMV"):
        return Gemm.gemv(m, n, a, b, c, batch=batch)
    return Gemm.column_major(m, n, k, a, b, c, batch=batch)


def _matrix(letter: str, type_: str, given: Mapping[str, str]) -> Matrix:
    form, stride = given.get(f"trans{letter}", "N"), given.get(f"stride{letter}")
    if form == "P":
        return Matrix(type_, packed=True)
    return Matrix(
        type_,
        is_transposed(f"trans{letter}", form),
        values.integer(f"ld{letter}", given[f"ld{letter}"]),
        values.integer(f"stride{letter}", stride) if stride else None,
    )
