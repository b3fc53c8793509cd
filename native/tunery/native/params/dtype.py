"""Element types."""

from enum import Enum, auto


class DType(Enum):
    f32 = auto()
    bf16 = auto()
    f16 = auto()
    s32 = auto()
    s8 = auto()
    u8 = auto()
