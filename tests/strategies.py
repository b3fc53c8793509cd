"""Hypothesis strategies for valid problems of every op.

`problems()` are small enough to run, and their constants keep results finite. `problems("conv", "deconv")` narrows the
ops. `extreme=True` adds any finite constant, for tests that run nothing.
"""

from hypothesis import assume
from hypothesis import strategies as st

from tunery.primitives.attention import CAUSAL_CORNERS
from tunery.primitives.attributes import ACTIVATIONS, BINARY_ALGORITHMS, Activation, Binary, Quantization, Sum
from tunery.primitives.binary import COMPARISONS
from tunery.primitives.contraction import FPMATH_MODES
from tunery.primitives.dtypes import ALL_TYPES, FLOAT_TYPES, INT8_TYPES
from tunery.primitives.eltwise import GRADIENTS_FROM_DST
from tunery.primitives.errors import InvalidProblem
from tunery.primitives.layouts import ANY, CHANNEL_LAYOUTS, Layout
from tunery.primitives.pool import POOL_ALGORITHMS
from tunery.primitives.reduction import REDUCTION_ALGORITHMS
from tunery.primitives.registry import PROBLEM_TYPES

_TAME = st.sampled_from([1.0, 0.5, 0.25, 2.0, 0.1])
_EXTREME = _TAME | st.floats(min_value=2.0**-149, max_value=2.0**127, width=32)
_CHANNELS = st.sampled_from([1, 2, 3, 8, 16, 17, 33])
_HEAD_LAYOUTS = ("abcd", "acbd", "cabd", "bacd")


def problems(*ops, extreme=False):
    return st.one_of([_problems(op, _EXTREME if extreme else _TAME) for op in ops or PROBLEM_TYPES])


@st.composite
def layouts(draw, rank, blocked=True):
    """The tag of any order of the axes, with up to two blocks."""
    block = st.tuples(st.integers(0, rank - 1), st.sampled_from([2, 4, 8, 16]))
    blocks = draw(st.lists(block, max_size=2 if blocked else 0))
    return Layout(tuple(draw(st.permutations(range(rank)))), tuple(blocks)).tag


@st.composite
def _problems(draw, op, positive):
    kind = PROBLEM_TYPES[op]
    direction = draw(st.sampled_from(kind.directions))
    fields = getattr(_Fields(draw, positive, direction), op)()
    try:
        return kind(direction=direction, **fields)
    except InvalidProblem:
        return assume(False)  # such as a window that leaves no output


