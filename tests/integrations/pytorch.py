"""What the backend's tests share. Importing it skips them where PyTorch is missing."""

import pytest

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


class Model(nn.Module):
    """`function(model, *inputs)` with these layers, in evaluation mode and with statistics that matter."""

    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            setattr(self, name, layer)
        for module in self.modules():
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.running_mean.normal_()
                module.running_var.uniform_(0.5, 2)
            if isinstance(module, nn.modules.batchnorm._BatchNorm | nn.LayerNorm) and module.weight is not None:
                nn.init.uniform_(module.weight, 0.5, 1.5)
                nn.init.normal_(module.bias)
        self.eval()

    def forward(self, *inputs):
        return self.function(self, *inputs)


def residual_net():
    def forward(m, x):
        x = F.max_pool2d(m.norm(m.stem(x)).relu_(), 3, 2, 1)
        y = m.block_norm(m.block(x))
        y += x
        return m.head(F.adaptive_avg_pool2d(y.relu_(), 1).flatten(1))

    return Model(
        forward,
        stem=nn.Conv2d(3, 16, 3, padding=1, bias=False),
        norm=nn.BatchNorm2d(16),
        block=nn.Conv2d(16, 16, 3, padding=1),
        block_norm=nn.BatchNorm2d(16),
        head=nn.Linear(16, 5),
    )


def ops(calls):
    """Such as "conv pool | ip" for two native calls."""
    return " | ".join(" ".join(problem.op for problem in call) for call in calls)


def assert_agree(actual, expected, tolerance=1e-5):
    leaves = torch.utils._pytree.tree_leaves
    for got, want in zip(leaves(actual), leaves(expected), strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert got.is_contiguous() == want.is_contiguous()
        assert (got.double() - want.double()).norm() <= tolerance * want.double().norm()


def images(batch=2, size=8):
    return torch.randn(batch, 3, size, size)


def aliasing(tensors):
    """For each tensor, the first one that shares its memory, and where in that memory it begins."""
    addresses = [tensor.untyped_storage().data_ptr() for tensor in tensors]
    return [(addresses.index(at), tensor.storage_offset()) for at, tensor in zip(addresses, tensors, strict=True)]


def traced(function, inputs, weights, options, varying=()):
    """The backend's graph without Dynamo, which is far quicker, and a test of whether its guards hold for other inputs.

    `weights` are positions of inputs. The `varying` axes of the first input are symbolic.
    """
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental import symbolic_shapes as shapes
    from torch.fx.experimental.proxy_tensor import make_fx

    from tunery.integrations.pytorch.capture import Captured
    from tunery.integrations.pytorch.compiled import CompiledGraph
    from tunery.runtime.options import Options

    mode = FakeTensorMode(shape_env=shapes.ShapeEnv())
    axes = [shapes.DimDynamic["DYNAMIC" if axis in varying else "STATIC"] for axis in range(inputs[0].dim())]
    fakes = [mode.from_tensor(inputs[0], symbolic_context=shapes.StatelessSymbolicContext(axes))]
    fakes += [mode.from_tensor(each, static_shapes=True) for each in inputs[1:]]
    module = make_fx(function, tracing_mode="symbolic")(*fakes)
    graph = CompiledGraph(Captured(module, False, frozenset(weights), frozenset()), Options(**options))
    return graph, lambda others: mode.shape_env.evaluate_guards_for_args(fakes, others)
