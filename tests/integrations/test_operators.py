"""Each operator and fusion gives PyTorch's result, and runs where it should."""

import math

import pytest

import tunery
from tests.integrations.pytorch import F, Model, assert_agree, nn, ops, residual_net, torch

pytestmark = pytest.mark.usefixtures("fresh_compiler")

IMAGE, TOKENS = (2, 8, 9, 7), (2, 6, 8)


def conv(function, *arguments, kind=nn.Conv2d, **options):
    return lambda: Model(function, c=kind(*arguments or (8, 8, 3), **options), n=nn.BatchNorm2d(8))


def linear(function):
    return lambda: Model(function, a=nn.Linear(8, 8), b=nn.Linear(8, 8), n=nn.LayerNorm(8), bn=nn.BatchNorm1d(6))


def alone(m, x):
    return m.c(x)


def attend(m, x, **options):
    query, key, value = (y.unflatten(2, (2, 4)).transpose(1, 2) for y in (m.a(x), m.b(x), m.a(x + 1)))
    return m.b(F.scaled_dot_product_attention(query, key, value, **options).transpose(1, 2).flatten(2))


def attend_by_hand(m, x):
    query, key = (y.unflatten(2, (2, 4)).transpose(1, 2) for y in (m.a(x), m.b(x)))
    return (query @ key.transpose(2, 3) / 2).softmax(-1) @ key


def spelled_out(m, x):
    y = m.a(x)
    y = 0.5 * y * (1 + torch.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y**3)))
    deviation = y - y.mean(-1, keepdim=True)
    y = m.b(deviation / (deviation.pow(2).mean(-1, keepdim=True) + 1e-3).sqrt() * m.n.weight + m.n.bias)
    y = y * (1 + torch.erf(y / math.sqrt(2))) * 0.5
    return m.n.weight * (y * torch.rsqrt((y * y).mean(-1, keepdim=True) + 1e-6))


def encoder(**options):
    return lambda: Model(lambda m, x: m.e(x), e=nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **options))


