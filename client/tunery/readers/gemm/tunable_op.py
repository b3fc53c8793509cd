"""The CSV files of PyTorch's TunableOp: the results of tuning, and the calls that it recorded untuned."""

import csv
import re

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.readers import values
from tunery.readers.collector import Collector
from tunery.readers.decodings import MAX_CALL, Decoded, Decodings
from tunery.readers.gemm.call import UNSHOWN_FACTORS, Gemm, Matrix, is_transposed
from tunery.readers.reader import LineReader, Source, has_word

_MARK = "TunableOp_"
_HEAD = 2**10  # a file whose letter case was changed shows it within this many characters
# The verbose log has a bracket after the operator's name, so it is not mistaken for a row.
_ROW = re.compile(r'(?<![\w"])"?\w{1,40}TunableOp_[\w:<>]{0,100}"? *([,;\t]|$)', re.IGNORECASE)
_DAMAGED_ROW = re.compile(r'[^,;\t]{0,200}([,;\t]) *"?[nt]{2}_[0-9]+_[0-9]+_[0-9]', re.IGNORECASE)
_SIZES = re.compile(r"([ntc])([ntc])_(\d+)_(\d+)_(\d+)(?:_b_(\d+))?(?:_ld_(\d+)_(\d+)_(\d+))?", re.IGNORECASE)
_OPERATORS = ("gemmtunableop", "gemmandbiastunableop", "gemmstridedbatchedtunableop")
_TYPES = {"float": "f32", "tf32": "f32", "half": "f16", "bfloat16": "bf16", "double": "f64"}


class TunableOpReader(LineReader):
    log_mark = re.compile(r'TunableOp_[\w:<>]{1,100}"? *[,;\t]|Validator"? *[,;\t] *"?PT_VERSION', re.IGNORECASE)

    def __init__(self, source: Source, collector: Collector, in_log: bool) -> None:
        super().__init__(source, collector, in_log)
        self._decodings = Decodings(source.name, collector, in_log)
        self._has_rows = False

    def concerns(self, block: str) -> bool:
        self._has_rows = self._has_rows or has_word(block, _MARK) or _MARK.lower() in block[:_HEAD].lower()
        return self.in_log and self._has_rows

    def read_line(self, number: int, line: str) -> bool:
        row = (_ROW.search(line) if _MARK.lower() in line.lower() else None) or _DAMAGED_ROW.match(line)
        if row:
            text = line[row.start() :][:MAX_CALL].replace("\0", "")
            cells = next(csv.reader([text], delimiter=row[1] or ",", skipinitialspace=True))
            operator, sizes, _, time = [*map(str.strip, cells), "", "", ""][:4]
            time = time.replace(",", ".")
            milliseconds = float(time) if values.REAL.fullmatch(time) and 0 < float(time) < 1e12 else 0.0
            self._decodings.count(number, f"{operator},{sizes}", _decode, milliseconds=milliseconds)
        return bool(row)

    def finish(self) -> None:
        """Nothing is held back."""


def _decode(row: str) -> list[Decoded]:
    signature, _, text = row.partition(",")
    operator, _, type_name = signature.lower().rpartition("_")[0].partition("_")
    type_name = type_name.removeprefix("c10::")
    if operator not in _OPERATORS or type_name not in _TYPES:
        raise Unsupported(f"the operator {signature!r} is not supported")
    sizes = _SIZES.fullmatch(text)
    if not sizes or bool(sizes[6]) != ("batched" in operator):
        raise InvalidProblem(f"cannot read the sizes {text!r} of {signature}")
    m, n, k, batch = (values.integer("a size", size or "1") for size in sizes.groups()[2:6])
    leading = [values.integer("a leading dimension", size) if size else None for size in sizes.groups()[6:]]
    type_ = _TYPES[type_name]
    a, b, c = (
        Matrix(type_, is_transposed("a transposition", letter), distance)
        for letter, distance in zip((sizes[1], sizes[2], "N"), leading, strict=True)
    )
    bias_type = type_ if "bias" in operator else None
    fpmath = "tf32" if type_name == "tf32" else "strict"
    gemm = Gemm.column_major(m, n, k, a, b, c, batch=batch, bias_type=bias_type, fpmath=fpmath)
    return [gemm.decoded("alpha 1 and no activation, which the line does not show" if bias_type else UNSHOWN_FACTORS)]
