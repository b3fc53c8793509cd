"""A two-core machine on a simulated clock, in the place of a kernel process, and the kinds of load that it can bear."""

import random
import types

from tunery.native.solver import Solver
from tunery.primitives.matmul import Matmul
from tunery.primitives.results import Choice
from tunery.workers.child import Checked
from tunery.workers.timing import Burst, turn_seconds

TIME_SLICE = 4000  # microseconds


class Threaded(Solver):
    id = "test.threaded"
    problem_type = Matmul

    def applies(self, problem, target):
        return True

    def space(self, problem, target):
        return {"threads": (1, 2), "tile": range(1, 13)}

    def default(self, problem, target):
        return {"threads": 2, "tile": 4}

    def plan(self, problem, target, config):
        raise NotImplementedError


def choice(threads, tile):
    return Choice(Threaded.id, 1, {"threads": threads, "tile": tile})


DEFAULT, BEST = choice(2, 4), choice(2, 6)


class Machine:
    """`load(machine, threads, microseconds)` turns an idle time into what a burst shows at that moment."""

    def __init__(self, load, seed=0, gain_per_tile=4, alone=1.8, hides_neighbours=False, has_baseline=False):
        self.now, self.seed, self.random, self.load = 0.0, seed, random.Random(seed), load
        self.in_finals, self.entrant = False, None
        self.device = types.SimpleNamespace(compile_seconds=0, hides_neighbours=hides_neighbours)
        self._gain_per_tile, self._alone, self._has_baseline = gain_per_tile, alone, has_baseline

    def idle_microseconds(self, entrant):
        if isinstance(entrant, str):
            return 150
        threads, tile = entrant.config["threads"], entrant.config["tile"]
        return (100 + abs(tile - 6) * self._gain_per_tile) * (self._alone if threads == 1 else 1)

    def time(self, entrant, patience, seconds, best, keep):
        self.entrant, self.in_finals = entrant, self.in_finals or len(keep) > 1
        microseconds = self.idle_microseconds(entrant) * self.random.uniform(1, 1.01)
        burst = self.load(self, 2 if isinstance(entrant, str) else entrant.config["threads"], microseconds)
        self.now += turn_seconds(burst.microseconds, seconds)
        return burst

    def check(self, choice, patience):
        return Checked(True, 0.0, "", 0)

    def baseline(self, beside):
        return ("library", ["eager"]) if self._has_baseline else None

    def peaks(self, threads):
        return {}

    def open(self, problem, target):
        pass

    def close(self):
        pass


def idle(machine, threads, microseconds):
    return Burst((microseconds,))


def housekeeping(machine, threads, microseconds):
    """An idle virtual machine: a little scatter, and now and then an interruption."""
    if machine.random.random() < 0.15:
        return Burst((microseconds * machine.random.uniform(1, 5),), disturbed=True)
    return Burst((microseconds * machine.random.uniform(1, 1.04),))


def hogs(machine, threads, microseconds):
    """Both cores are taken. A lone thread's turn often fits its time slice, and a team's seldom does."""
    if machine.random.random() < (0.7 if threads == 1 else 0.03):
        return Burst((microseconds * machine.random.uniform(1, 1.3),), crowded=True)
    return Burst((microseconds + TIME_SLICE * machine.random.uniform(0.5, 2),), disturbed=True, crowded=True)


def uncounted_hogs(machine, threads, microseconds):
    """The same where only the waits are counted, as when the hogs are threads of the worker's own process."""
    burst = hogs(machine, threads, microseconds)
    return Burst(burst.samples, burst.disturbed)


def bursts(machine, threads, microseconds):
    period = random.Random(machine.seed).uniform(0.02, 0.3)
    return (hogs if machine.now // period % 2 == machine.seed % 2 else idle)(machine, threads, microseconds)


def sibling(machine, threads, microseconds):
    """A program on the other hyperthread of the second core, for which nobody waits."""
    return Burst((microseconds * (1.9 if threads == 2 else 1),), crowded=True)


def guest(machine, threads, microseconds):
    """Another virtual machine there, which no count shows."""
    return Burst((microseconds * (1.5 if threads == 2 else 1),))


def steal(machine, threads, microseconds):
    """The hypervisor keeps taking the second core away, which no count shows."""
    stalled = threads == 2 and machine.random.random() < 0.9
    return Burst((microseconds + stalled * TIME_SLICE,))


def only_in_finals(load):
    return lambda machine, *timed: (load if machine.in_finals else idle)(machine, *timed)


def only_in_search(load):
    return lambda machine, *timed: (idle if machine.in_finals else load)(machine, *timed)
