"""Hardware classes, targets and toolchains as messages."""

import dataclasses
import functools

from tunery.primitives.builds import Build, SolverEntry
from tunery.primitives.target import Hardware, Target, Toolchain
from tunery.primitives.wire import fields
from tunery.proto import results_pb2

MAX_THREADS = 1024
MAX_SOLVERS = 1000

_MAX_OPS = 200
_MAX_TOOLCHAIN_BYTES = 1 << 18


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


def build_to_proto(build: Build) -> results_pb2.Toolchain:
    message = toolchain_to_proto(build.toolchain)
    for solver in build.solvers:
        message.solvers.add(id=solver.id, revision=solver.revision, ops=solver.ops)
    return message


def build_from_proto(message: results_pb2.Toolchain) -> Build:
    serialized = message.SerializeToString()
    fields.number("the bytes of a toolchain", len(serialized), 0, _MAX_TOOLCHAIN_BYTES)
    return _build(serialized)


@functools.lru_cache(maxsize=64)  # every lookup brings one, and a fleet has few
def _build(serialized: bytes) -> Build:
    message = results_pb2.Toolchain.FromString(serialized)
    fields.number("the number of solvers", len(message.solvers), 0, MAX_SOLVERS)
    solvers = tuple(
        SolverEntry(
            fields.name("a solver", solver.id),
            fields.number("a revision", solver.revision),
            tuple(fields.name("an op", op) for op in solver.ops),
        )
        for solver in message.solvers
    )
    build = Build(toolchain_from_proto(message), solvers)
    fields.number("the number of ops", len(build.lineups), 0, _MAX_OPS)
    return build