ATTENTION = "ip ip ip attention ip"
CASES = {
    "strided and dilated": (conv(alone, 8, 6, (3, 2), (2, 1), (1, 2), (1, 2), 2), IMAGE, "conv"),
    "same, even kernel": (conv(alone, 8, 4, 4, padding="same"), IMAGE, "conv"),
    "depthwise": (conv(lambda m, x: F.relu6(m.n(m.c(x))), 8, 8, 3, groups=8), IMAGE, "conv"),
    "1d": (conv(alone, 6, 5, 3, kind=nn.Conv1d), TOKENS, "conv"),
    "3d": (conv(lambda m, x: F.max_pool3d(m.c(x), 2), 2, 4, 2, kind=nn.Conv3d), (1, 2, 4, 5, 6), "conv pool"),
    "transposed": (conv(lambda m, x: m.n(m.c(x)), 8, 8, 3, 2, 1, 1, 2, kind=nn.ConvTranspose2d), IMAGE, "deconv"),
    "uneven padding": (conv(lambda m, x: m.c(F.pad(m.c(x), (0, 1, 2, 3)))), IMAGE, "conv conv"),
    "padding with ones": (conv(lambda m, x: m.c(F.pad(m.c(x), (0, 1), value=1.0))), IMAGE, "conv | conv"),
    "norm after activation": (conv(lambda m, x: m.n(m.c(x).relu()).relu()), IMAGE, "conv bnorm"),
    "result used twice": (conv(lambda m, x: (lambda y: y * y.tanh())(m.c(x))), IMAGE, "conv eltwise binary"),
    "silu spelled out": (conv(lambda m, x: (lambda y: y * y.sigmoid())(m.c(x))), IMAGE, "conv"),
    "gate": (conv(lambda m, x: m.c(x) * m.c(x).mean((2, 3), True).sigmoid()), IMAGE, "conv pool eltwise conv"),
    "subtracted from": (conv(lambda m, x: x - m.c(x), 8, 8, 1), IMAGE, "conv binary"),
    "scaled add": (conv(lambda m, x: torch.add(m.c(x), x, alpha=3), 8, 8, 1), IMAGE, "conv"),
    "flattened": (conv(lambda m, x: m.c(x).flatten(1).tanh()), IMAGE, "conv reorder eltwise"),
    "ceil mode": (conv(lambda m, x: F.max_pool2d(m.c(x), 2, ceil_mode=True)), IMAGE, "conv pool"),
    "indices": (conv(lambda m, x: F.max_pool2d(m.c(x), 2, return_indices=True)), IMAGE, "conv"),
    "average": (conv(lambda m, x: F.avg_pool2d(m.c(x), 3, 2, 1)), IMAGE, "conv pool"),
    "group norm": (conv(lambda m, x: m.c(F.silu(F.group_norm(m.c(x), 2)))), IMAGE, "conv gnorm conv"),
    "joined": (conv(lambda m, x: m.c(torch.cat([m.c(x)[:, :3], m.c(x)[:, 3:]], 1))), IMAGE, "conv conv | conv"),
    "activations": (
        linear(lambda m, x: F.hardswish(F.silu(F.leaky_relu(F.gelu(m.a(x), approximate="tanh") - 0.5, 0.1)) * 3)),
        TOKENS,
        "ip",
    ),
    "half-open clamp": (linear(lambda m, x: m.a(x).clamp(min=0.1)), TOKENS, "ip"),
    "residual and norm": (
        linear(lambda m, x: m.n(m.b(F.gelu(m.a(x))) + x).log_softmax(1)),
        TOKENS,
        "ip ip lnorm softmax",
    ),
    "transposed residual": (linear(lambda m, x: m.a(x).mT / (x.mT.contiguous() + 9)), TOKENS, "ip"),
    "broadcast over the batch": (linear(lambda m, x: m.a(x) + x[0]), TOKENS, "ip binary"),
    "norm along tokens": (linear(lambda m, x: m.bn(m.a(x))), TOKENS, "ip bnorm"),
    "computed weights": (linear(lambda m, x: F.linear(x, m.a.weight @ m.b.weight) + m.a.bias), TOKENS, "ip"),
    "attention": (linear(lambda m, x: attend(m, x, scale=0.3)), TOKENS, ATTENTION),
    "masked attention": (linear(lambda m, x: attend(m, x, attn_mask=x[0, :, :6] > 1)), TOKENS, ATTENTION),
    "causal attention": (linear(lambda m, x: attend(m, x, is_causal=True)), TOKENS, ATTENTION),
    "attention by hand": (linear(attend_by_hand), (1, 6, 8), "ip ip attention"),
    "one projection, split": (
        linear(lambda m, x: torch.matmul(*(lambda a, b: (a, b.mT))(*m.a(x).split(4, 2)))),
        TOKENS,
        "ip ip matmul",
    ),
    "norms and gelu spelled out": (linear(spelled_out), TOKENS, "ip lnorm ip lnorm"),
    "almost gelu": (
        linear(lambda m, x: (lambda y: y * (1 + torch.erf(y / 1.41)) / 2)(m.a(x))),
        TOKENS,
        "ip eltwise | binary",
    ),
    "sum and cast": (
        linear(lambda m, x: (m.a(x).sum(1) * 2).bfloat16().float()),
        TOKENS,
        "ip reduction reorder reorder",
    ),
    "encoder layer": (encoder(), TOKENS, f"{ATTENTION} lnorm ip ip lnorm"),
    "norm first": (encoder(norm_first=True, activation="gelu"), TOKENS, f"lnorm {ATTENTION} lnorm ip ip"),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", CASES)
def test_an_operator(name, untuned, ran):
    build, shape, expected = CASES[name]
    model, x = build(), torch.randn(shape)
    assert_agree(torch.compile(model, backend="tunery", options=untuned, fullgraph=True)(x), model(x))
    assert ops(ran) == expected


@pytest.mark.parametrize(
    "name", ["transposed", "norm after activation", "gate", "transposed residual", "attention by hand", "norm first"]
)
def test_layers_at_which_pytorch_won(name, untuned, ran, monkeypatch):
    monkeypatch.setattr("tunery.integrations.pytorch.compiled.pytorch_won", lambda *_: True)
    build, shape, _ = CASES[name]
    model, inputs = build(), [torch.randn(shape), torch.randn(shape)]
    compiled = torch.compile(model, backend="tunery", options=untuned)
    assert_agree([compiled(x) for x in inputs], [model(x) for x in inputs])
    assert "conv" not in ops(ran) and "ip" not in ops(ran)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_residual_net_is_one_call_of_fused_layers(layout, untuned, ran):
    model, x = residual_net().to(memory_format=layout), torch.randn(2, 3, 12, 12).to(memory_format=layout)
    assert_agree(torch.compile(model, backend="tunery", options=untuned)(x), model(x))
    assert ops(ran[:1]).startswith("conv pool conv pool")
    block = ran[0][2]
    assert block.post_ops == (tunery.Binary("add", mask=15, layout="acdb"), tunery.Activation("relu"))
    assert (block.src_layout, block.dst_layout) == ("acdb", "acdb")


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize(("build", "shape"), [(residual_net, (2, 3, 12, 12)), (linear(attend), TOKENS)])
def test_bfloat16(build, shape, autocast, untuned, ran):
    model, x = build(), torch.randn(shape)
    exact = model(x)
    if not autocast:
        model, x = model.bfloat16(), x.bfloat16()
    with torch.autocast("cpu", enabled=autocast):
        assert_agree(torch.compile(model, backend="tunery", options=untuned)(x), exact.bfloat16(), 2e-2)
    assert {problem.main_type for problem in ran[0] if problem.flops} == {"bf16"}


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16])
def test_other_types_stay_with_pytorch(dtype, untuned, ran):
    model, x = linear(lambda m, x: m.a(x).relu())().to(dtype), torch.randn(TOKENS, dtype=dtype)
    assert torch.equal(torch.compile(model, backend="tunery", options=untuned)(x), model(x))
    assert not ran


def test_nan_is_not_lost(untuned):
    model, x = conv(lambda m, x: F.max_pool2d(F.relu6(m.c(m.c(x).relu())), 2), 8, 8, 1)(), torch.randn(IMAGE)
    x[0, 1, 2, 3] = x[1, 0, 5, 0] = math.nan
    assert torch.equal(torch.compile(model, backend="tunery", options=untuned)(x).isnan(), model(x).isnan())
