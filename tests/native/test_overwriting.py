"""graph/overwriting.py lets a product's result overwrite its residual, so every kernel of ours must stand that."""

import numpy as np
import pytest

from tests.native.harness import SUPPORTED_TARGETS, sample_choices, target_for
from tunery.native import machine
from tunery.native.kernel import build_kernel
from tunery.readers import parse

TARGETS = list(dict.fromkeys([SUPPORTED_TARGETS[-1], *map(target_for, machine.supported_isas(models=True)[-1:])]))
NHWC = "--conv --stag=axb --wtag=any --dtag=axb"
ROWS = "--matmul --stag=ab --wtag=any --dtag=ab"


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.hardware.isa)
@pytest.mark.parametrize(
    "line",
    [
        f"{NHWC} --attr-post-ops=add:f32:per_tensor+relu mb2ic40ih9oc37kh3ph1",
        f"{NHWC} --attr-post-ops=gelu_erf+mul:f32:per_tensor g19mb1ic19ih11oc19kh3ph1",
        f"{NHWC} --dt=u8:s8:u8 --attr-scales=wei:per_oc --attr-post-ops=add:u8:per_tensor mb1ic300ih5oc21kh1",
        "--conv --stag=abx --wtag=any --dtag=abx --attr-post-ops=add:f32:per_tensor mb1ic9ih7oc18kh3ph1",
        "--deconv --stag=axb --wtag=any --dtag=axb --attr-post-ops=add:f32:per_tensor mb1ic16ih5oc17kh3sh2",
        f"{ROWS} --attr-post-ops=add:f32:per_tensor 13x700:700x70",
        f"{ROWS} --attr-post-ops=add:f32:per_tensor 29x90:90x5",
        f"{ROWS} --dt=f32:s8:f32 --attr-scales=wei:per_oc --attr-post-ops=add:f32:per_tensor 11x160:160x45",
    ],
)
def test_a_result_may_be_the_memory_of_its_residual(line, target, monkeypatch):
    (problem,), chance = parse(line), np.random.default_rng(0)
    monkeypatch.setattr(type(problem), "may_overwrite", lambda _, name: name == "post_0")
    for choice in sample_choices(problem, target, count=6):
        kernel = build_kernel(problem, target, choice)
        arrays = {name: kernel.empty(name) for name in problem.tensors}
        for name, array in arrays.items():
            array[...] = chance.uniform(0, 1e-2 if name.endswith("_scales") else 9, array.shape)
        kernel.bind(**arrays)()
        kernel.bind(**arrays | {"dst": arrays["post_0"]})()
        np.testing.assert_array_equal(arrays["post_0"], arrays["dst"], str(choice))
