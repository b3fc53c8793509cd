"""Follows benchdnn's words from left to right, noting each shape with the options then in force.

Nothing is expanded here, so that an input which asks for too much is refused before any time is spent on it.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import re2

from tunery.primitives.errors import InvalidProblem
from tunery.readers.benchdnn import options, shapes
from tunery.readers.benchdnn.drivers import DRIVERS
from tunery.readers.benchdnn.words import DRIVER_FLAG, MAX_WORD, Statement, Statements, is_option, mentions_descriptor
from tunery.readers.collector import Collector, Place
from tunery.readers.commands import before_comment
from tunery.readers.reader import Source

MAX_COMBINATIONS = 100_000
_CHARACTERS_PER_COMBINATION = 512  # a longer one counts as several toward the limit
MAX_BATCH_DEPTH = 32
MAX_BATCH_INCLUDES = 5_000
MAX_BATCH_CHARACTERS = 2**24
MAX_PATTERN = 1_000
MAX_REMOTE_COMBINATIONS = 100
# A folder may be called so for other reasons, and keyed shapes in it are not these drivers'.
_COMMON_FOLDER_NAMES = ("sum", "binary")


@dataclass(frozen=True)
class Request:
    """A shape as written, and the values of each option. `position` is the line of the input that led to it."""

    place: Place
    position: int
    op: str
    word: str
    options: Mapping[str, tuple[str, ...]]
    match: Callable[[str], object] | None


class Refusal(Exception):
    """Carries an error out of nested batch files, with the place where it arose."""

    def __init__(self, place: Place, error: InvalidProblem) -> None:
        self.place, self.error = place, error


class Script:
    def __init__(self, source: Source, collector: Collector) -> None:
        self.requests: list[Request] = []
        self.first_option: Place | None = None
        self._collector = collector
        self._is_remote = source.is_remote
        self._default_op = _requested_op(source.op) or _folder_op(source.path)
        self._files = [source.path.resolve()] if source.path else []
        self._folders = dict.fromkeys(file.parent for file in self._files)
        self._combinations = self._includes = self._included_characters = self._position = 0
        self._program = ""
        self._engine: dict[str, tuple[str, ...]] = {}  # no reset reaches it
        self._op: str | None = None
        self._options: dict[str, tuple[str, ...]] = {}
        self._match: Callable[[str], object] | None = None
        self._set_since_shape: set[str] = set()

    def run(self, statement: Statement, source_name: str) -> None:
        self._position = statement.line
        self._run(statement, source_name)

    def pass_over(self, place: Place, line: str) -> None:
        """A title or another program's output is of no concern, unless a problem may be hiding in it."""
        if mentions_descriptor(before_comment(line)):
            self._collector.skip(place, line, "the line starts with neither an option nor a shape").count += 1

    def _run(self, statement: Statement, source_name: str) -> None:
        if statement.is_command:
            self._op, self._program = None, statement.program
            self._reset(set())
        for line, word in statement.words:
            place = Place(source_name, line)
            try:
                if len(word) > MAX_WORD:
                    raise InvalidProblem(f"a word is longer than the limit of {MAX_WORD:,} characters")
                if is_option(word) and not (self._op == "graph" and word.startswith("--case=")):  # that is its shape
                    self.first_option = self.first_option or place
                    self._option(word.replace('"', "").replace("'", ""))
                else:
                    self._shape(place, word)
            except InvalidProblem as error:
                raise Refusal(place, error) from None
        self._note_trailing_options(statement, source_name)

    def _note_trailing_options(self, statement: Statement, source_name: str) -> None:
        """People expect a command's options to apply wherever they stand, but benchdnn reads from left to right."""
        words = [word for _, word in statement.words]
        last_shape = max((index for index, word in enumerate(words) if not is_option(word)), default=len(words))
        is_whole = statement.is_command or any(map(DRIVER_FLAG.match, words))
        if is_whole and self._set_since_shape and (trailing := " ".join(words[last_shape + 1 :])):
            reason = "options after the last shape do not apply to it; put them first"
            self._collector.skip(Place(source_name, statement.line), trailing, reason).count += 1

    def _option(self, word: str) -> None:
        if word.startswith("-v") and word[2:].isdecimal():
            return
        if not word.startswith("--"):
            raise InvalidProblem(f"unknown option {word}: an option starts with two hyphens")
        name, equals, value = word[2:].partition("=")
        name = name.lower().replace("_", "-")
        if name in options.ALL_DRIVERS and not equals:
            # Options that an earlier shape used are dropped, so that each line of a list of problems stands alone.
            self._op = name
            self._reset(self._set_since_shape)
        elif name == "reset":
            self._reset(set())
        elif name == "batch":
            self._include(value)
        elif name == "engine":
            self._engine = {name: ("gpu",)} if value.lower().startswith("gpu") else {}
        elif name == "match":
            self._match = _matcher(value) if value else None
            self._set_since_shape.add(name)
        elif (self._op or self._default_op) not in options.OTHER_DRIVERS:
            options.check_known(name)
            if name in options.IGNORED:
                return
            if not equals:
                raise InvalidProblem(f"{word} needs a value, as in {word}=VALUE")
            self._options = {**self._options, name: tuple(dict.fromkeys(value.split(",")))}
            self._set_since_shape.add(name)

    def _reset(self, kept: set[str]) -> None:
        self._options = {name: value for name, value in self._options.items() if name in kept}
        self._match = self._match if "match" in kept else None

    def _shape(self, place: Place, word: str) -> None:
        sizes = shapes.split_name(word)[0]
        op = self._op or self._default_op or self._batch_op() or shapes.implied_op(sizes)
        if not self._op and op in _COMMON_FOLDER_NAMES and not sizes[:1].isdigit():
            op = shapes.implied_op(sizes)
        if op is None and word.isdecimal():
            return  # a number in other output
        if op is None:
            raise InvalidProblem(f"cannot tell which op {word} is for; pass --op, or put a driver such as --conv first")
        length = len(word) + sum(max(map(len, values)) for values in self._options.values())
        self._combinations += math.prod(map(len, self._options.values())) * (1 + length // _CHARACTERS_PER_COMBINATION)
        limit = MAX_REMOTE_COMBINATIONS if self._is_remote else MAX_COMBINATIONS
        if self._combinations > limit:
            raise InvalidProblem(f"the cross product of options and shapes passes the limit of {limit:,}")
        self.requests.append(Request(place, self._position, op, word, self._options | self._engine, self._match))
        self._set_since_shape = set()

    def _batch_op(self) -> str | None:
        return _folder_op(self._files[-1]) if self._files else None

    def _include(self, name: str) -> None:
        if self._is_remote:
            raise InvalidProblem("--batch cannot be used here; give the shapes themselves")
        file, text = self._load(name)
        if file in self._files:
            chain = " -> ".join(link.name for link in (*self._files[self._files.index(file) :], file))
            raise InvalidProblem(f"--batch files include each other in a cycle: {chain}")
        self._includes += 1
        self._included_characters += len(text)
        if len(self._files) >= MAX_BATCH_DEPTH:
            raise InvalidProblem(f"--batch files nest deeper than the limit of {MAX_BATCH_DEPTH}")
        if self._includes > MAX_BATCH_INCLUDES or self._included_characters > MAX_BATCH_CHARACTERS:
            limits = f"{MAX_BATCH_INCLUDES:,} files or {MAX_BATCH_CHARACTERS:,} characters"
            raise InvalidProblem(f"--batch includes more than the limit of {limits}")
        self._folders[file.parent] = None
        statements = Statements(in_log=False)
        for number, line in enumerate(text.split("\n"), 1):
            if not statements.add(number, line):
                self.pass_over(Place(str(file), number), line)
        statements.close()
        self._files.append(file)
        try:
            for statement in statements.take():
                self._run(statement, str(file))
        finally:
            self._files.pop()

    def _load(self, name: str) -> tuple[Path, str]:
        installed = Path(self._program).parent / "inputs" / (self._op or self._default_op or "")
        try:
            for folder in (Path(), *reversed(self._folders), installed):
                if (folder / name).is_file():
                    with (folder / name).open(encoding="utf-8-sig", errors="replace") as stream:
                        return (folder / name).resolve(), stream.read(MAX_BATCH_CHARACTERS + 1)
        except OSError as error:
            raise InvalidProblem(f"cannot read --batch={name}: {error.strerror}") from error
        raise InvalidProblem(f"cannot find the file of --batch={name}")


def _requested_op(op: str | None) -> str | None:
    if op is not None and str(op).lower() not in options.ALL_DRIVERS:
        raise InvalidProblem(f"unknown op {op!r}; use one of {', '.join(DRIVERS)}")
    return op and op.lower()


def _folder_op(file: Path | None) -> str | None:
    folder = file.absolute().parent.name.lower() if file else ""
    return folder if folder in options.ALL_DRIVERS - {"self", "graph"} else None


def _matcher(pattern: str) -> Callable[[str], object]:
    """RE2 matches in linear time, so no pattern can hang."""
    if len(pattern) > MAX_PATTERN:
        raise InvalidProblem(f"the pattern of --match is longer than the limit of {MAX_PATTERN:,} characters")
    settings = re2.Options()
    settings.log_errors, settings.never_capture, settings.max_mem = False, True, 2**18
    try:
        compiled = re2.compile(pattern.encode(errors="replace"), settings)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise InvalidProblem(f"--match={pattern} is not a regular expression that RE2 takes: {cause}") from None
    return lambda text: compiled.search(text.encode(errors="replace"))
