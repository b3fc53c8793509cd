"""Every syntax that tunery reads."""

from collections.abc import Callable
from typing import IO

from tunery.primitives.workload import Workload
from tunery.readers.benchdnn.reader import BenchdnnReader
from tunery.readers.composable_kernel import ComposableKernelReader
from tunery.readers.gemm.ck_profiler import CkProfilerReader
from tunery.readers.gemm.mkl import MKLReader
from tunery.readers.gemm.rocm import HipBlasLtReader, RocBlasReader
from tunery.readers.gemm.tunable_op import TunableOpReader
from tunery.readers.miopen import MIOpenReader
from tunery.readers.onnx import read_onnx
from tunery.readers.reader import LineReader, Source
from tunery.readers.user_kernels import UserKernelReader
from tunery.readers.verbose.reader import VerboseReader

# Each line is offered in this order. benchdnn is last because its bare shapes have no mark to be known by.
LINE_READERS: tuple[type[LineReader], ...] = (
    UserKernelReader,
    HipBlasLtReader,
    RocBlasReader,
    CkProfilerReader,
    MIOpenReader,
    ComposableKernelReader,
    TunableOpReader,
    MKLReader,
    VerboseReader,
    BenchdnnReader,
)

# Formats that are not text, by the file's suffix in lower case.
FILE_READERS: dict[str, Callable[[IO[bytes], Source], Workload]] = {".onnx": read_onnx}
