"""Random views, broadcasts and activations after a layer, where fusion has to follow axes through each view."""

import math

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.integrations.pytorch import F, torch

BINARIES = (torch.add, torch.sub, torch.mul, torch.div, lambda y, other: other - y)


def reshapes(size):
    factors = [factor for factor in range(1, size + 1) if size % factor == 0]
    return [(a, b, size // a // b) for a in factors for b in factors if size % (a * b) == 0] + [(size,)]


@settings(max_examples=60)
@given(st.data())
def test_any_chain_after_a_layer_agrees_with_pytorch(untuned, data):
    from torch.fx.experimental.proxy_tensor import make_fx

    from tunery.integrations.pytorch.capture import Captured
    from tunery.integrations.pytorch.compiled import CompiledGraph
    from tunery.runtime.options import Options

    torch.manual_seed(0)
    batch, channels = data.draw(st.sampled_from([1, 2])), data.draw(st.sampled_from([1, 4, 6]))
    layer, shapes = data.draw(
        st.sampled_from(
            [(F.conv2d, [(batch, 3, 2, 4), (channels, 3, 1, 1)]), (F.linear, [(batch, 4, 3), (channels, 3)])]
        )
    )
    inputs = [torch.randn(shape) for shape in shapes]
    steps, y = [], layer(*inputs)
    for kind in data.draw(st.lists(st.sampled_from(["permute", "reshape", "binary", "binary", "other"]), max_size=5)):
        if kind == "permute":
            step = torch.permute, data.draw(st.permutations(range(y.dim())))
        elif kind == "reshape":
            step = torch.reshape, data.draw(st.sampled_from(reshapes(math.prod(y.shape))))
        elif kind == "binary":
            shape = [data.draw(st.sampled_from([size, 1])) for size in y.shape][
                data.draw(st.integers(0, y.dim() - 1)) :
            ]
            inputs.append((torch.rand(shape[::-1]) + 1).permute(*reversed(range(len(shape)))))
            step = data.draw(st.sampled_from(BINARIES)), None
        else:
            step = data.draw(st.sampled_from([(F.leaky_relu, 0.5), (torch.softmax, -1), (torch.cumsum, 0)]))
        steps.append(step)
        y = step[0](y, inputs[-1] if step[1] is None else step[1])

    def model(x, weights, *operands):
        result, remaining = layer(x, weights), iter(operands)
        for function, argument in steps:
            result = function(result, next(remaining) if argument is None else argument)
        return (result,)

    weights = frozenset({1} | data.draw(st.sets(st.integers(1, len(inputs) - 1))))
    graph = CompiledGraph(Captured(make_fx(model)(*inputs), False, weights, frozenset()), Options(**untuned))
    (actual,) = graph(inputs)
    assert graph.executable().prepared(inputs)
    torch.testing.assert_close(actual, y, check_stride=True)
