"""The layers that are timed, as benchdnn lines."""

from typing import NamedTuple

TYPES = {"f32": "--dt=f32", "bf16": "--dt=bf16", "int8": "--dt=u8:s8:u8 --attr-scales=wei:per_oc"}

_CONV = "--conv --dir=FWD_I --stag=axb --dtag=axb --bia-dt=f32 --attr-post-ops=relu {} "
_LINEAR = "--ip --dir=FWD_I --stag=ab --dtag=ab --bia-dt=f32 {} "
_FORWARD = {
    "3x3, 56x56x64, batch 8": _CONV + "mb8ic64ih56oc64kh3ph1",
    "3x3, 7x7x512": _CONV + "mb1ic512ih7oc512kh3ph1",
    "512x768 by 768x3072": _LINEAR + "mb512ic768oc3072",
    "1x16384 by 16384x256": _LINEAR + "mb1ic16384oc256",
    "3x3, 28x28x128": _CONV + "mb1ic128ih28oc128kh3ph1",
    "1x1, 14x14x1024, batch 8": _CONV + "mb8ic1024ih14oc256kh1",
    "128x3072 by 3072x768": _LINEAR + "mb128ic3072oc768",
    "1x4096 by 4096x4096": _LINEAR + "mb1ic4096oc4096",
}
_SCALED = 4  # the first that many
_BACKWARD = {
    "3x3, gradient of data": "--conv --dir=BWD_D --stag=axb --dtag=axb {} mb8ic128ih28oc128kh3ph1",
    "3x3, gradient of weights": "--conv --dir=BWD_W --stag=axb --wtag=axb --dtag=axb {} mb8ic128ih28oc128kh3ph1",
}
_TINY = {"3x3, 8x8x16": _CONV + "mb1ic16ih8oc16kh3ph1", "8x64 by 64x48": _LINEAR + "mb8ic64oc48"}


class Layer(NamedTuple):
    name: str
    type: str
    line: str


def layers(quick: bool) -> list[Layer]:
    found = []
    for dtype, flags in TYPES.items():
        lines = _TINY if quick else _FORWARD if dtype == "int8" else _FORWARD | _BACKWARD
        found += [Layer(name, dtype, line.format(flags)) for name, line in lines.items()]
    return found


def scaled_layers(quick: bool) -> list[Layer]:
    return [layer for layer in layers(quick) if layer.type == "f32"][:_SCALED]


def chain_layer(quick: bool) -> Layer:
    """Square, so that it can follow itself, and so short that starting and ending threads shows."""
    rows, width = (16, 128) if quick else (32, 512)
    line = f"--ip --dir=FWD_I --stag=ab --dtag=ab --attr-post-ops=tanh mb{rows}ic{width}oc{width}"
    return Layer(f"{rows}x{width} by {width}x{width}", "f32", line)
