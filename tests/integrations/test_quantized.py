"""Weights that the backend quantizes, and models that come quantized."""

import copy

import pytest

import tunery
from tests.integrations.pytorch import F, Model, assert_agree, nn, ops, torch
from tunery.runtime.packing import packed_bytes

pytestmark = pytest.mark.usefixtures("fresh_compiler")


def gated(depth=64):
    def forward(m, x):
        gate, up = m.both(x).chunk(2, -1)
        return x + m.down(F.silu(gate) * up)

    return Model(forward, both=nn.Linear(depth, 256), down=nn.Linear(128, depth, bias=False))


def products(ran):
    return [problem for call in ran for problem in call if problem.op == "ip"]


@pytest.mark.parametrize(("weights", "bits", "tolerance"), [("int8", 8, 0.002), ("int4", 4, 0.02)])
def test_linear_layers_are_quantized_once_for_all_lengths(untuned, ran, weights, bits, tolerance):
    model, before = gated(), packed_bytes()
    compiled = torch.compile(model, backend="tunery", dynamic=True, options=untuned | {"weights": weights})
    for length in (5, 40, 1):
        x = torch.randn(2, length, 64)
        assert_agree(compiled(x), model(x), tolerance)
    assert {(each.weights_type, each.src_quantization_group) for each in products(ran)} == {(f"s{bits}", 32)}
    assert ops(ran) == "ip ip ip | ip ip ip | ip ip ip"
    assert packed_bytes() - before <= 3 * 64 * 128 * (bits + 0.5) / 8


def test_a_head_keeps_eight_bits_and_an_odd_depth_all(compile, ran):
    model = nn.Sequential(nn.Linear(20, 32), nn.Linear(32, 160), nn.Linear(160, 32), nn.Linear(32, 160)).eval()
    x = torch.randn(3, 20)
    assert_agree(compile(model, weights="int4")(x), model(x), 0.1)
    assert [each.weights_type for each in products(ran)] == ["f32", "s4", "s4", "s8"]


def test_changed_weights_are_quantized_again(compile):
    model, x = (
        Model(lambda m, x: m.norm(m.linear(x)), linear=nn.Linear(64, 8), norm=nn.BatchNorm1d(8)),
        torch.randn(4, 64),
    )
    compiled = compile(model, weights="int8")
    assert_agree(compiled(x), model(x), 0.01)
    model.linear.weight.mul_(-3)
    assert_agree(compiled(x), model(x), 0.01)


def test_another_type_is_refused(compile):
    with pytest.raises(tunery.Error, match="int8, int4"):
        compile(gated(), weights="int3")(torch.randn(1, 64))


def torchao_config(name):
    quantization = pytest.importorskip("torchao.quantization")
    if name == "packed int4":
        return pytest.importorskip("torchao.prototype.quantization.int4").PrototypeInt4WeightOnlyConfig(32)
    return {
        "int8": quantization.Int8WeightOnlyConfig,
        "dynamic int8": quantization.Int8DynamicActivationInt8WeightConfig,
        "int4": lambda: quantization.IntxWeightOnlyConfig(torch.int4, quantization.PerGroup(32)),
    }[name]()


@pytest.mark.parametrize(
    ("name", "weights", "src_group", "tolerance"),
    [
        ("int8", "s8", 0, 1e-5),
        ("dynamic int8", "s8", 32, 0.003),
        ("int4", "s4", 0, 1e-5),
        ("packed int4", "u4", 0, 1e-5),
    ],
)
def test_torchaos_layers_keep_their_own_scales(untuned, ran, name, weights, src_group, tolerance):
    model, config = gated(), torchao_config(name)
    pytest.importorskip("torchao.quantization").quantize_(model, config)
    compiled = torch.compile(model, backend="tunery", dynamic=True, options=untuned)
    for length in (3, 20):
        x = torch.randn(2, length, 64)
        assert_agree(compiled(x), model(x), tolerance)
    assert ops(ran) == "ip ip ip | ip ip ip"
    assert {(each.weights_type, each.src_quantization_group) for each in products(ran)} == {(weights, src_group)}


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize(("scheme", "depth"), [("default", 64), ("per_channel", 50)])
def test_quantize_dynamics_layers_keep_their_own_scales(compile, ran, scheme, depth):
    quantization, x = torch.ao.quantization, torch.randn(7, depth)
    theirs = quantization.quantize_dynamic(
        gated(depth), {nn.Linear: getattr(quantization, f"{scheme}_dynamic_qconfig")}
    )
    ours = tunery.unpack_quantized(copy.deepcopy(theirs))
    assert torch.equal(ours.down.values * ours.down.scales, theirs.down.weight().dequantize())
    # Uncompiled, it leaves the activations as they are. PyTorch rounds them to 7 bits.
    actual, exact = compile(ours)(x), ours(x)
    assert (actual - exact).norm() < (theirs(x) - exact).norm() < 0.02 * exact.norm()
    assert [each.weights_type for each in products(ran)] == ["s8"] * 3
