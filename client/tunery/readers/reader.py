"""The interface of a syntax that is written in lines of text."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from tunery.readers.collector import Collector


@dataclass(frozen=True)
class Source:
    """An input: its name in messages, the op of shapes that name none, and its file if it has one."""

    name: str
    op: str | None = None
    path: Path | None = None
    dimensions: Mapping[str, int | tuple[int, int]] = field(default_factory=dict)  # sizes or ranges, for a model
    is_remote: bool = False  # sent by someone else, who may neither open files nor ask for much work


def has_word(block: str, word: str) -> bool:
    """Looks for the word's capitals first: logs have few, and a search for one letter is many times as fast."""
    return all(letter in block for letter in word if letter.isupper()) and word in block


class LineReader(ABC):
    """Reads one input's lines of one syntax into a collector. `in_log` says that a program wrote the input."""

    # Found only in what a program logged, never in what a person typed.
    log_mark: ClassVar[re.Pattern[str] | None] = None

    def __init__(self, source: Source, collector: Collector, in_log: bool) -> None:
        self.source = source
        self.collector = collector
        self.in_log = in_log

    @abstractmethod
    def concerns(self, block: str) -> bool:
        """A quick test of many lines at once; false promises that `read_line` would do nothing with any of them."""

    @abstractmethod
    def read_line(self, number: int, line: str) -> bool:
        """Returns whether the line is of this syntax, so that no other reader gets it."""

    @abstractmethod
    def finish(self) -> None:
        """Reads what was held back for lines that might follow."""
