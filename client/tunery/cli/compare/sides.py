"""Finds what the two names stand for, and pairs their winners."""

import collections
import contextlib
import dataclasses
import os
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tunery.client.bundle import read_bundle
from tunery.client.connection import Connection
from tunery.client.embedded import Embedded
from tunery.client.requests import hardware_names
from tunery.native.registry import toolchain
from tunery.primitives import wire
from tunery.primitives.errors import Error
from tunery.primitives.results import Answer
from tunery.primitives.target import Target, Toolchain
from tunery.primitives.workload import Workload
from tunery.proto.tuning_pb2 import GetOverviewRequest, PairResultsRequest
from tunery.reports.comparison import Pair, build_name
from tunery.transport.channel import Endpoint

Side = Toolchain | Target

_KEYS_A_REQUEST = 10_000
_PAGE_SIZE = 1000


@dataclass(frozen=True)
class Paired:
    pairs: Sequence[Pair]
    unpaired: int  # of the workload's problems, or without one of the old side's winners

    @property
    def is_upgrade(self) -> bool:
        return self.pairs[0].old.target == self.pairs[0].new.target


def choices(arguments: Namespace) -> list[Side]:
    with _connect(arguments) as connection:
        return _stored_sides(connection)


def name_of(side: Side) -> str:
    return side.name if isinstance(side, Target) else build_name(side)


def pair(arguments: Namespace, workload: Workload | None) -> Paired:
    old, new, classes = arguments.old, arguments.new, hardware_names(arguments.hardware)
    calls: collections.Counter[str] = collections.Counter()
    for problem, count in workload.counts.items() if workload else ():
        calls[problem.key] += count
    if any(os.path.isfile(name) or name.lower().endswith(".json") or "/" in name for name in (old, new)):  # noqa: PTH113
        paired = _pair_bundles(_latest(read_bundle(old), classes), _latest(read_bundle(new), classes))
    else:
        with _connect(arguments) as connection:
            paired = _pair_stored(connection, _request(connection, old, new, classes), list(calls))
    if calls:
        wanted = [each for each in paired.pairs if each.old.problem.key in calls]
        pairs = [dataclasses.replace(each, calls=calls[each.old.problem.key]) for each in wanted]
        paired = Paired(pairs, len(calls.keys() - {each.old.problem.key for each in pairs}))
    if not paired.pairs:
        raise Error(f"no problem has a winner in both {old} and {new}; after an upgrade, run `tunery retune --stale`")
    return paired


def _latest(answers: Iterable[Answer], classes: Sequence[str]) -> dict[tuple[str, Target], Answer]:
    """An export after an upgrade holds the old build's winners as well as the new one's."""
    starts = tuple(name.lower() for name in classes) or ("",)
    chosen = (answer for answer in answers if answer.target.hardware.name.startswith(starts))
    by_age = sorted(chosen, key=lambda answer: answer.measured_at.timestamp() if answer.measured_at else 0)
    return {(answer.problem.key, answer.target): answer for answer in by_age}


def _pair_bundles(old: Mapping[tuple[str, Target], Answer], new: Mapping[tuple[str, Target], Answer]) -> Paired:
    """Bundles that share no target come from two machines."""
    old_targets, new_targets = ({target for _, target in side} for side in (old, new))
    counterparts = {target: target for target in old_targets & new_targets}
    if old and new and not counterparts:
        if len(old_targets) > 1 or len(new_targets) > 1:
            raise Error("the bundles share no target, and one has several; import them and compare two targets")
        counterparts = {old_targets.pop(): new_targets.pop()}
    pairs = [
        Pair(answer, new[key, counterparts[target]])
        for (key, target), answer in old.items()
        if target in counterparts and (key, counterparts[target]) in new
    ]
    return Paired(pairs, len(old) - len(pairs))


@contextlib.contextmanager
def _connect(arguments: Namespace) -> Iterator[Connection]:
    server = Endpoint(arguments.server, arguments.token, arguments.ca_file) if arguments.server else Embedded()
    with contextlib.closing(Connection(server)) as connection:
        yield connection


def _stored_sides(connection: Connection) -> list[Side]:
    overview = connection.call("GetOverview", GetOverviewRequest())
    targets = [wire.target_from_proto(each.target) for each in overview.targets if each.tuned or each.stale]
    return [*map(wire.toolchain_from_proto, overview.toolchains), *targets]


def _request(connection: Connection, old_name: str, new_name: str, classes: Sequence[str]) -> PairResultsRequest:
    stored = _stored_sides(connection)
    old, new = _resolve(old_name, stored), _resolve(new_name, stored)
    if isinstance(old, Toolchain) and isinstance(new, Toolchain):
        builds = {"old": wire.toolchain_to_proto(old), "new": wire.toolchain_to_proto(new)}
        return PairResultsRequest(builds=PairResultsRequest.Builds(**builds, hardware_classes=classes))
    if isinstance(old, Target) and isinstance(new, Target):
        targets = {"old": wire.target_to_proto(old), "new": wire.target_to_proto(new)}
        return PairResultsRequest(targets=PairResultsRequest.Targets(**targets, every_problem=True))
    raise Error(f"one of {old_name} and {new_name} is a build, and the other a hardware class")


def _resolve(given: str, stored: Sequence[Side]) -> Side:
    """A build also goes by its version of tunery, and anything by a part of its name that nothing else has."""
    name = given.strip().lower()
    if name == "current":
        return toolchain()
    exact = [side for side in stored if name in (name_of(side).lower(), getattr(side, "tunery_version", None))]
    fitting = {name_of(side): side for side in exact or stored if exact or name in name_of(side).lower()}
    if not fitting:
        raise Error(f"{given!r} is no bundle, and no build or hardware class with results; `tunery compare` lists them")
    if len(fitting) > 1:
        raise Error(f"{given!r} could be any of {', '.join(fitting)}")
    return fitting.popitem()[1]


def _pair_stored(connection: Connection, request: PairResultsRequest, keys: Sequence[str]) -> Paired:
    pairs: list[Pair] = []
    request.page_size = _PAGE_SIZE
    for start in range(0, len(keys) or 1, _KEYS_A_REQUEST):
        request.keys[:] = keys[start : start + _KEYS_A_REQUEST]
        while True:
            page = connection.call("PairResults", request)
            pairs += map(Pair.from_proto, page.pairs)
            request.page_token = page.next_page_token
            if not page.next_page_token:
                break
    return Paired(pairs, page.unpaired)
