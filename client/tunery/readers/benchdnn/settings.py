"""One combination of benchdnn's option values, under which a shape becomes a problem."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.readers import values
from tunery.readers.benchdnn.shapes import Sizes

T = TypeVar("T")

# All of oneDNN's types, so that a slip of the finger can be told from a type that tunery lacks.
TYPE = re.compile(
    r"bf16|f16|f32|f64|s32|s64|[su](?:[248]|16)|tf32|f8_e5m2|f8_e4m3|f4_e2m1|f4_e3m0|e8m0|nf4|bin|boolean"
)
_TEST_DATA = re.compile(r"_(?:wino|full|no_limits)$")  # ends a --cfg that only fills the tensors otherwise
_DIRECTIONS = ("FWD_B", "FWD_D", "FWD_I", "BWD_D", "BWD_W", "BWD_WB", "BWD_DW")


def data_type(text: str) -> str:
    if not TYPE.fullmatch(text.lower()):
        raise InvalidProblem(f"{text!r} is not a data type; use f32, bf16, f16, s32, s8 or u8")
    return text.lower()


@dataclass(frozen=True)
class Settings:
    """An option that is absent or empty is at its default. `assumed` gathers what the reader had to decide."""

    options: Mapping[str, str]
    assumed: list[str] = field(default_factory=list)

    def text(self, option: str, default: str = "") -> str:
        return self.options.get(option) or default

    def integer(self, option: str, default: int) -> int:
        return values.integer(f"--{option}", self.text(option, str(default)))

    def real(self, option: str, default: float) -> float:
        return values.real(f"--{option}", self.text(option, str(default)))

    def named(self, option: str, meanings: Mapping[str, T]) -> T:
        """The first meaning is the default."""
        return values.named(f"--{option}", self.text(option, next(iter(meanings))), meanings)

    def batch(self, sizes: Sizes) -> int:
        return self.integer("mb", 0) or int(sizes.get("mb", 2))

    def direction(self, op: str, meanings: Mapping[str, T]) -> T:
        """The first meaning is the default."""
        word = values.named("--dir", self.text("dir", next(iter(meanings))), {word: word for word in _DIRECTIONS})
        if word not in meanings:
            raise Unsupported(f"{op} in the direction {word} is not supported")
        return meanings[word]

    def types(self, count: int) -> list[str]:
        """From `--dt`, or the older `--cfg`: one type for all tensors, or one each."""
        config = _TEST_DATA.sub("", self.text("cfg", "f32").lower())
        text = self.text("dt") or TYPE.sub(r"\g<0>:", config).removesuffix(":")
        types = [data_type(name) for name in text.split(":")]
        if len(types) not in (1, count):
            raise InvalidProblem(f"{text} has {len(types)} types, but this op takes {'1 or ' * (count > 1)}{count}")
        return types * (count // len(types))

    def type(self, option: str) -> str:
        return data_type(self.text(option, self.text("dt", "f32")))

    def bias_type(self) -> str | None:
        text = self.text("bia-dt", "undef")
        return None if text.lower() == "undef" else data_type(text)

    def tag(self, option: str, default: str) -> str:
        return layout_tag(self.text(option, default), default)


def layout_tag(text: str, default: str) -> str:
    # Capitals mean something only where block sizes follow.
    tag = text if re.search(r"[0-9]", text) else text.lower()
    return default if tag == "undef" else tag
