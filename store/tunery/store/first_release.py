"""A client of tunery 0.1.0 fails on a listing with a problem that came later, so it is shown none of those."""

from typing import Any

from sqlalchemy import ColumnElement, and_, exists

from tunery.primitives.builds import FIRST_CPU_SOLVERS
from tunery.store.tables import problems

_OPS = sorted({op for solver in FIRST_CPU_SOLVERS for op in solver.ops})


def can_read(of: Any) -> ColumnElement[bool]:
    """`of` is the table of results. It knew no 16-bit weights under f32, nor what only `compressed` runs."""
    known = problems.alias()
    same_width = [~known.c.descriptor.contains(f"--dt=f32:{weights}") for weights in ("bf16", "f16")]
    is_known = known.c.op.in_(_OPS) & ((known.c.flops == 0) | (known.c.direction != "fwd") | and_(*same_width))
    return and_(exists().where(known.c.key == of.c.key, is_known), of.c.solver != "compressed")
