"""What the syntaxes share that are one program's command line: finding it, and joining its wrapped lines."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.problem import Problem
from tunery.readers.collector import Collector, Place, Tally
from tunery.readers.reader import LineReader, Source

MAX_COMMAND = 2**12
MAX_DISTINCT_COMMANDS = 20_000
# A pipe, a redirection, another command or a comment. Without a blank, `|` is in a pattern and `#` in a flag.
SHELL_SUFFIX = re.compile(r"\s[|&#]|\s[12]?>|;(?=\s|$)|`")


def before_comment(line: str) -> str:
    return re.split(r"(?:^|\s)#", line, maxsplit=1)[0] if "#" in line else line


class Decoded(NamedTuple):
    problem: Problem
    assumed: tuple[str, ...] = ()


class CommandReader(LineReader):
    """Each command is one run of its problems. Whatever precedes the program's name is a prompt, path or label."""

    program: ClassVar[str]  # a part of the program's name that is quick to look for
    start: ClassVar[re.Pattern[str]]  # matches where a command starts

    def __init__(self, source: Source, collector: Collector, in_log: bool) -> None:
        super().__init__(source, collector, in_log)
        self._known: dict[tuple[str, bool], list[Tally]] = {}
        self._command = self._prefix = ""
        self._first_line = self._last_line = 0

    @abstractmethod
    def decode(self, words: list[str], logged: bool) -> Sequence[Decoded]:
        """The problems of a command. `words[0]` is the program, and `logged` says that a library printed it."""

    @abstractmethod
    def joined(self, command: str, line: str) -> str | None:
        """The two as one, if the line is the rest of a command that a terminal or an editor wrapped."""

    def runs(self, prefix: str) -> int:
        return 1

    def concerns(self, block: str) -> bool:
        return bool(self._command) or self.program in block

    def read_line(self, number: int, line: str) -> bool:
        start = self.start.search(line if self.in_log else before_comment(line)) if self.program in line else None
        if self._command:
            if not start and number == self._last_line + 1 and len(self._command) <= MAX_COMMAND:
                escaped = self._command.endswith("\\")
                if longer := self._command[:-1] + line if escaped else self.joined(self._command, line.strip()):
                    self._command, self._last_line = longer.rstrip(), number
                    return True
            self.finish()
        if start:
            self._prefix, self._command = line[: start.start()], line[start.start() :].rstrip()
            self._first_line = self._last_line = number
        return bool(start)

    def finish(self) -> None:
        if self._command:
            key = self._command[: MAX_COMMAND + 1], bool(self.log_mark and self.log_mark.search(self._prefix))
            for tally in self._known.get(key) or self._tallies(*key):
                tally.count += self.runs(self._prefix)
            self._command = ""

    def _tallies(self, command: str, logged: bool) -> list[Tally]:
        place = Place(self.source.name, self._first_line)
        if len(self._known) >= MAX_DISTINCT_COMMANDS:
            raise place.error(f"more than the limit of {MAX_DISTINCT_COMMANDS:,} distinct commands")
        try:
            if len(command) > MAX_COMMAND:
                raise InvalidProblem(f"the command is longer than the limit of {MAX_COMMAND:,} characters")
            words = re.sub("[\"'\\\\]", "", SHELL_SUFFIX.split(command, maxsplit=1)[0]).split()
            found = self.decode(words, logged)
        except InvalidProblem as error:
            if isinstance(error, Unsupported) and not self.collector.lists_skips:
                return [self.collector.skip_unlisted(*place)]  # not remembered, so that there can be any number
            tallies = [self.collector.reject(place, command, error, self.in_log)]
        else:
            tallies = [self.collector.tally(problem, place.line, assumed=assumed) for problem, assumed in found]
        self._known[command, logged] = tallies
        return tallies
