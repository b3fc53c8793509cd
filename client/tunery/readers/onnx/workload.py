"""The problems of a model: those at fixed sizes, or else the ones that a session asks for."""

import itertools
import math
from collections.abc import Mapping

from tunery.graph.builder import Settings
from tunery.graph.layers import Form
from tunery.graph.schedule import schedule
from tunery.graph.sizes import Values
from tunery.primitives import checks
from tunery.primitives.errors import InvalidProblem
from tunery.primitives.problem import Problem
from tunery.primitives.workload import Workload
from tunery.readers.collector import Collector, Place, one_line
from tunery.readers.onnx.dimensions import Dimensions
from tunery.readers.onnx.loading import outline
from tunery.readers.onnx.model import infer
from tunery.readers.onnx.protos import names_read
from tunery.readers.onnx.translation import translate
from tunery.readers.reader import Source

_MOST_COMBINATIONS = 256


def workload_of(content: bytes, source: Source) -> Workload:
    proto = outline(content, source.name).proto
    given = {name: _sizes(name, size) for name, size in source.dimensions.items()}
    fixed = {name: given[name][0] for name, size in source.dimensions.items() if not isinstance(size, tuple | list)}
    model = infer(proto, None if Dimensions.of(proto.graph, fixed).places else fixed)
    places = model.dimensions.places
    example = model.dimensions.usual() | {name: given[name][-1] for name in places if any(given.get(name, ()))}
    read = {name for operator in model.operators for name in names_read(operator)}
    ends = [name for operator in model.operators for name in operator.output[:1] if name not in read]
    lowered = schedule(translate(model, [*model.outputs, *ends], example), Settings())
    forms = dict.fromkeys(layer.form for layer in lowered.layers)
    unsized = [name for name, (_, axis) in places.items() if name not in given and axis]
    if any(depends_on(form, example, unsized) for form in forms):
        flags = " ".join(f"--dim {name}=SIZE" for name in Dimensions.of(proto.graph, {}).places if name not in given)
        raise InvalidProblem(one_line(f"{source.name} has dynamic dimensions; fix them with {flags} (or dimensions=)"))
    ranges = {name: given[name] for name in places if any(given.get(name, ()))}
    problems = {form: _stand_ins(form, example, ranges) for form in forms}
    collector = Collector()
    for layer in lowered.layers:
        for problem in problems[layer.form]:
            collector.tally(problem, 0, layer.node.name).count += 1
    for label, reason in lowered.left_out():
        collector.skip(Place(source.name, 0), label, f"{label}: {reason}").count += 1
    return collector.workload()


def depends_on(form: Form, example: Values, names: list[str]) -> bool:
    """Whether the problems that stand for it change with these symbols."""
    try:
        return form.stand_ins(example) != form.stand_ins({**example, **{name: 2 * example[name] for name in names}})
    except InvalidProblem:
        return True


def _sizes(name: str, given: int | tuple[int, int]) -> list[int]:
    """A range's ends, and the powers of two between them."""
    if not isinstance(given, tuple | list):
        return [checks.integer(name, given, 0)]
    if len(given) != 2:
        raise InvalidProblem(one_line(f"the range of {name} must be its least and its greatest size, not {given!r}"))
    least = checks.integer(f"the least size of {name}", given[0], 1)
    most = checks.integer(f"the greatest size of {name}", given[1], least)
    return sorted({least, most, *(1 << power for power in range(least.bit_length(), most.bit_length()))})


def _stand_ins(form: Form, example: Values, ranges: Mapping[str, list[int]]) -> list[Problem]:
    ranges = {name: sizes for name, sizes in ranges.items() if depends_on(form, example, [name])}
    if math.prod(map(len, ranges.values())) > _MOST_COMBINATIONS:
        raise InvalidProblem(
            one_line(f"the ranges of {', '.join(ranges)} give over {_MOST_COMBINATIONS} sets of sizes")
        )
    examples = ({**example, **dict(zip(ranges, sizes, strict=True))} for sizes in itertools.product(*ranges.values()))
    return list(dict.fromkeys(problem for each in examples for problem in form.stand_ins(each)))
