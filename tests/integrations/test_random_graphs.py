"""Random graphs after a layer, where fusion has to follow axes through views and results have any number of readers."""

import math

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.integrations.pytorch import F, aliasing, torch, traced

BINARIES = (torch.add, torch.sub, torch.mul, lambda y, other: y / (other * other + 1), lambda y, other: other - y)
UNARIES = (
    lambda y: F.leaky_relu(y, 0.5),
    lambda y: y * y.sigmoid(),
    lambda y: y.softmax(-1),
    lambda y: y.cumsum(0),
    lambda y: y * torch.rsqrt((y * y).mean(-1, keepdim=True) + 1),
    lambda y: (y * 0 + 3).bfloat16().float() * y,
    lambda y: y / 3 - 1,
    lambda y: y.flatten(-2) if y.dim() > 1 else y[None],
    torch.clone,
    torch.Tensor.contiguous,
)
KINDS = ("permute", "reshape", "operand", "operand", "earlier", "unary", "unary", "slice", "cat", "reduce", "product")


def reshapes(size):
    factors = [factor for factor in range(1, size + 1) if size % factor == 0]
    return [(a, b, size // a // b) for a in factors for b in factors if size % (a * b) == 0] + [(size,)]


def draw_step(draw, results, inputs, batch):
    """A function of the results so far and the inputs, to which it may add. Only the batch has the size `batch`."""
    at = len(results) - 1 if draw(st.integers(0, 3)) else draw(st.integers(0, len(results) - 1))
    y, kind, new = results[at], draw(st.sampled_from(KINDS)), len(inputs)
    axis, binary = draw(st.integers(0, y.dim() - 1)), draw(st.sampled_from(BINARIES))
    twin = draw(st.sampled_from([index for index, each in enumerate(results) if each.shape == y.shape]))
    if kind == "permute":
        axes = draw(st.permutations(range(y.dim())))
        return lambda ys, _: ys[at].permute(axes)
    if kind == "reshape":
        shape = draw(st.sampled_from(reshapes(math.prod(y.shape))))
        shape = [-1 if batch and size % batch == 0 else size for size in shape]
        return lambda ys, _: ys[at].reshape(shape if shape.count(-1) <= 1 else -1)
    if kind == "operand":
        shape = [1 if batch and size % batch == 0 else draw(st.sampled_from([size, 1])) for size in y.shape[axis:]]
        inputs.append(torch.randn(shape[::-1]).permute(*reversed(range(len(shape)))))
        return lambda ys, xs: binary(ys[at], xs[new])
    if kind == "earlier":
        return lambda ys, _: binary(ys[at], ys[twin])
    if kind == "slice":
        start = draw(st.integers(0, min(y.shape[axis] - 1, 2)))
        return lambda ys, _: ys[at][(slice(None),) * axis + (slice(start, None),)]
    if kind == "cat":
        return lambda ys, _: torch.cat([ys[at], ys[twin]], axis)
    if kind == "reduce":
        reduce, keep = draw(st.sampled_from([torch.sum, torch.mean, torch.amax])), draw(st.booleans()) or y.dim() == 1
        return lambda ys, _: reduce(ys[at], axis, keep)
    if kind == "product" and y.dim() > 1:
        return lambda ys, _: ys[at] @ ys[twin].mT / 4
    unary = draw(st.sampled_from(UNARIES))
    return lambda ys, _: unary(ys[at])


@pytest.mark.parametrize("symbolic", [False, True])
@settings(max_examples=30, phases=[Phase.generate])  # shrinking would trace for minutes
@given(st.data())
def test_any_graph_after_a_layer_agrees_with_pytorch(untuned, symbolic, data):
    torch.manual_seed(0)
    batch = 7 if symbolic else data.draw(st.sampled_from([1, 2]))
    channels = data.draw(st.sampled_from([1, 4, 6]))
    layer, shapes = data.draw(
        st.sampled_from(
            [(F.conv2d, [(batch, 3, 2, 4), (channels, 3, 1, 1)]), (F.linear, [(batch, 4, 3), (channels, 3)])]
        )
    )
    inputs = [torch.randn(shape) for shape in shapes]
    steps, results = [], [layer(*inputs)]
    for _ in range(data.draw(st.integers(1, 6))):
        steps.append(draw_step(data.draw, results, inputs, symbolic and batch))
        results.append(steps[-1](results, inputs))
    seen = sorted({len(steps)} | data.draw(st.sets(st.integers(0, len(steps)), max_size=2)))

    def model(*xs):
        ys = [layer(*xs[:2])]
        for step in steps:
            ys.append(step(ys, xs))
        return [ys[index] for index in seen]

    weights = {1} | data.draw(st.sets(st.integers(1, len(inputs) - 1)))
    graph, holds_for = traced(model, inputs, weights, untuned, varying=[0] if symbolic else [])
    assert graph.executable().prepared(inputs)
    others = [[torch.randn(size, *shapes[0][1:]), *inputs[1:]] for size in (2, 3) if symbolic]
    for each in [inputs, *filter(holds_for, others)]:
        actual, expected = graph(each), graph.graph.module(*each)
        torch.testing.assert_close(actual, expected, check_stride=True, rtol=1e-4, atol=1e-4)
        assert aliasing(actual) == aliasing(expected)
