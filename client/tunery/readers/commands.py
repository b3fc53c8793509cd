"""What the syntaxes share that are one program's command line: finding it, and joining its wrapped lines."""

import re
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

from tunery.primitives.errors import InvalidProblem
from tunery.readers.collector import Collector
from tunery.readers.decodings import MAX_CALL, Decoded, Decodings
from tunery.readers.reader import LineReader, Source, has_word

# A pipe, a redirection, another command or a comment. Without a blank, `|` is in a pattern and `#` in a flag.
SHELL_SUFFIX = re.compile(r"\s[|&#]|\s[12]?>|;(?=\s|$)|`")


def before_comment(line: str) -> str:
    return re.split(r"(?:^|\s)#", line, maxsplit=1)[0] if "#" in line else line


class CommandReader(LineReader):
    """Each command is one run of its problems. Whatever precedes the program's name is a prompt, path or label."""

    program: ClassVar[str]  # a part of the program's name that is quick to look for
    start: ClassVar[re.Pattern[str]]  # matches where a command starts

    def __init__(self, source: Source, collector: Collector, in_log: bool) -> None:
        super().__init__(source, collector, in_log)
        self._decodings = Decodings(source.name, collector, in_log)
        self._command = self._prefix = ""
        self._first_line = self._last_line = 0
        self._logged = False

    @abstractmethod
    def decode(self, words: list[str], logged: bool) -> Sequence[Decoded]:
        """The problems of a command. `words[0]` is the program, and `logged` says that a library printed it."""

    @abstractmethod
    def joined(self, command: str, line: str) -> str | None:
        """The two as one, if the line is the rest of a command that a terminal or an editor wrapped."""

    def runs(self, prefix: str) -> int:
        return 1

    def find(self, line: str) -> int | None:
        """Where a command starts in the line."""
        start = self.start.search(line if self.in_log else before_comment(line)) if self.program in line else None
        return start.start() if start else None

    def concerns(self, block: str) -> bool:
        return bool(self._command) or has_word(block, self.program)

    def read_line(self, number: int, line: str) -> bool:
        start = self.find(line)
        if self._command:
            if number == self._last_line + 1 and len(self._command) <= MAX_CALL and not self._names_program(line):
                escaped = self._command.endswith("\\")
                if longer := self._command[:-1] + line if escaped else self.joined(self._command, line.strip()):
                    self._command, self._last_line = longer.rstrip(), number
                    return True
            self.finish()
        if start is not None:
            self._prefix, self._command = line[:start], line[start:].rstrip()
            self._first_line = self._last_line = number
        return start is not None

    def finish(self) -> None:
        if self._command:
            self._logged = bool(self.log_mark and self.log_mark.search(self._prefix))
            runs = self.runs(self._prefix)
            self._decodings.count(self._first_line, self._command, self._decode, runs=runs, context=self._logged)
            self._command = ""

    def _names_program(self, line: str) -> bool:
        return self.program in line and bool(self.start.search(line))

    def _decode(self, command: str) -> Sequence[Decoded]:
        words = re.sub("[\"'\\\\]", "", SHELL_SUFFIX.split(command, maxsplit=1)[0]).split()
        return self.decode(words, self._logged)


class FlagReader(CommandReader):
    """For a program whose arguments are flags, each followed by its value."""

    names: ClassVar[Mapping[str, str]]  # of each flag, by its spellings
    switches: ClassVar[Collection[str]] = ()  # the names of those that may stand without a value
    value: ClassVar[re.Pattern[str]]  # matches the usual values, which show that a line continues a command

    def given(self, words: Sequence[str]) -> dict[str, str]:
        """The value of each flag, by name. That of a switch is 1."""
        given = {}
        rest = list(reversed(words))
        while rest:
            flag, equals, value = rest.pop().partition("=")
            if flag not in self.names:
                raise InvalidProblem(f"unknown option {flag} of {self.program}")
            if not equals and rest and rest[-1] not in self.names and not rest[-1].startswith("--"):
                value = rest.pop()
            if not value and self.names[flag] not in self.switches:
                raise InvalidProblem(f"{flag} needs a value")
            given[self.names[flag]] = value or "1"
        return given

    def joined(self, command: str, line: str) -> str | None:
        words = [word.partition("=")[0] for word in line.split(maxsplit=3)[:3] if word != "\\"]
        last, first = command.rsplit(maxsplit=1)[-1], words[0] if words else ""
        has_long_flag = any(word.startswith("--") and word in self.names for word in (last + first, *words[:2]))
        if not first or not (has_long_flag or all(w in self.names or self.value.fullmatch(w) for w in words[1:])):
            return None
        if last + first in self.names:  # a terminal wraps within a word
            return command + line
        flag_follows = len(words) > 1 and words[1] in self.names
        needs_value = last in self.names and self.names[last] not in self.switches
        if first in self.names:
            return None if needs_value else f"{command} {line}"
        if last in self.names and self.value.fullmatch(first) and (needs_value or flag_follows):
            return f"{command} {line}"
        # A number alone on a line is more likely another program's output.
        return command + line if flag_follows and self.value.fullmatch(last + first) else None
