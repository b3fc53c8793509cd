"""What shape inference takes for granted about symbolic sizes, to be checked for each new set of them."""

from collections.abc import Iterator

from tunery.graph.sizes import Shape, Size, Symbolic, Values, size_at, symbol
from tunery.primitives.errors import Unsupported


class Assumptions:
    def __init__(self) -> None:
        self._zero: dict[Symbolic, None] = {}
        self._not_negative: dict[Symbolic, None] = {}

    def equal(self, first: Size, second: Size) -> Size:
        """Returns the simpler one."""
        if isinstance(difference := first - second, Symbolic):
            self._zero[difference] = None
        elif difference:
            raise Unsupported("its sizes do not fit")
        return second if isinstance(second, int) else first

    def ordered(self, low: Size, high: Size) -> None:
        if isinstance(difference := high - low, Symbolic):
            self._not_negative[difference] = None
        elif difference < 0:
            raise Unsupported("its sizes do not fit")

    def broadcast(self, *shapes: Shape) -> Shape:
        """A symbolic size is taken not to be the one that is repeated."""
        result: list[Size] = [1] * max(map(len, shapes))
        for shape in shapes:
            for axis, size in enumerate(shape, len(result) - len(shape)):
                if size != 1:
                    result[axis] = size if result[axis] == 1 else self.equal(result[axis], size)
        return tuple(result)

    def hold(self, values: Values) -> bool:
        try:
            are_equal = not any(size_at(size, values) for size in self._zero)
            return are_equal and all(size_at(size, values) >= 0 for size in self._not_negative)
        except ZeroDivisionError:
            return False

    def solutions(self, names: list[str]) -> Iterator[tuple[str, Size]]:
        """Each of these symbols that an equality gives as a sum of others, or as a number."""
        for difference in self._zero:
            for name in names:
                for rest in (symbol(name) - difference, symbol(name) + difference):
                    terms = rest.terms if isinstance(rest, Symbolic) else (((), rest),)
                    are_others = all(each in names and each != name for factors, _ in terms for each in factors)
                    if are_others and all(coefficient > 0 for _, coefficient in terms):
                        yield name, rest
