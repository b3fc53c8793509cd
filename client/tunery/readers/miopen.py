"""MIOpenDriver commands, as typed or as MIOpen logs them under MIOPEN_ENABLE_LOGGING_CMD=1."""

import re
from collections.abc import Mapping
from typing import Any

from tunery.primitives.conv import Conv, Deconv
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.layouts import ANY, CHANNELS_LAST, PLAIN
from tunery.primitives.problem import BACKWARD_DATA, BACKWARD_WEIGHTS, FORWARD
from tunery.readers import values
from tunery.readers.commands import FlagReader
from tunery.readers.decodings import Decoded

_TYPES = {"conv": "f32:f32", "convfp16": "f16:f16", "convbfp16": "bf16:bf16", "convint8": "s8:s32"}
_DIRECTION_BITS = {FORWARD: 1, BACKWARD_DATA: 2, BACKWARD_WEIGHTS: 4}
_LAYOUTS = {"NCHW": PLAIN, "NCDHW": PLAIN, "NHWC": CHANNELS_LAST, "NDHWC": CHANNELS_LAST}

# Long name: short letter and default.
_FLAGS = {
    "batchsize": ("n", "100"),
    "in_channels": ("c", "3"),
    "out_channels": ("k", "32"),
    "spatial_dim": ("_", "2"),
    "group_count": ("g", "1"),
    "forw": ("F", "0"),
    "mode": ("m", "conv"),
    "pad_mode": ("z", "default"),
    "in_layout": ("I", "NCHW"),
    "fil_layout": ("f", "NCHW"),
    "out_layout": ("O", "NCHW"),
    "bias": ("b", "0"),
    "tensor_vect": ("Z", "0"),
    "vector_length": ("L", "1"),
    "math_type": ("M", "-1"),
    "in_cast_type": ("U", "-1"),
    "wei_cast_type": ("R", "-1"),
    "out_cast_type": ("T", "-1"),
} | {
    f"{name}_{axis}": (letter, default)
    for name, letters, default in (
        ("in", "!HW", "32"),
        ("fil", "@yx", "3"),
        ("pad", "$pq", "0"),
        ("conv_stride", "#uv", "1"),
        ("dilation", "^lj", "1"),
        ("trans_output_pad", "%YX", "0"),
    )
    for axis, letter in zip("dhw", letters, strict=True)
}
# These say how the driver fills, runs and checks a problem.
_RUN_CONTROLS = {
    "time": "t",
    "verify": "V",
    "iter": "i",
    "wall": "w",
    "search": "s",
    "solution": "S",
    "verification_cache": "C",
    "printconv": "P",
    "dump_output": "o",
    "gpualloc": "G",
    "gpubuffer_check": "~",
    "use_hip_graph": "J",
    "tuning_policy": "&",
    "init_output_nan": "N",
    "in_data": "d",
    "weights": "e",
    "in_bias": "a",
    "dout_data": "D",
    "pad_val": "r",  # the driver pads with zeros whatever it says
}
_NAMES = {
    spelling: name
    for name, letter in ({name: letter for name, (letter, _) in _FLAGS.items()} | _RUN_CONTROLS).items()
    for spelling in (f"--{name}", f"-{letter}")
}
_SUBCOMMANDS = "conv|CBAInfer|activ|bnorm|dropout|gemm|groupnorm|layernorm|lrn|pool|reduce|rnn|softmax|tensorop"
# What may precede a command that was pasted without the program's name: a prompt, a bullet, a number or a label.
_PASTED = re.compile(
    r"[\s$>*`\"'-]{0,40}(?:(?:[0-9]{1,9}[.)]?|[\w .-]{1,40}:)[\s`]{1,40})?"
    rf"(?=(?:{_SUBCOMMANDS})(?:b?fp[0-9]+|int8)?\s+(?:-[^\s-]|--(?:{'|'.join(_FLAGS)}))\s+[-\w])"
)


