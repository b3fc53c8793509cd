"""Where a client's candidates come from: its own server, a shared one that may be away, or a bundle."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from time import monotonic
from typing import Protocol

from tunery.client.connection import Connection
from tunery.client.disk_cache import DiskCache, Offers
from tunery.client.errors import Refused, ServiceWarning, Unavailable
from tunery.primitives import wire
from tunery.primitives.builds import Build
from tunery.primitives.problem import Problem
from tunery.primitives.results import Answer
from tunery.primitives.target import Target
from tunery.proto import tuning_pb2

RETRY_SECONDS = 10  # how long a server that failed is left alone
_BATCH = 1000
_SECONDS_PER_PROBLEM = 0.01  # added to the deadline, since a miss costs the server a search
_CALLERS_FAULTS = ("UNAUTHENTICATED", "PERMISSION_DENIED", "INVALID_ARGUMENT")


class CandidateSource(Protocol):
    def offers(self, problems: Sequence[Problem]) -> dict[str, Offers]:
        """Ranked candidates by key. A key is absent where the source cannot say."""


class ServerSource:
    """Asks a server, and unless given `seconds` waits as long as it takes."""

    def __init__(self, connection: Connection, target: Target, build: Build, tune_misses: bool) -> None:
        self._connection = connection
        self._request = tuning_pb2.LookupRequest(
            target=wire.target_to_proto(target), toolchain=wire.build_to_proto(build), tune_misses=tune_misses
        )

    def offers(self, problems: Sequence[Problem], seconds: float | None = None) -> dict[str, Offers]:
        found: dict[str, Offers] = {}
        for start in range(0, len(problems), _BATCH):
            batch = problems[start : start + _BATCH]
            request = tuning_pb2.LookupRequest()
            request.CopyFrom(self._request)
            for problem in batch:
                request.queries.add(problem=wire.problem_to_proto(problem), key=problem.key)
            if seconds is None:
                reply = self._connection.call("Lookup", request)
            else:
                reply = self._connection.call_once("Lookup", request, seconds + _SECONDS_PER_PROBLEM * (len(batch) - 1))
            found.update(zip((problem.key for problem in batch), reply.answers, strict=False))
        return found


class ImpatientSource:
    """Gives a server a short time to answer, and does without it for a while if it does not."""

    def __init__(self, server: ServerSource, cache: DiskCache, seconds: float) -> None:
        self._server = server
        self._cache = cache
        self._seconds = seconds
        self._retry_at = 0.0
        self._is_down = False

    def offers(self, problems: Sequence[Problem]) -> dict[str, Offers]:
        if monotonic() >= self._retry_at:
            try:
                found = self._server.offers(problems, self._seconds)
            except (Unavailable, Refused) as error:
                if isinstance(error, Refused) and error.code in _CALLERS_FAULTS:
                    raise
                self._note_outage(error)
            else:
                self._is_down = False
                self._cache.store(found)
                return found
        return self._cache.load(problem.key for problem in problems)

    def _note_outage(self, error: Exception) -> None:
        self._retry_at = monotonic() + RETRY_SECONDS
        was_down, self._is_down = self._is_down, True
        if not was_down:
            warnings.warn(f"{error}; using cached answers and defaults", ServiceWarning, stacklevel=6)


class BundleSource:
    """Offers a problem's winners on this hardware class: this target's first, and of those the soundest and latest."""

    def __init__(self, path: Path, target: Target) -> None:
        from tunery.client.bundle import read_bundle

        def rank(answer: Answer) -> tuple[bool, bool, bool, float]:
            moment = answer.measured_at.timestamp() if answer.measured_at else 0
            return answer.target != target, answer.restricted, answer.disturbed, -moment

        self._offers: dict[str, Offers] = defaultdict(Offers)
        for answer in sorted(read_bundle(path, target.hardware), key=rank):
            match = tuning_pb2.MATCH_EXACT if answer.target == target else tuning_pb2.MATCH_NEAREST
            self._offers[answer.problem.key].candidates.add(match=match, winner=wire.answer_to_proto(answer))
        if not self._offers:
            message = f"{path} has no answers for {target.hardware.name}; using defaults"
            warnings.warn(message, ServiceWarning, stacklevel=4)

    def offers(self, problems: Sequence[Problem]) -> dict[str, Offers]:
        return {problem.key: self._offers[problem.key] for problem in problems if problem.key in self._offers}
