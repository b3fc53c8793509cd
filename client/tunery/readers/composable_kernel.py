"""Commands of Composable Kernel's offline convolution drivers."""

import re

from tunery.primitives.conv import Conv
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.layouts import CHANNELS_LAST, PLAIN
from tunery.primitives.problem import BACKWARD_DATA, BACKWARD_WEIGHTS, FORWARD
from tunery.readers import values
from tunery.readers.commands import CommandReader
from tunery.readers.decodings import Decoded

_USAGE = "layout algo verify init log nrepeat N K C Y X Hi Wi Sy Sx Dy Dx LeftPy LeftPx RightPy RightPx"
_ARGUMENTS = _USAGE.split()
_DIRECTIONS = {"fwd": FORWARD, "bwd": BACKWARD_DATA, "wrw": BACKWARD_WEIGHTS}
_LAYOUTS = {0: PLAIN, 1: CHANNELS_LAST}


class ComposableKernelReader(CommandReader):
    program = "_driver_offline"
    start = re.compile(r"conv_(?:fwd|bwd|wrw)_driver_offline(?:\.exe)?[\"']?\s+(?:[-\d]|\\)")

    def joined(self, command: str, line: str) -> str | None:
        unfinished = len(command.split()) <= len(_ARGUMENTS)
        return f"{command} {line}" if unfinished and re.fullmatch(r"[-\d\s]+", line) else None

    def decode(self, words: list[str], logged: bool) -> list[Decoded]:
        program, *arguments = words
        direction = _DIRECTIONS[program.split("_")[1]]
        # The driver that splits the reduction takes a grid size too, and is compiled for other types.
        splits = direction == BACKWARD_WEIGHTS and len(arguments) == len(_ARGUMENTS) + 1
        if len(arguments) != len(_ARGUMENTS) + splits:
            raise InvalidProblem(f"{program} takes {len(_ARGUMENTS)} integers, not {len(arguments)}: {_USAGE}")
        names = [*_ARGUMENTS, "desired_grid_size"]
        given = {name: values.integer(name, text) for name, text in zip(names, arguments, strict=False)}
        if given["layout"] not in _LAYOUTS:
            raise Unsupported(f"layout {given['layout']} is not supported; use 0 (NCHW) or 1 (NHWC)")
        layout = _LAYOUTS[given["layout"]]
        data_type = "f32" if direction == BACKWARD_WEIGHTS and not splits else "f16"
        weights_type = "f32" if direction == BACKWARD_WEIGHTS else "f16"
        problem = Conv(
            direction=direction,
            batch=given["N"],
            in_channels=given["C"],
            out_channels=given["K"],
            input=(given["Hi"], given["Wi"]),
            kernel=(given["Y"], given["X"]),
            stride=(given["Sy"], given["Sx"]),
            dilation=(given["Dy"], given["Dx"]),
            padding=(given["LeftPy"], given["LeftPx"]),
            padding_end=(given["RightPy"], given["RightPx"]),
            src_type=data_type,
            weights_type=weights_type,
            src_layout=layout,
            weights_layout=layout,
            dst_layout=layout,
        )
        return [Decoded(problem, (f"types {data_type}:{weights_type}:{data_type}, which the driver is compiled for",))]