class _Fields:
    """A method for each op, which draws its constructor's arguments."""

    def __init__(self, draw, positive, direction):
        self.draw, self.positive, self.direction = draw, positive, direction

    def conv(self):
        groups = self._of([1, 1, 2, 3, 16])
        ic, oc = (groups * (self.draw(_CHANNELS) if groups == 1 else self._integer(1, 3)) for _ in range(2))
        window = self._window(least_padding=-1)
        sizes = {"batch": self._integer(1, 3), "in_channels": ic, "out_channels": oc, "groups": groups}
        return {"algorithm": self._of(["auto", "direct"]), **sizes, **window, **self._layer(2 + len(window["input"]))}

    deconv = conv

    def ip(self):
        spatial = self._shape(0, 3)
        sizes = {
            "batch": self._integer(1, 9),
            "in_channels": self.draw(_CHANNELS),
            "out_channels": self.draw(_CHANNELS),
        }
        return {"input": spatial, **sizes, **self._layer(2 + len(spatial), dst_rank=2)}

    def matmul(self):
        batch = self._shape(0, 2)
        m, n, k = (self.draw(_CHANNELS) for _ in range(3))
        src, weights = ([self._of([size, 1]) for size in batch] for _ in range(2))
        rank = len(batch) + 2
        columns = 1 << rank - 1
        fields = self._contraction(rank, channels=columns, per_output=columns)
        if fields["src_type"] in FLOAT_TYPES and fields["weights_type"] in INT8_TYPES and self._flag():
            group = self._of([size for size in (1, 2, 8) if k % size == 0])
            fields["scales"] = (Quantization("weights", columns | columns >> 1, groups=(group, 1)),)
        tags = {f"{name}_layout": self._weights_layout(rank) for name in ("src", "weights", "dst")}
        shapes = {"src_shape": (*src, m, k), "weights_shape": (*weights, k, n)}
        return {"bias_mask": self._of([None, self._mask(rank)]), **shapes, **tags, **fields}

    def eltwise(self):
        shape, dtype, activation = self._shape(1, 5), self._of(FLOAT_TYPES), self._activation()
        from_dst = activation["algorithm"] in GRADIENTS_FROM_DST and activation["alpha"] >= 0 and self._flag()
        fields = {"type": dtype, "layout": self.draw(layouts(len(shape))), "from_dst": from_dst}
        return {"shape": shape, "post_ops": self._post_ops(len(shape), dtype), **activation, **fields}

    def softmax(self):
        shape = self._activations(1)
        fields = {"axis": self._axis(shape), "log": self._flag(), "layout": self._layout(len(shape))}
        return {"shape": shape, **fields, **self._types(FLOAT_TYPES)}

    def pool(self):
        window = self._window(least_padding=0)
        sizes = {"batch": self._integer(1, 3), "channels": self.draw(_CHANNELS)}
        fields = {"algorithm": self._of(POOL_ALGORITHMS), "layout": self._of(CHANNEL_LAYOUTS)}
        return {**window, **sizes, **fields, **self._types(FLOAT_TYPES + INT8_TYPES)}

    def bnorm(self):
        return {**self._data(), **self._normalization("relu")}

    def lnorm(self):
        return {"shape": self._activations(2), **self._types(FLOAT_TYPES), **self._normalization("rms")}

    def lrn(self):
        constants = {name: self.draw(self.positive) for name in ("alpha", "beta", "k")}
        return {"size": self._integer(1, 6), "within": self._flag(), **constants, **self._data()}

    def concat(self):
        shape = self._activations(1)
        axis = self._axis(shape) % len(shape)
        parts = [(*shape[:axis], size, *shape[axis + 1 :]) for size in self._part_sizes()]
        return {
            "shapes": tuple(parts),
            "axis": axis,
            "src_layouts": tuple(self._layout(len(shape)) for _ in range(self._of([1, len(parts)]))),
            "dst_layout": self._of([ANY, self._layout(len(shape))]),
            "scales": self._quantization("scales", {f"src_{index}": 0 for index in range(len(parts))}),
            **self._types(ALL_TYPES),
        }

    def split(self):
        shape, sizes = list(self._activations(1)), self._part_sizes()
        axis = self._axis(shape)
        shape[axis] = sum(sizes)
        fields = {"type": self._of(ALL_TYPES), "layout": self._layout(len(shape))}
        return {"shape": tuple(shape), "sizes": sizes, "axis": axis, **fields}

    def reorder(self):
        shape, types = self._shape(1, 6), self._types(ALL_TYPES)
        masks = {"src": self._mask(len(shape)), "dst": self._mask(len(shape))}
        return {
            "shape": shape,
            "post_ops": (self._sum(types["dst_type"]),) if self._flag() else (),
            **{f"{name}_layout": self.draw(layouts(len(shape))) for name in masks},
            **{kind: self._quantization(kind, masks) for kind in ("scales", "zero_points")},
            **types,
        }

    def binary(self):
        shape, dst_type = self._shape(1, 5), self._of(ALL_TYPES)
        return {
            "shapes": tuple(tuple(self._of([size, 1]) for size in shape) for _ in range(2)),
            "algorithm": self._of(BINARY_ALGORITHMS + COMPARISONS),
            "src_types": (self._of(ALL_TYPES), self._of(ALL_TYPES)),
            "dst_type": dst_type,
            "src_layouts": tuple(self.draw(layouts(len(shape))) for _ in range(self._integer(1, 2))),
            "dst_layout": self._weights_layout(len(shape)),
            "post_ops": self._post_ops(len(shape), dst_type),
            "scales": self._quantization("scales", {"src_0": 0, "src_1": 0}),
        }

    def reduction(self):
        shape, types = self._shape(1, 6), self._types(ALL_TYPES)
        return {
            "src_shape": shape,
            "dst_shape": tuple(self._of([size, 1]) for size in shape),
            "algorithm": self._of(REDUCTION_ALGORITHMS),
            "p": self._integer(1, 2),
            "epsilon": self.draw(self.positive),
            "src_layout": self.draw(layouts(len(shape), blocked=False)),
            "dst_layout": self._weights_layout(len(shape)),
            "post_ops": self._post_ops(len(shape), types["dst_type"]),
            **types,
        }

    def gnorm(self):
        shape = self._activations(2)
        return {
            "shape": shape,
            "groups": self._of([groups for groups in range(1, shape[1] + 1) if shape[1] % groups == 0]),
            "layout": self._of(CHANNEL_LAYOUTS),
            "post_ops": tuple(Activation(**self._activation()) for _ in range(self._integer(0, 2))),
            **self._types(FLOAT_TYPES),
            **self._normalization("scale"),
        }

    def attention(self):
        batch, kv_heads, group = self._integer(1, 3), self._integer(1, 3), self._of([1, 1, 2, 3, 4, 7])
        queries, keys = self._of([1, 1, 2, 5, 16, 17, 33, 70]), self._of([1, 3, 15, 16, 17, 33, 70, 130, 300])
        fields = {"type": self._of(["f32", *FLOAT_TYPES]), "causal": self._of(["", *CAUSAL_CORNERS])}
        if self._flag():
            fields["mask_shape"] = tuple(self._of([size, size, 1]) for size in (batch, kv_heads * group, queries, keys))
            fields["mask_type"] = self._of(["", "f32", "u8"])
        return {
            "batch": batch,
            "heads": kv_heads * group,
            "kv_heads": kv_heads,
            "queries": queries,
            "keys": keys,
            "width": self._of([1, 5, 16, 24, 32, 64, 80]),
            "scale": self._of([None, self._real()]),
            "nan_if_hidden": self._flag(),
            **{f"{name}_layout": self._of(_HEAD_LAYOUTS) for name in ("query", "key", "value", "dst")},
            **fields,
        }

    def rotary(self):
        return {
            "shape": (*self._shape(3, 3), 2 * self.draw(_CHANNELS)),
            "batched_angles": self._flag(),
            "type": self._of(FLOAT_TYPES),
            **{f"{name}_layout": self._of(_HEAD_LAYOUTS) for name in ("src", "dst")},
        }

    def _layer(self, rank, dst_rank=None):
        tags = {f"{name}_layout": self._of([ANY, *CHANNEL_LAYOUTS]) for name in ("src", "dst")}
        fields = self._contraction(dst_rank or rank, channels=2, per_output=1)
        return {"weights_layout": self._weights_layout(rank), **tags, **fields}

    def _contraction(self, dst_rank, channels, per_output):
        low = self._of(FLOAT_TYPES)
        fields = {"accumulation": self._of(["strict", "relaxed", "any", "f16"]), "fpmath": self._of(FPMATH_MODES)}
        if self.direction != "fwd":
            types = dict.fromkeys(("src_type", "weights_type", "dst_type"), low)
            types["src_type" if self.direction == "bwd_data" else "weights_type"] = self._of([low, "f32"])
            return {"bias_type": self._of([None, *FLOAT_TYPES]), **types, **fields}
        src, weights = self._of([(low, low), ("u8", "s8"), ("s8", "s8"), (low, "s8"), (low, "u8")])
        dst = self._of([src, *ALL_TYPES])
        shifted = {"src": channels if src in INT8_TYPES else None, "dst": channels}
        shifted["weights"] = per_output if weights in INT8_TYPES else None
        return {
            "src_type": src,
            "weights_type": weights,
            "dst_type": dst,
            "bias_type": self._of([None, *ALL_TYPES]),
            "post_ops": self._post_ops(dst_rank, dst),
            "scales": self._quantization("scales", {"src": 0, "weights": per_output, "dst": channels}),
            "zero_points": self._quantization("zero_points", {name: mask for name, mask in shifted.items() if mask}),
            **fields,
        }

    def _window(self, least_padding):
        rank = self._integer(1, 3)
        ranges = {"input": (1, 12 - 2 * rank), "kernel": (1, 3), "stride": (1, 3), "dilation": (1, 2)}
        ranges |= {"padding": (least_padding, 2), "padding_end": (least_padding, 2)}
        if self._flag():
            return {name: (self._integer(*limits),) * rank for name, limits in ranges.items()}
        return {name: tuple(self._integer(*limits) for _ in range(rank)) for name, limits in ranges.items()}

    def _post_ops(self, rank, dst_type):
        kinds = self.draw(st.lists(st.sampled_from([Activation, Sum, Binary]), max_size=3 * (self.direction == "fwd")))
        makers = {
            Activation: lambda: Activation(**self._activation(), scale=self._real()),
            Sum: lambda: self._sum(dst_type),
            Binary: lambda: Binary(
                self._of(BINARY_ALGORITHMS), self._of(ALL_TYPES), self._mask(rank), self._weights_layout(rank)
            ),
        }
        return tuple(makers[kind]() for kind in kinds)

    def _sum(self, dst_type):
        return Sum(
            self._real(), self._integer(-3, 3), self._of([None, *INT8_TYPES] if dst_type in INT8_TYPES else [None])
        )

    def _activation(self):
        alpha, beta = sorted([self._real(), self._real()])
        return {"algorithm": self._of(list(ACTIVATIONS)), "alpha": alpha, "beta": beta}

    def _quantization(self, kind, widest_masks):
        entries = []
        for tensor in (tensor for tensor in widest_masks if self._flag()):
            mask = self._of([0, widest_masks[tensor]])
            value = self.draw(self.positive) if kind == "scales" else self._integer(0, 5)
            dtype = self._of(FLOAT_TYPES if kind == "scales" else ["s32", *INT8_TYPES])
            entries.append(Quantization(tensor, mask, value if not mask and self._flag() else None, dtype))
        return tuple(entries)

    def _normalization(self, own_flag):
        flags = {name: self._flag() for name in ("training", "global_stats", "scale", "shift", own_flag)}
        return {"epsilon": self._of([1e-5, 1 / 16, self.draw(self.positive)]), **flags}

    def _data(self):
        return {"shape": self._activations(2), "type": self._of(FLOAT_TYPES), "layout": self._of(CHANNEL_LAYOUTS)}

    def _activations(self, least_rank):
        shape = (self._integer(1, 3), self.draw(_CHANNELS), *self._shape(0, 3))
        return shape[1:2] if least_rank == 1 and self._integer(0, 7) == 7 else shape

    def _part_sizes(self):
        return tuple(self.draw(st.lists(_CHANNELS, min_size=1, max_size=4)))

    def _types(self, types):
        return {"src_type": self._of(types), "dst_type": self._of(types)}

    def _layout(self, rank):
        return self._of(CHANNEL_LAYOUTS) if rank > 1 else "a"

    def _weights_layout(self, rank):
        return self.draw(st.just(ANY) | layouts(rank, blocked=False))

    def _shape(self, least_rank, most_rank):
        return tuple(self.draw(st.lists(st.integers(1, 5), min_size=least_rank, max_size=most_rank)))

    def _axis(self, shape):
        return self._integer(-len(shape), len(shape) - 1)

    def _mask(self, rank):
        return self._integer(0, 2**rank - 1)

    def _real(self):
        return self.draw(self.positive) * self._of([1, 1, -1, 0])

    def _integer(self, least, most):
        return self.draw(st.integers(least, most))

    def _flag(self):
        return self.draw(st.booleans())

    def _of(self, choices):
        return self.draw(st.sampled_from(choices))
