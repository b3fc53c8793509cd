"""Every kind of problem, by its op name."""

from collections import ChainMap

from tunery.primitives.attention import Attention
from tunery.primitives.binary import BinaryOp
from tunery.primitives.conv import Conv, Deconv
from tunery.primitives.eltwise import Eltwise, Softmax
from tunery.primitives.group_norm import GroupNorm
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.movement import Concat, Reorder, Split
from tunery.primitives.norm import LRN, BatchNorm, LayerNorm
from tunery.primitives.pool import Pool
from tunery.primitives.problem import Problem
from tunery.primitives.reduction import Reduction
from tunery.primitives.rotary import Rotary
from tunery.primitives.user_kernel import UserKernel

PROBLEM_TYPES: dict[str, type[Problem]] = {
    kind.op: kind
    for kind in (
        Conv,
        Deconv,
        Matmul,
        InnerProduct,
        Eltwise,
        Softmax,
        Pool,
        BatchNorm,
        LayerNorm,
        LRN,
        Concat,
        Split,
        Reorder,
        BinaryOp,
        Reduction,
        GroupNorm,
        Attention,
        Rotary,
    )
}
# What a message or the store may hold: the primitives, and users' own kernels.
STORED_TYPES = ChainMap[str, type[Problem]](PROBLEM_TYPES, {UserKernel.op: UserKernel})
