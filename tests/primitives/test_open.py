"""Shared code asks a problem or a registry, and never which primitive it has."""

import ast
import inspect
from dataclasses import dataclass
from pathlib import Path

import pytest

from tunery.primitives.errors import Unsupported
from tunery.primitives.problem import Problem
from tunery.primitives.registry import PROBLEM_TYPES
from tunery.store.similarity import distance, place_of
from tunery.workers.check import Checker
from tunery.workers.reference.registry import REFERENCES

ROOT = Path(__file__).parents[2]
CLASSES = {base.__name__ for kind in PROBLEM_TYPES.values() for base in kind.__mro__} - {"Problem", "ABC", "object"}
# Solvers and the passes over a model's graph are about particular primitives, as are the files of each primitive.
PARTICULAR = (
    *(f"native/tunery/native/{folder}/" for folder in ("contraction", "gpu", "solvers")),
    *(f"client/tunery/{folder}/" for folder in ("graph", "integrations", "readers/onnx")),
    *(inspect.getfile(kind) for kind in (*PROBLEM_TYPES.values(), *REFERENCES.values())),
)


def switches(source):
    """The places that tell primitives apart: by class, by op name, or by probing for a field."""

    def names(*nodes):
        return {getattr(each, "id", None) or getattr(each, "attr", None) for node in nodes for each in ast.walk(node)}

    def op_names(*nodes):
        constants = {each.value for node in nodes for each in ast.walk(node) if isinstance(each, ast.Constant)}
        return constants & PROBLEM_TYPES.keys()

    def is_switch(node):
        match node:
            case ast.Call(ast.Name("isinstance" | "issubclass"), [_, kinds]) | ast.MatchClass(kinds):
                return names(kinds) & CLASSES
            case ast.Call(ast.Name("hasattr"), [subject, _]) | ast.Call(ast.Name("getattr"), [subject, _, _]):
                return any("problem" in name for name in names(subject) if name)
            case ast.Compare():
                return (names(node) & CLASSES and "type" in names(node)) or ("op" in names(node) and op_names(node))
            case ast.Match(subject, cases):
                return "op" in names(subject) and op_names(*(case.pattern for case in cases))
        return False

    return [node.lineno for node in ast.walk(ast.parse(source)) if is_switch(node)]


@pytest.mark.parametrize(
    "source",
    [
        "isinstance(p, Conv | Pool)",
        "isinstance(p, contraction.Contraction)",
        "type(p) is Matmul",
        "self.problem.op == 'eltwise'",
        "p.op not in ('conv', 'deconv')",
        "getattr(self._problem, 'post_ops', ())",
        "hasattr(problem, 'epsilon')",
        "match p:\n case LayerNorm(): pass",
        "match p.op:\n case 'lnorm': pass",
    ],
)
def test_each_form_of_switch_is_noticed(source):
    assert switches(source)


def test_shared_code_never_switches_on_a_primitive():
    particular = tuple(str(ROOT / place) for place in PARTICULAR)
    shared = [path for path in ROOT.glob("*/tunery/**/*.py") if not str(path).startswith(particular)]
    assert {"similarity.py", "host.py", "folding.py", "describe.py"} <= {path.name for path in shared}
    assert [f"{path.relative_to(ROOT)}:{line}" for path in shared for line in switches(path.read_text())] == []


@dataclass(frozen=True, kw_only=True)
class Opaque(Problem):
    """As a user's kernel is: a name and a size, with no tensors or formula that tunery knows."""

    op = "opaque"

    name: str
    size: int

    def _canonicalize(self):
        pass

    def _inputs(self):
        return {}

    _outputs = _inputs

    def _words(self):
        return [self.name, "", str(self.size)]


def test_a_problem_needs_neither_tensors_nor_a_reference():
    small, large = Opaque(name="sort", size=8), Opaque(name="sort", size=64)
    assert (str(small), small.nbytes, small.flops, small.main_type) == ("--opaque sort 8", 0, 0, "")
    assert small.key != large.key
    assert distance(place_of(small), place_of(large).sizes, place_of(large).variant) == 0
    with pytest.raises(Unsupported, match="no kernel for the gradient of this opaque"):
        small.gradients(data=True, weights=True)
    with pytest.raises(Unsupported, match="no float64 reference for this opaque"):
        Checker(small).prepare()
