"""Times `tunery.readers.read_stream` on generated logs, and reports its peak memory.

    python benchmarks/read_log.py [--gigabytes 1] [KIND ...]

Each log is read in a process of its own, from a stream that is made as it is read, so nothing touches the disk and the
times include making it.
"""

import argparse
import io
import itertools
import multiprocessing
import resource
import time
from collections.abc import Callable, Iterator
from typing import Any

from tunery.primitives.errors import Error
from tunery.readers import read_stream

_CONVOLUTION = (
    "onednn_verbose,v1,{stamp}primitive,exec,cpu,convolution,jit:avx512_core,forward_training,"
    "src:{type}:a:blocked:aBcd16b::f0 wei:{type}:a:blocked:ABcd16b16a::f0 bia:undef::undef::: "
    "dst:{type}:a:blocked:aBcd16b::f0,attr-scratchpad:user,alg:convolution_direct,"
    "mb{batch}_ic64oc64_ih56oh56kh3sh1dh0ph1_iw56ow56kw3sw1dw0pw1,{time}\n"
)
_MIOPEN = (
    "MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver conv -n {batch} -c 64 -H 56 -W 56 -k 64 -y 3 -x 3 "
    "-p 1 -q 1 -u 1 -v 1 -l 1 -j 1 -m conv -g 1 -F 1 -t 1\n"
)
_MKL = (
    "MKL_VERBOSE SGEMM(T,N,768,{rows},768,0x7ffe845196a0,{address:#x},768,0x556f7c8a1640,768,0x7ffe845196c0,"
    "0x556f81ab4240,768) 31.82us CNR:OFF Dyn:1 FastMM:1 TID:0  NThr:2\n"
)


def _layer(batch: object, dtype: str = "f32", stamp: str = "", time: float = 0.25) -> str:
    return _CONVOLUTION.format(batch=batch, type=dtype, stamp=stamp, time=time)


def _model() -> Iterator[str]:
    """200 layers with timestamps and changing times, and a line of other output for every ten."""
    lines = [_layer(step % 200 + 1, stamp=f"{1.7e12 + step:.6f},", time=step / 7919) for step in range(4000)]
    return itertools.repeat(
        "".join(line + "step 7: loss 0.693\n" * (index % 10 == 0) for index, line in enumerate(lines))
    )


def _distinct(dtype: str) -> Iterator[str]:
    block = "".join(_layer(f"@{index:03}", dtype) for index in range(1000))
    return (block.replace("@", str(thousands)) for thousands in itertools.count(1))


KINDS: dict[str, Callable[[], Iterator[str]]] = {
    "model": _model,
    "miopen": lambda: itertools.repeat("".join(_MIOPEN.format(batch=index % 200 + 1) for index in range(4000))),
    "mkl": lambda: itertools.repeat("".join(_MKL.format(rows=i % 200 + 1, address=2**46 + i) for i in range(4000))),
    "other-output": lambda: itertools.repeat("step 7: loss 0.693\n" * 1000 + _layer(1)),
    "huge-line": lambda: itertools.repeat("=" * 2**20),
    "distinct-skipped": lambda: _distinct("f64"),
    "distinct-problems": lambda: _distinct("f32"),
}


class _Log(io.RawIOBase):
    """The pieces up to a size, then one more line that must not be missed."""

    def __init__(self, pieces: Iterator[str], size: int) -> None:
        self._pieces = itertools.chain(itertools.takewhile(lambda _: self._size > 0, pieces), ["\n" + _layer(1)])
        self._size, self._left = size, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._pieces, "").encode())
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        self._size -= size
        return size


def _measure(kind: str, gigabytes: float) -> None:
    start, cpu_start = time.perf_counter(), time.process_time()
    try:
        workload = read_stream(io.BufferedReader(_Log(KINDS[kind](), int(gigabytes * 2**30))), kind)
        skipped = sum(entry.count for entry in workload.skipped)
        outcome = f"{len(workload):,} problems, {sum(workload.counts.values()):,} calls, {skipped:,} lines skipped"
    except Error as error:
        outcome = f"refused: {error}"
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{kind:18} {seconds:5.1f} s ({cpu_seconds:4.1f} s of CPU) {megabytes:4.0f} MiB  {outcome}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gigabytes", type=float, default=1.0)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"any of {', '.join(KINDS)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.kinds) - set(KINDS):
        parser.error(f"unknown kind {min(unknown)}")
    for kind in arguments.kinds or KINDS:
        process = multiprocessing.get_context("spawn").Process(target=_measure, args=(kind, arguments.gigabytes))
        process.start()
        process.join()


if __name__ == "__main__":
    main()
