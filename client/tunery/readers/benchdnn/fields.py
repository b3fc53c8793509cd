"""What several of benchdnn's drivers read alike."""

from typing import Any

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.layouts import ANY, is_layout
from tunery.primitives.problem import FORWARD, Problem
from tunery.primitives.spelling import NORM_FLAGS
from tunery.readers.benchdnn import shapes
from tunery.readers.benchdnn.settings import Settings

FORWARD_ONLY = {"FWD_D": FORWARD, "FWD_I": FORWARD, "FWD_B": FORWARD}
ACTIVATION_KEYS = ("mb", "ic", *shapes.SPATIAL_KEYS)


def normalization(op: str, settings: Settings, directions: dict[str, str], letters: str) -> dict[str, Any]:
    flags = settings.text("flags").upper().replace("S", "CH")
    if others := set(flags) - set(letters):
        failure = Unsupported if others == {"A"} else InvalidProblem
        raise failure(f"{op} with the flag {min(others)} is not supported; its flags are {letters}")
    return {
        "direction": settings.direction(op, directions),
        "training": settings.text("dir").upper() != "FWD_I",
        **{NORM_FLAGS[letter]: True for letter in flags},
    }


def require_layout(problem: Problem, tensor: str, tag: str) -> None:
    spec = problem.tensors.get(tensor)
    if spec and tag != ANY and not is_layout(tag, spec.layout, spec.shape):
        raise Unsupported(f"{problem.op} with {tensor} in layout {tag} is not supported; it is {spec.layout}")
