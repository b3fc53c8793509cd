"""Cuts lines into benchdnn's words, and tells its lines from the titles and output that surround them."""

import re
from dataclasses import dataclass, field

from tunery.readers.benchdnn.options import ALL_DRIVERS
from tunery.readers.commands import SHELL_SUFFIX, before_comment

MAX_WORD = 2**15
DRIVER_FLAG = re.compile(rf"--(?:{'|'.join(sorted(ALL_DRIVERS))})(?![^\s\\\"'])", re.IGNORECASE)
_PROGRAM = re.compile(r"benchdnn(?:\.exe)?[\"']?(?=\s+[-\\])")
# What benchdnn prints before a problem that it ran.
_REPORT = re.compile(r"__REPRO:|^\s*(?:run|create):|^\s*perf,[^ ]*?,(?=--)")
_WORD = re.compile(r'(?:[^\s"]|"[^"]{0,200}"|")+')
_TYPOGRAPHY = str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''", "`\u200b")
# Also with the dashes that an editor or a slip makes of two hyphens, so that such an option is never passed over.
_OPTION = re.compile(r"[\"']?(?:--[a-z]|-v[0-9]|[-\u2013\u2014]+[a-z][\w-]*=|[\u2013\u2014][a-z])", re.IGNORECASE)
_SHAPE = re.compile(
    r"[\"']?(?:[-0-9]+[x:\u00d7][-0-9]+(?![0-9]*:[A-Z])|[0-9]+_?n\"|(?:\w{0,40}[0-9_])?(?:mb|[io]c|[iok][dhw])-?[0-9])",
    re.IGNORECASE,
)
_UNMISTAKABLE_SHAPE = re.compile(r"(?:(?:g|mb)[0-9]+_?){0,2}ic[0-9][^,]*|[0-9]+x[0-9x]+:[0-9]+x[0-9][^,]*")
_LINE_START = re.compile(r"\n[ \t]*(?:--[a-z]|(?:g|mb|ic)[0-9]|[0-9]+x[0-9])")
_LABEL = re.compile(r".*:|[-*$>]|[0-9]+[.)]")  # also a bullet or a prompt
_TIME_OF_DAY = re.compile(r"[0-9]+:[0-9]{2}\S*\s+[^-0-9\s]")


@dataclass
class Statement:
    """A line with those that continue it. A command starts afresh, whereas a batch file's lines share their options."""

    line: int
    is_command: bool
    words: list[tuple[int, str]] = field(default_factory=list)  # each with its line
    program: str = ""


def is_option(word: str) -> bool:
    return bool(_OPTION.match(word))


def is_shape(word: str) -> bool:
    return bool(_SHAPE.match(word))


def mentions_descriptor(line: str) -> bool:
    return any(is_shape(word) and not re.fullmatch(r"[0-9:.]+", word) for word in line.split())


class Statements:
    """Takes lines one by one. In a log, only a line that can be nothing else is benchdnn's."""

    def __init__(self, in_log: bool) -> None:
        self._in_log = in_log
        self._has_driver = False
        self._ready: list[Statement] = []
        self._open: Statement | None = None
        self._backslash = ""  # how the last word ended: "attached" or "lone"

    def may_be_in(self, text: str) -> bool:
        """A quick test that spares most of a log a closer look."""
        if not self._in_log or self._open or "benchdnn" in text or ("--" in text and DRIVER_FLAG.search(text)):
            return True
        return bool(_LINE_START.search(f"\n{text}"))

    def add(self, number: int, line: str) -> bool:
        """Returns whether the line is benchdnn's."""
        line = line if line.isascii() and "`" not in line else line.translate(_TYPOGRAPHY)
        if self._open is None:
            self._open, line = self._start(number, line)
            if self._open is None:
                return False
        if self._open.is_command:
            line = SHELL_SUFFIX.split(line, maxsplit=1)[0]
        for word in _WORD.findall(line):
            if word.startswith("#"):
                break
            self._add_word(self._open, number, word)
        if not self._backslash:
            self.close()
        return True

    def close(self) -> None:
        if self._open:
            self._ready.append(self._open)
        self._open, self._backslash = None, ""

    def take(self) -> list[Statement]:
        ready, self._ready = self._ready, []
        return ready

    def _start(self, number: int, line: str) -> tuple[Statement | None, str]:
        code = before_comment(line)
        if program := _PROGRAM.search(code):
            path = code[: program.end()].split()[-1].strip("\"'")
            return Statement(number, True, program=path), line[program.end() :]
        names_driver = bool(DRIVER_FLAG.search(code))
        if names_driver and (report := _REPORT.search(line)):
            rest = line[report.end() :]
            # In a line of timings, figures follow the shape after a comma.
            return Statement(number, True), rest.partition(",")[0] if report[0].endswith(",") else rest
        words = code.split()
        if not words or _TIME_OF_DAY.match(line.lstrip()):
            return None, line
        if self._in_log:
            return self._start_in_log(number, words, names_driver), line
        if is_option(words[0]) or is_shape(words[0]) or all(word.isdecimal() for word in words):
            return Statement(number, False), line
        if names_driver and mentions_descriptor(code):
            return Statement(number, True), line[line.index("--") :]
        labelled = len(words) > 1 and _LABEL.fullmatch(words[0]) and mentions_descriptor(words[1])
        return (Statement(number, False), line.split(maxsplit=1)[1]) if labelled else (None, line)

    def _start_in_log(self, number: int, words: list[str], names_driver: bool) -> Statement | None:
        if names_driver and is_option(words[0]):
            self._has_driver = True
            return Statement(number, True)
        if self._has_driver:
            ours = all(is_option(word) or is_shape(word) for word in words)
        else:
            ours = all(_UNMISTAKABLE_SHAPE.fullmatch(word) for word in words)
        return Statement(number, False) if ours else None

    def _add_word(self, statement: Statement, number: int, word: str) -> None:
        text = word.removesuffix("\\")
        if text and self._backslash and statement.words and self._joins(statement, text):
            first_line, previous = statement.words.pop()
            statement.words.append((first_line, previous + text))
        elif text:
            statement.words.append((number, text))
        self._backslash = "" if text == word else "attached" if text else "lone"

    def _joins(self, statement: Statement, word: str) -> bool:
        """In a batch file a backslash always joins two words. In a shell, one after a blank does not."""
        previous = statement.words[-1][1]
        if len(previous) > MAX_WORD:
            return False  # it is about to be refused
        if is_option(word) or (is_option(previous) and is_shape(word)) or DRIVER_FLAG.match(previous):
            return False
        from_shell = statement.is_command or bool(DRIVER_FLAG.match(statement.words[0][1]))
        return self._backslash == "attached" or previous[-1] in ",:+_" or not from_shell
