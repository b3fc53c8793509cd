"""Spells out operators that stand for several, in ones that mean the same from opset 11 on.

The graph's passes then fuse them as they do in any other export. A rule may fail in any way for what it does not cover,
and the operator then stays as it is.
"""

from tunery.readers.onnx.spellings import attention, fused, integers
from tunery.readers.onnx.spellings.spelling import Rule

SPELLINGS: dict[str, Rule] = fused.RULES | attention.RULES | integers.RULES
