from dataclasses import replace

import pytest

from tests.proto.samples import HARDWARE


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("Intel(R) Xeon(R) Processor @ 2.00GHz 6 85", "intel-xeon-6-85-avx512"),
        ("Intel(R) Core(TM) i7-8700 CPU @ 3.20GHz", "intel-core-i7-8700-avx512"),
        ("AMD EPYC 9654 96-Core Processor", "amd-epyc-9654-96-core-avx512"),
    ],
)
def test_a_name_drops_the_filler_of_a_model(model, name):
    assert replace(HARDWARE, model=model).name.rpartition("-")[0] == name


def test_models_that_differ_only_in_filler_stay_apart():
    assert len({replace(HARDWARE, model=f"Xeon @ {clock}GHz").name for clock in ("2.00", "2.80")}) == 2
