"""Element types."""

from enum import Enum, auto


class DType(Enum):
    f32 = auto()
    bf16 = auto()
    f16 = auto()
    s32 = auto()
    s8 = auto()
    u8 = auto()
    s4 = s8  # unpacked, they are bytes
    u4 = u8
