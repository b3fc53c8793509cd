"""The process in which a worker calls an offered function. To the server it is a caller like any other."""

import contextlib
import os
import pkgutil
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import cast

from tunery.autotuning import answers
from tunery.autotuning.arguments import arguments_of
from tunery.autotuning.bench import DeviceLost
from tunery.autotuning.call import Call
from tunery.autotuning.claims import Claimant
from tunery.autotuning.offers import Order
from tunery.client.errors import Unavailable
from tunery.native.gpu.hardware import local_gpu, require
from tunery.primitives import wire
from tunery.primitives.errors import Error
from tunery.primitives.results import Answer
from tunery.primitives.user_kernel import UserKernel
from tunery.workers import link
from tunery.workers.child import failure_of, tie_to_parent

_TICK_SECONDS = 1.0


class _Pulse:
    """Tells the worker that this process lives, and whether it is tuning."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._due = connection, 0.0

    def tick(self) -> None:
        if time.monotonic() >= self._due:
            self._connection.send(True)
            self._due = time.monotonic() + _TICK_SECONDS

    @contextlib.contextmanager
    def tuning(self) -> Iterator[None]:
        self._connection.send(True)
        try:
            yield
        except DeviceLost as lost:
            if lost.trial:
                os._exit(1)  # the worker starts another process, which passes that config over
            raise
        finally:
            self._connection.send(False)


def _fulfil(order: Order, pulse: _Pulse) -> Answer:
    """Tunes every kernel that the function calls. The answer is for the one of its own name, or else the last."""
    task, found = order.task, list[Answer]()

    def settle(call: Call) -> Answer:
        options = replace(call.options, seconds=max(call.options.seconds, task.seconds))
        with pulse.tuning():
            found.append(_claim_patiently(replace(call, options=options), order, pulse.tick))
        return found[-1]

    answers.settle_through(settle)
    if order.device != "cpu" and (place := local_gpu(order.device).torch_device) != "cpu":
        require("torch").cuda.set_device(place)
    pkgutil.resolve_name(order.function)(**arguments_of(cast(UserKernel, task.problem).arguments))
    ours = [answer for answer in found if answer.target == task.target]
    if not ours:
        raise Error(f"{order.function} called no kernel that tunery tunes on {task.target.name}")
    return ([answer for answer in ours if answer.problem.offer == task.problem.offer] or ours)[-1]


def _claim_patiently(call: Call, order: Order, tick: Callable[[], None]) -> Answer:
    """As a worker does, it waits for a server that is away."""
    claimant = Claimant(call.device, call.compiler, order.task.target.threads if order.device == "cpu" else None, tick)
    while True:
        with contextlib.suppress(link.Unreachable, Unavailable):
            if answer := claimant.agree(call, order.server, force=order.force):
                return answer
            raise Error(f"the stored winner of {call} is not among its configs; --force replaces it")
        link.sleep(_TICK_SECONDS, tick)


def main() -> None:
    tie_to_parent(0)
    connection = Connection(int(sys.argv[1]))
    try:
        connection.send(wire.answer_to_result(_fulfil(connection.recv(), _Pulse(connection))).SerializeToString())
    except Exception as error:  # another package's code may raise anything
        connection.send(failure_of(error)[1])
    except SystemExit as exit:
        connection.send(f"it called sys.exit({exit.code!r})")


if __name__ == "__main__":
    main()
