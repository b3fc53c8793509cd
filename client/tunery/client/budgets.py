"""Divides a job's time among its problems."""

import math
from collections.abc import Iterable

from tunery.primitives.problem import Problem
from tunery.primitives.workload import Workload

MAX_SECONDS = 3600
_FLOOR = 0.25  # of the even share, for a problem however little it was called


def budgets(problems: Iterable[Problem], seconds: float) -> list[float]:
    """`seconds` each, except that problems with logged times share theirs by where the time went."""
    logged = problems.logged_milliseconds if isinstance(problems, Workload) else {}
    timed = {problem: logged[problem] for problem in problems if problem in logged}
    total = math.fsum(timed.values())
    if not 0 < total < math.inf:
        return [seconds for _ in problems]
    spare = (1 - _FLOOR) * seconds * len(timed)
    shares = {problem: _FLOOR * seconds + spare * time / total for problem, time in timed.items()}
    return [min(float(f"{shares[problem]:.3g}"), MAX_SECONDS) if problem in shares else seconds for problem in problems]
