"""Counts and times the `exec` lines of a log. A line is decoded once; its repeats cost a dictionary lookup."""

import csv
import re
from collections import Counter

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.readers.collector import Collector, Place, Tally
from tunery.readers.reader import LineReader, Source
from tunery.readers.verbose.problems import KINDS, decode, translate
from tunery.readers.verbose.record import Head, Record, kind_of, split_record
from tunery.readers.verbose.template import Template

MAX_DISTINCT_LINES = 40_000
MAX_RECORD = 2**16
_CHARACTERS_PER_LINE = 512  # a longer line counts as several toward the limit
_MAX_WRAPS = 32
_MAX_CACHED_CHARACTERS = 2**24
_FAILURES_TO_GIVE_UP = 100

_MARK = "_verbose"
_EXEC = re.compile(r"_verbose,(?:v[0-9]+,)?(?:[0-9][0-9.,Ee+]{0,30},)?(?:primitive,)?exec,")
# The same after a spreadsheet, which may quote the fields and part them otherwise, or with a damaged timestamp.
_RESAVED_EXEC = re.compile(r'_verbose"?([,;\t])(?!.{0,50}graph).{0,60}?\b(?i:exec)[ .]?"?\1')
_CUT_BEFORE_EXEC = re.compile(r"_verbose,[v0-9.,]*(?:p[a-z]*,?)?(?:e[a-z]*)?\s*$")
_WRAPPED_REST = re.compile(r"(?!.*--)[\w:,.+*;' -]+")
# Where a wrap took the place of a blank.
_WORD_START = re.compile(r"(?:f?(?:src|wei|bia|dst|diff|data|ws|stats|scale|shift)|out)[_:]|attr-|(?:alpha|beta|axis):")
_WORD_END = re.compile(r"(?:[a-z0-9]{2}|:[a-z0-9]|[-.][0-9]|f0:*|:::)$")