class MIOpenReader(FlagReader):
    program = "MIOpenDriver"
    start = re.compile(r"MIOpenDriver(?:\.exe)?[\"']?\s+(?:conv(?:b?fp|int)?[0-9]*\s*$|\w+\s+[-\\]|\\)")
    log_mark = re.compile(r"MIOpen\((?:HIP|OpenCL)\)|\[LogCmd")
    names = _NAMES
    value = re.compile(r"-?[0-9]+|conv|trans|default|same|valid|N[CDHW]+|b?fp?[0-9]+|Conv\w+")

    def runs(self, prefix: str) -> int:
        return 0 if "LogCmdFind" in prefix else 1  # a search for the best algorithm is not a run

    def concerns(self, block: str) -> bool:
        return super().concerns(block) or not self.in_log or block.startswith("conv") or "\nconv" in block

    def find(self, line: str) -> int | None:
        if self.program in line:
            return super().find(line)
        pasted = _PASTED.match(line) if not self.in_log or line.startswith("conv") else None
        return pasted.end() if pasted else None

    def decode(self, words: list[str], logged: bool) -> list[Decoded]:
        subcommand, *arguments = (words[1:] if words[0].startswith(self.program) else words) or [""]
        if subcommand not in _TYPES:
            raise Unsupported(f"MIOpenDriver {subcommand} is not supported; use one of {', '.join(_TYPES)}")
        given = self.given(arguments)
        if logged and "forw" not in given:
            raise InvalidProblem("the line is cut short: it names no direction (-F)")
        flags = {name: default for name, (_, default) in _FLAGS.items()} | given
        mask = _integer(flags, "forw") or 7
        if not 1 <= mask <= 7:
            raise InvalidProblem(f"-F is a sum of 1 (forward), 2 (data gradient) and 4 (weight gradient), not {mask}")
        if subcommand == "convint8" and mask & 1:
            mask = 1  # it has no gradients
        sizes = [name for name in ("batchsize", "in_channels", "out_channels", "in_h", "in_w") if name not in given]
        assumed = [f"--{name} {flags[name]}, the driver's default" for name in sizes]
        if logged:
            transposed = flags["mode"] == "trans"
            assumed.append(f"no bias{' or output padding' if transposed else ''}, which the log does not show")
        directions = (direction for direction, bit in _DIRECTION_BITS.items() if mask & bit)
        return [Decoded(_convolution(flags, _TYPES[subcommand], direction), tuple(assumed)) for direction in directions]


def _integer(flags: Mapping[str, str], name: str) -> int:
    return values.integer(f"--{name}", flags[name])


def _layout(flags: Mapping[str, str], name: str) -> str:
    if flags[name].upper() not in _LAYOUTS:
        raise Unsupported(f"--{name} {flags[name]} is not supported; use one of {', '.join(_LAYOUTS)}")
    return _LAYOUTS[flags[name].upper()]


def _layouts(flags: Mapping[str, str]) -> dict[str, Any]:
    src, weights, dst = (_layout(flags, f"{name}_layout") for name in ("in", "fil", "out"))
    vectorized, length = _integer(flags, "tensor_vect"), _integer(flags, "vector_length")
    if (vectorized, length, src, dst) == (1, 8, PLAIN, PLAIN):
        src, weights, dst = "aBx8b", ANY, "aBx8b"
    elif (vectorized, length) != (0, 1):
        raise Unsupported(f"-Z {vectorized} -L {length} is not supported; only NCHW has vectors here, of 8 channels")
    return {"src_layout": src, "weights_layout": weights, "dst_layout": dst}


def _convolution(flags: Mapping[str, str], types: str, direction: str) -> Conv:
    axes = values.named("--spatial_dim", flags["spatial_dim"], {"2": "hw", "3": "dhw"})
    size, kernel, padding, stride, dilation, output_padding = (
        tuple(_integer(flags, f"{name}_{axis}") for axis in axes)
        for name in ("in", "fil", "pad", "conv_stride", "dilation", "trans_output_pad")
    )
    if min(stride) < 1 or min(padding) < 0:
        raise InvalidProblem(f"strides {stride} must be positive and paddings {padding} cannot be negative")
    kind = values.named("--mode", flags["mode"], {"conv": Conv, "trans": Deconv})
    pad_mode = values.named("--pad_mode", flags["pad_mode"], {mode: mode for mode in ("default", "same", "valid")})
    if pad_mode != "default" and not kind.transposed and (max(dilation) == 1 or max(kernel) == 1):
        same = (max(k - (i % s or s), 0) // 2 for i, k, s in zip(size, kernel, stride, strict=True))
        padding = tuple(same) if pad_mode == "same" else (0,) * len(axes)
    for name in ("in_cast_type", "wei_cast_type", "out_cast_type"):
        if flags[name] != "-1":
            raise Unsupported(f"--{name} {flags[name]} is not supported")
    data_type, dst_type = types.split(":")
    return kind(
        direction=direction,
        batch=_integer(flags, "batchsize"),
        in_channels=_integer(flags, "in_channels"),
        out_channels=_integer(flags, "out_channels"),
        groups=max(_integer(flags, "group_count"), 1),
        input=size,
        kernel=kernel,
        stride=stride,
        dilation=dilation,
        padding=padding,
        padding_end=tuple(p - extra * kind.transposed for p, extra in zip(padding, output_padding, strict=True)),
        src_type=data_type,
        dst_type=dst_type,
        bias_type=dst_type if _integer(flags, "bias") else None,
        fpmath="tf32" if _integer(flags, "math_type") == 0 else "strict",
        **_layouts(flags),
    )
