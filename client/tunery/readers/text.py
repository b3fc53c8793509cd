"""Streams a text past the line readers, in one pass and bounded memory."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import IO

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.workload import Workload
from tunery.readers.collector import Collector, Place, one_line
from tunery.readers.reader import Source
from tunery.readers.registry import LINE_READERS

MAX_TYPED_CHARACTERS = 2**24
MAX_LINE = 2**20
_CHUNK = 2**16
_KEPT_OF_A_LONG_LINE = 2**12
# `#` before a digit is the step number of a build log.
_COMMENT = re.compile(r"^[ \t\ufeff]*#(?!\d).*", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[mK]")
_SYNTAXES = "benchdnn, oneDNN or MKL verbose, MIOpenDriver, hipBLASLt, rocBLAS, Composable Kernel or TunableOp"
_SWITCHES = "ONEDNN_VERBOSE=1, MKL_VERBOSE=1, MIOPEN_ENABLE_LOGGING_CMD=1, HIPBLASLT_LOG_MASK=32 or ROCBLAS_LAYER=2"


def read_text(stream: IO[str], source: Source) -> Workload:
    chunks = iter(functools.partial(stream.read, _CHUNK), "")
    head = list(itertools.islice(chunks, MAX_TYPED_CHARACTERS // _CHUNK + 1))
    logged = any(map(_is_logged, head))
    in_log = logged or sum(map(len, head)) > MAX_TYPED_CHARACTERS
    collector = Collector()
    readers = [kind(source, collector, in_log) for kind in LINE_READERS]
    for first, block in _blocks(itertools.chain(head, chunks), source, collector, in_log):
        if concerned := [reader.read_line for reader in readers if reader.concerns(block)]:
            for number, line in enumerate(block.split("\n"), first):
                for read_line in concerned:
                    if read_line(number, line):
                        break
    for reader in readers:
        reader.finish()
    workload = collector.workload()
    if not workload and not workload.skipped:
        raise InvalidProblem(one_line(f"{source.name or 'the text'} {_why_empty(head, logged)}"))
    if not workload and not in_log:
        first_skip, *others = workload.skipped
        more = f" (nor can the other {len(others)} run)" if others else ""
        raise Place(first_skip.source, first_skip.line).error(first_skip.reason + more, Unsupported)
    return workload


def _is_logged(chunk: str) -> bool:
    text = _without_comments(chunk)
    return any(kind.log_mark and kind.log_mark.search(text) for kind in LINE_READERS)


def _without_comments(text: str) -> str:
    return _COMMENT.sub("", text) if "#" in text else text


def _blocks(chunks: Iterable[str], source: Source, collector: Collector, in_log: bool) -> Iterator[tuple[int, str]]:
    """Runs of whole lines less comments and colours, each with the number of its first line."""
    number, unfinished = 1, ""
    for chunk in itertools.chain(chunks, ["\n"]):
        block, newline, unfinished = (unfinished + chunk).rpartition("\n")
        if newline:
            block = _without_comments(block).replace("\ufeff", "")
            yield number, _COLOUR.sub("", block) if "\x1b" in block else block
            number += block.count("\n") + 1
        if len(unfinished) > MAX_LINE:
            cause = InvalidProblem(f"the line is longer than the limit of {MAX_LINE:,} characters")
            collector.reject(Place(source.name, number), f"(all but the end of line {number})", cause, in_log)
            # A record may follow a progress bar that never ended its line.
            unfinished = unfinished[-_KEPT_OF_A_LONG_LINE:]


def _why_empty(head: list[str], logged: bool) -> str:
    start = head[0] if head else ""
    if "\0" in start:
        return "is not UTF-8 text"
    if logged:
        return f"logs no primitive that ran; capture it with {_SWITCHES}"
    if sum(map(len, head)) > MAX_TYPED_CHARACTERS:
        return f"is no log that tunery reads, and longer than a batch file's {MAX_TYPED_CHARACTERS:,} characters"
    first_line = _without_comments(start).strip().partition("\n")[0][:60]
    if not first_line:
        return "holds no problem: it is empty"
    return f"holds no problem in {_SYNTAXES} syntax: {first_line!r}"