class VerboseReader(LineReader):
    log_mark = re.compile(r'_verbose"?[,;\t] ?"?(?:v?[0-9]|primitive|graph|exec|create|info)')

    def __init__(self, source: Source, collector: Collector, in_log: bool) -> None:
        super().__init__(source, collector, in_log)
        # By a line's text between `exec,` and its last comma, with the digits of its time before that comma.
        self._repeats: dict[str, tuple[Tally, str]] = {}
        self._cached_characters = 0
        self._tallies: dict[tuple[Head, str], Tally] = {}
        self._templates: dict[Head, Template] = {}
        self._decoded = 0
        self._failures: Counter[str] = Counter()  # by a line's text before its sizes; negative once one was read
        self._held, self._held_number, self._wraps = "", 0, 0  # a line that ended too soon

    def concerns(self, block: str) -> bool:
        return bool(self._held) or _MARK in block

    def read_line(self, number: int, line: str) -> bool:
        if self._held and self._continues(line):
            return True
        if start := _EXEC.search(line):
            text, _, time = line[start.end() :].rpartition(",")
            if known := self._repeats.get(text):
                tally, whole = known
                try:
                    milliseconds = float(whole + time)
                except ValueError:
                    milliseconds = -1.0
                if 0 <= milliseconds < 1e12:
                    tally.count += 1
                    tally.milliseconds += milliseconds
                    return True
            if not self._is_hopeless(number, text):
                self._read_records(number, line)
            return True
        if _MARK not in line:
            return False
        if resaved := _RESAVED_EXEC.search(line):
            self._read_records(number, _restored(line[resaved.end() :][:MAX_RECORD], resaved[1]))
        elif _CUT_BEFORE_EXEC.search(line[-100:]):
            self._held, self._held_number, self._wraps = line[-100:], number, 0
        return True

    def finish(self) -> None:
        held, self._held = self._held, ""
        if _EXEC.search(held):
            self._skip(self._held_number, held, InvalidProblem("the line is cut short")).count += 1

    def _continues(self, line: str) -> bool:
        rest = line.strip()
        wraps = self._wraps + 1
        if _MARK in line or wraps > _MAX_WRAPS or len(rest) > MAX_RECORD or not _WRAPPED_REST.fullmatch(rest):
            self.finish()
            return False
        held, self._held = self._held.rstrip(), ""
        lost_blank = _WORD_START.match(rest) and _WORD_END.search(held[-3:])
        self.read_line(self._held_number, f"{held}{' ' if lost_blank else ''}{rest}")
        self._wraps = wraps
        return True

    def _is_hopeless(self, number: int, text: str) -> bool:
        """Once no more skipped lines are listed, those like many that failed are counted without being decoded."""
        if self.collector.lists_skips or _MARK in text:
            return False
        hopeless = self._failures.get(_before_sizes(text), 0) >= _FAILURES_TO_GIVE_UP or kind_of(text) not in KINDS
        if hopeless:
            self.collector.skip_unlisted(self.source.name, number).count += 1
        return hopeless

    def _read_records(self, number: int, line: str) -> None:
        """Threads that print at once can put several records on a line."""
        starts = [max(start.start() - len("onednn"), 0) for start in _EXEC.finditer(line)]
        for begin, end in zip(starts, [*starts[1:], len(line)], strict=True):
            self.finish()
            self._read_record(number, line[begin : min(end, begin + MAX_RECORD)].lstrip(" ,"))

    def _read_record(self, number: int, line: str) -> None:
        text = _EXEC.split(line, maxsplit=1)[-1]
        record = split_record(text)
        if record is None:
            if kind_of(text) in KINDS or text.count(",") < 2:
                self._held, self._held_number, self._wraps = line, number, 0
                return
            record = Record(Head(kind_of(text), "", "", "", "", ""), text, "0")
        tally = self._tallies.get((record.head, record.sizes)) or self._decode(number, line, text, record)
        tally.count += 1
        tally.milliseconds += float(record.time.replace(",", "."))
        if text.rstrip().endswith(f",{record.time}") and self._cached_characters < _MAX_CACHED_CHARACTERS:
            whole, comma, _ = record.time.rpartition(",")
            self._repeats[text.rpartition(",")[0]] = tally, f"{whole}." if comma else ""
            self._cached_characters += len(text)

    def _decode(self, number: int, line: str, text: str, record: Record) -> Tally:
        self._decoded += 1 + len(text) // _CHARACTERS_PER_LINE
        if self._decoded > MAX_DISTINCT_LINES:
            cause = f"the log has more than the limit of {MAX_DISTINCT_LINES:,} distinct lines; cut it into parts"
            raise Place(self.source.name, number).error(cause)
        before_sizes = _before_sizes(text)
        try:
            if record.head.kind not in KINDS:
                raise Unsupported(f"the primitive {record.head.kind} is not supported")
            template = self._templates.get(record.head) or self._templates.setdefault(
                record.head, translate(record.head)
            )
            problem, assumed = decode(template, record.sizes)
        except InvalidProblem as error:
            self._failures[before_sizes] += self._failures[before_sizes] >= 0
            tally = self._skip(number, line, error)
        else:
            self._failures[before_sizes] = -1
            tally = self.collector.tally(problem, number, assumed=assumed)
        self._tallies[record.head, record.sizes] = tally
        return tally

    def _skip(self, number: int, line: str, error: InvalidProblem) -> Tally:
        return self.collector.skip(Place(self.source.name, number), line, error)


def _restored(fields: str, separator: str) -> str:
    cells = next(csv.reader([fields], delimiter=separator, skipinitialspace=True))
    return "onednn_verbose,exec," + ",".join(map(str.strip, cells))


def _before_sizes(text: str) -> str:
    """The text up to its auxiliary field, which is empty or starts with a known word."""
    fields = text.rsplit(",", 3)
    while len(fields) > 1 and fields[-1] and not fields[-1].startswith(("alg", "flags", "axis", "num")):
        fields.pop()
    return ",".join(fields)
