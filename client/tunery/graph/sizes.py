"""Sizes that may be known only at run time.

They are polynomials in one normal form, so sizes that compare equal are equal at every run. Sizes that compare unequal
may still happen to be equal, which costs an optimization and never a result.
"""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

Size: TypeAlias = "int | Symbolic"
Shape: TypeAlias = tuple[Size, ...]
Values: TypeAlias = Mapping[str, int]  # of the symbols, for one run

FUNCTIONS: dict[str, Callable[..., int]] = {"floor_div": operator.floordiv, "mod": operator.mod, "min": min, "max": max}


@dataclass(frozen=True)
class _Call:
    """What no polynomial expresses. It counts as one more symbol."""

    function: str
    operands: Shape

    def __repr__(self) -> str:
        return f"{self.function}{self.operands}"


_Monomial: TypeAlias = tuple["str | _Call", ...]


@dataclass(frozen=True)
class Symbolic:
    """A sum of products, each with its coefficient. Arithmetic gives a plain `int` whenever no symbol is left."""

    terms: tuple[tuple[_Monomial, int], ...]

    def at(self, values: Values) -> int:
        total = 0
        for factors, product in self.terms:
            for factor in factors:
                if isinstance(factor, str):
                    product *= values[factor]
                else:
                    product *= FUNCTIONS[factor.function](*shape_at(factor.operands, values))
            total += product
        return total

    @cached_property
    def _hash(self) -> int:
        return hash(self.terms)

    def __hash__(self) -> int:
        return self._hash

    def __add__(self, other: Size) -> Size:
        return _sum((*self.terms, *_terms(other)))

    def __mul__(self, other: Size) -> Size:
        return _sum((a + b, m * n) for a, m in self.terms for b, n in _terms(other))

    def __sub__(self, other: Size) -> Size:
        return self + other * -1

    def __rsub__(self, other: Size) -> Size:
        return self * -1 + other

    def __floordiv__(self, other: Size) -> Size:
        return call("floor_div", self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return call("floor_div", other, self)

    def __radd__(self, other: Size) -> Size:
        return self + other

    def __rmul__(self, other: Size) -> Size:
        return self * other

    def __repr__(self) -> str:
        return " + ".join(
            "*".join(map(str, factors if coefficient == 1 and factors else (coefficient, *factors)))
            for factors, coefficient in self.terms
        )


def symbol(name: str) -> Symbolic:
    return Symbolic((((name,), 1),))


def call(function: str, *operands: Size) -> Size:
    """One of FUNCTIONS."""
    if is_static(operands):
        return FUNCTIONS[function](*operands)
    if function == "floor_div" and (quotient := _exact_quotient(*operands)) is not None:
        return quotient
    return Symbolic((((_Call(function, operands),), 1),))


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def is_static(sizes: Iterable[Size]) -> bool:
    return not any(isinstance(size, Symbolic) for size in sizes)


def size_at(size: Size, values: Values) -> int:
    return size.at(values) if isinstance(size, Symbolic) else size


def shape_at(shape: Iterable[Size], values: Values) -> tuple[int, ...]:
    return tuple([size.at(values) if isinstance(size, Symbolic) else size for size in shape])


def _terms(size: Size) -> tuple[tuple[_Monomial, int], ...]:
    return size.terms if isinstance(size, Symbolic) else (((), size),)


def _sum(terms: Iterable[tuple[_Monomial, int]]) -> Size:
    coefficients: Counter[_Monomial] = Counter()
    for factors, coefficient in terms:
        coefficients[tuple(sorted(factors, key=repr))] += coefficient
    kept = sorted((term for term in coefficients.items() if term[1]), key=repr)
    return Symbolic(tuple(kept)) if any(factors for factors, _ in kept) else coefficients[()]


def _exact_quotient(dividend: Size, divisor: Size) -> "Size | None":
    """Where the divisor is the dividend itself, or is one product that divides every term."""
    if dividend == divisor:
        return 1
    (factors, coefficient), *others = _terms(divisor)
    if others or not coefficient or math.gcd(*(multiple for _, multiple in _terms(dividend))) % coefficient:
        return None
    if not all(Counter(factors) <= Counter(term) for term, _ in _terms(dividend)):
        return None
    return _sum(
        (tuple((Counter(term) - Counter(factors)).elements()), multiple // coefficient)
        for term, multiple in _terms(dividend)
    )
