"""A sample of the problems in ../shared runs right on its default config. tests/scripts/sweep.py runs them all."""

import random

import pytest

from tests.native.harness import SUPPORTED_TARGETS, assert_right
from tunery.readers import read

PER_FILE = 4
MOST_BYTES, MOST_FLOPS = 12 << 20, 1e9


@pytest.mark.parametrize("pattern", ["benchdnn/*/*", "descriptors/*.txt"])
def test_default_configs_are_right(shared, pattern):
    chance, checked = random.Random(0), 0
    for path in sorted(shared.glob(pattern)):
        cheap = [problem for problem in read(path) if problem.nbytes < MOST_BYTES and problem.flops < MOST_FLOPS]
        for problem in chance.sample(cheap, min(PER_FILE, len(cheap))):
            assert_right(problem, chance.choice(SUPPORTED_TARGETS))
            checked += 1
    assert checked >= PER_FILE
