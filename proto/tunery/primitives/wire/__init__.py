"""To and from the messages of `tunery.v1`. Whatever comes from a message is validated, and a fault is an `Error`."""

from tunery.primitives.builds import build_of
from tunery.primitives.wire.fields import InvalidMessage, enum_name, enum_number
from tunery.primitives.wire.problems import problem_from_proto, problem_to_proto
from tunery.primitives.wire.results import (
    answer_from_proto,
    answer_from_result,
    answer_to_proto,
    answer_to_result,
    check_winner,
    choice_from_proto,
    choice_to_proto,
    clean_trial,
    trial_from_proto,
    trial_to_proto,
)
from tunery.primitives.wire.targets import (
    build_from_proto,
    build_to_proto,
    hardware_from_proto,
    hardware_to_proto,
    target_from_proto,
    target_to_proto,
    toolchain_from_proto,
    toolchain_to_proto,
)

__all__ = [
    "InvalidMessage",
    "answer_from_proto",
    "answer_from_result",
    "answer_to_proto",
    "answer_to_result",
    "build_from_proto",
    "build_of",
    "build_to_proto",
    "check_winner",
    "choice_from_proto",
    "choice_to_proto",
    "clean_trial",
    "enum_name",
    "enum_number",
    "hardware_from_proto",
    "hardware_to_proto",
    "problem_from_proto",
    "problem_to_proto",
    "target_from_proto",
    "target_to_proto",
    "toolchain_from_proto",
    "toolchain_to_proto",
    "trial_from_proto",
    "trial_to_proto",
]
