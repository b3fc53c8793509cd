"""A plan for a layer at any size, from the answers for the few problems that stand for it."""

import bisect
import contextlib
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tunery.graph.constants import Array
from tunery.graph.layers import Form
from tunery.graph.sizes import Symbolic, Values, shape_at
from tunery.native import tensors
from tunery.native.plan import NativePlan
from tunery.native.registry import find_solver, solvers_for
from tunery.native.resizing import with_cache_length, with_fewer_rows
from tunery.native.solver import Solver
from tunery.primitives.dtypes import TYPE_BYTES
from tunery.primitives.errors import InvalidConfig, InvalidProblem, Unsupported
from tunery.primitives.problem import Problem
from tunery.primitives.results import Answer, Config
from tunery.primitives.target import Target
from tunery.runtime.answers import Answers
from tunery.runtime.packing import Packing, on_packing
from tunery.runtime.recent import Recent

# A winner says little about a problem with this many times less work, and may waste threads on one with more.
_REACH = 8
_FLOPS_TO_FILL_A_THREAD = 25e6  # a winner with this much work for every thread suits all larger problems too
_PLANS_PER_FORM = 32
# A form by rows is planned ahead for each of these, and takes the first that is enough down to the rows that arrive.
_MOST_ROWS = (1, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 4096, 16384)
_TOKENS_PER_CONFIG = 64  # by which a cache grows before its layers choose their configs again


@dataclass(frozen=True)
class Planned:
    """`packing` is None unless it packs weights. With `rows`, the plan runs only that many of the problem's.

    One that is `regrown` runs at another length of the problem's cache.
    """

    problem: Problem
    plan: NativePlan
    packing: Packing | None
    rows: int | None = None
    regrown: bool = False

    def takes(self, name: str, nbytes: int) -> bool:
        """Whether a buffer has the right size. Its layout has no blocks."""
        spec = self.problem.tensors[name]
        first, *others = spec.shape
        return self.regrown or nbytes == min(first, self.rows or first) * math.prod(others) * TYPE_BYTES[spec.type]

    def pack(self, arrays: Mapping[str, Array]) -> object:
        specs = self.problem.inputs
        return self.plan.pack({name: tensors.checked(name, array, specs[name]) for name, array in arrays.items()})


class Choices:
    """Thread-safe. It remembers its latest plans: most layers of a decoder are the same from one token to the next."""

    def __init__(self, target: Target, forms: Iterable[Form], example: Values, answers: Answers) -> None:
        self._target = target
        self._answers = {form: [answers[problem] for problem in form.stand_ins(example)] for form in forms}
        self._ahead: dict[Hashable, Planned] = {}
        self._plans: Recent[Hashable, Planned] = Recent(len(self._answers) * _PLANS_PER_FORM)
        self._latest: Recent[Hashable, Planned] = Recent(len(self._answers) * _PLANS_PER_FORM)

    def leading(self, form: Form) -> Answer | None:
        """The answer for the largest problem that stands for the form. It decides how the weights are packed."""
        return self._answers[form][-1] if self._answers[form] else None

    def planned(self, form: Form, problem: Problem, packings: tuple[Packing, ...]) -> Planned:
        """On one of the `packings` if the solver can. `problem` is the form at some sizes."""
        return self._plans.get((problem, packings), lambda: self._plan(form, problem, packings))

    def at(self, form: Form, values: Values, packings: tuple[Packing, ...]) -> Planned:
        """As `planned`. Raises InvalidProblem for sizes that no kernel takes."""
        numbers = shape_at(form.sizes, values)

        def plan() -> Planned:
            ready = None
            if form.by_rows and numbers:
                ready = self._for_rows(form, numbers[0], packings)
            elif form.cache:
                ready = self._for_cache(form, form.cache, values)
            return ready or self.planned(form, form.at(values), packings)

        return self._latest.get((form, numbers, packings), plan)

    def plan_ahead(self, form: Form, packings: tuple[Packing, ...]) -> None:
        """Chooses the configs for all numbers of rows, which would otherwise hold up a call."""
        for most in _MOST_ROWS if form.by_rows and form.sizes else ():
            if (form, most, packings) not in self._ahead:
                with contextlib.suppress(InvalidProblem):
                    self._ahead[form, most, packings] = self._plan(form, form.at_rows(most), packings)

    def _for_rows(self, form: Form, rows: int, packings: tuple[Packing, ...]) -> Planned | None:
        if not 0 < rows <= _MOST_ROWS[-1]:
            return None
        most = _MOST_ROWS[bisect.bisect_left(_MOST_ROWS, rows)]
        larger = self._ahead.get((form, most, packings))
        if larger is None or rows == most:
            return larger
        plan = with_fewer_rows(larger.plan, rows)
        return Planned(larger.problem, plan, larger.packing, rows) if plan else None

    def _for_cache(self, form: Form, cache: Symbolic, values: Values) -> Planned | None:
        """Decoding meets a new length with every token."""
        if (length := cache.at(values)) < 2:
            return None
        others = shape_at((size for size in form.sizes if size != cache), values)
        key = form, others, length // _TOKENS_PER_CONFIG
        first = self._plans.get(key, lambda: self._plan(form, form.at(values), ()))
        plan = with_cache_length(first.plan, length)
        return Planned(first.problem, plan, None, regrown=True) if plan else None

    def _plan(self, form: Form, problem: Problem, packings: tuple[Packing, ...]) -> Planned:
        for solver, config in self._candidates(form, problem):
            packing = None
            if problem.packed_inputs:
                config, packing = on_packing(solver, problem, self._target, config, packings)
            plan = solver.plan(problem, self._target, config)
            if isinstance(plan, NativePlan):  # a plug-in's may be one that only Python can call
                return Planned(problem, plan, packing)
        raise Unsupported(f"no native kernel runs this {problem.op}")

    def _candidates(self, form: Form, problem: Problem) -> Iterator[tuple[Solver[Any], Config]]:
        """The best first."""
        nearest = min(self._answers[form], key=lambda answer: abs(math.log(_ratio(problem, answer))), default=None)
        if nearest and nearest.problem == problem:
            yield find_solver(nearest.solver, problem, self._target), nearest.config
        elif nearest and nearest.match != "default" and _reaches(nearest, problem, self._target):
            with contextlib.suppress(InvalidConfig):
                solver = find_solver(nearest.solver, problem, self._target)
                yield solver, solver.adapt(problem, self._target, nearest.config)
        for solver in solvers_for(problem, self._target):
            yield solver, solver.default(problem, self._target)


def _ratio(problem: Problem, answer: Answer) -> float:
    return (problem.flops or problem.nbytes) / (answer.problem.flops or answer.problem.nbytes)


def _reaches(answer: Answer, problem: Problem, target: Target) -> bool:
    ratio = _ratio(problem, answer)
    return ratio >= 1 / _REACH and (ratio <= _REACH or answer.problem.flops >= _FLOPS_TO_FILL_A_THREAD * target.threads)
