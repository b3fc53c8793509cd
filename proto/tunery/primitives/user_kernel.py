"""A call of a user's own kernel. tunery has neither its code nor its formula, so only a caller can measure it."""

import hashlib
import math
import re
from dataclasses import dataclass, replace
from typing import Self

from tunery.primitives import checks
from tunery.primitives.errors import InvalidProblem
from tunery.primitives.likeness import Likeness
from tunery.primitives.problem import Problem, Tensors

MAX_ARGUMENTS = 256

_LONGEST_WORD = 200
_LETTERS = r"\w.,:=<>()\[\]{}+/-"
_WORD = re.compile(f"[{_LETTERS}]{{1,{_LONGEST_WORD}}}", re.ASCII)
_SIZE = re.compile(r"(?<![\w.])\d{1,18}(?![\w.])")


@dataclass(frozen=True, kw_only=True)
class UserKernel(Problem):
    """`digest` stands for its source, its configs and its check. `arguments` are words such as `x=float32[64,8]`.

    One without a digest is a request, for whichever version a worker has.
    """

    op = "kernel"
    has_solvers = False

    name: str
    digest: str = ""
    arguments: tuple[str, ...] = ()

    @classmethod
    def parse(cls, line: str) -> "UserKernel | None":
        """The inverse of `str`. None for the line of any other problem."""
        match line.split():
            case ["--kernel", name, digest, *arguments] if "=" not in digest:
                return cls(name=name, digest=digest, arguments=tuple(arguments))
            case ["--kernel", name, *arguments]:
                return cls(name=name, arguments=tuple(arguments))
        return None

    def _canonicalize(self) -> None:
        checks.settle(self, arguments=checks.sequence("arguments", self.arguments, "words"))
        checks.integer("the number of a kernel's arguments", len(self.arguments), 0, MAX_ARGUMENTS)
        for word in (self.name, *filter(None, [self.digest]), *self.arguments):
            if not isinstance(word, str) or not _WORD.fullmatch(word):
                raise InvalidProblem(f"a kernel is described by plain words of 1 to {_LONGEST_WORD} characters")

    def _inputs(self) -> Tensors:
        return {}

    def _outputs(self) -> Tensors:
        return {}

    def _words(self) -> list[str]:
        return [self.name, self.digest, *self.arguments]

    @property
    def offer(self) -> str:
        return self.name

    @property
    def as_request(self) -> Self:
        return replace(self, digest="")

    @property
    def likeness(self) -> Likeness:
        """Its neighbours are the calls of the same code that differ only in whole numbers."""
        text = " ".join(self.arguments)
        numbers = [max(int(number), 1) for number in _SIZE.findall(text)]
        first, second, third, fourth = (math.prod(numbers[start::4]) for start in range(4))
        return Likeness((first, second, third, fourth), (self.name, self.digest, _SIZE.sub("#", text)), ())


def as_word(text: str) -> str:
    """Any text as a word of a `UserKernel`. Different texts stay different."""
    if _WORD.fullmatch(text):
        return text
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
    return f"{re.sub(f'[^{_LETTERS}]', '_', text[:100], flags=re.ASCII)}_{digest}"
