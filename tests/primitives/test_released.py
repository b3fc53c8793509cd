"""Databases, bundles and clients hold what release 0.1.0 made of a problem. `released.jsonl` is its own output."""

import json
from pathlib import Path

import pytest

from tunery.primitives import wire
from tunery.proto import problems_pb2
from tunery.readers import parse
from tunery.store.similarity import place_of

RELEASED = [json.loads(line) for line in Path(__file__).with_name("released.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("released", RELEASED, ids=lambda released: released["spelling"].split()[0][2:])
def test_a_problem_keeps_its_spelling_key_message_and_place(released):
    problem = wire.problem_from_proto(problems_pb2.Problem.FromString(bytes.fromhex(released["message"])))
    assert list(parse(released["spelling"])) == [problem]
    assert released == {
        "spelling": str(problem),
        "key": problem.key,
        "message": wire.problem_to_proto(problem).SerializeToString().hex(),
        "place": list(place_of(problem)),
    }
