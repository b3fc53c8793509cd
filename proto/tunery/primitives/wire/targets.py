"""Hardware classes, targets and toolchains as messages."""

import dataclasses

from tunery.primitives.target import Hardware, Target, Toolchain
from tunery.primitives.wire import fields
from tunery.proto import results_pb2

MAX_THREADS = 1024


def hardware_to_proto(hardware: Hardware) -> results_pb2.Hardware:
    return results_pb2.Hardware(**dataclasses.asdict(hardware))


def hardware_from_proto(message: results_pb2.Hardware) -> Hardware:
    return Hardware(
        fields.name("the hardware's device", message.device),
        fields.name("the hardware's model", message.model, required=False),
        fields.name("the hardware's instruction set", message.isa),
        fields.number("l1_bytes", message.l1_bytes),
        fields.number("l2_bytes", message.l2_bytes),
        fields.number("l3_bytes", message.l3_bytes),
    )


def target_to_proto(target: Target) -> results_pb2.Target:
    hardware = hardware_to_proto(target.hardware)
    return results_pb2.Target(hardware=hardware, threads=target.threads, cold_weights=target.cold_weights)


def target_from_proto(message: results_pb2.Target) -> Target:
    hardware = hardware_from_proto(message.hardware)
    return Target(hardware, fields.number("threads", message.threads, 1, MAX_THREADS), message.cold_weights)


def toolchain_to_proto(toolchain: Toolchain) -> results_pb2.Toolchain:
    return results_pb2.Toolchain(**dataclasses.asdict(toolchain))


def toolchain_from_proto(message: results_pb2.Toolchain) -> Toolchain:
    return Toolchain(
        fields.name("the toolchain's compiler", message.compiler),
        fields.name("the compiler's version", message.compiler_version, required=False),
        fields.name("the toolchain's solver set", message.solver_set),
        fields.name("tunery's version", message.tunery_version, required=False),
    )


def build_of(toolchain: Toolchain) -> str:
    """What toolchains share if their timings stand for each other. A winner of another build is stale."""
    return f"{toolchain.solver_set} {toolchain.compiler} {toolchain.compiler_version.partition('.')[0]}"
