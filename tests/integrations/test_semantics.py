"""A compiled model behaves as the model does, however it is used."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest

import tunery
from tests.integrations.pytorch import F, Model, aliasing, assert_agree, images, nn, ops, residual_net, torch

pytestmark = pytest.mark.usefixtures("fresh_compiler")


def convolve(function):
    return Model(function, c=nn.Conv2d(3, 3, 3, padding=1))


def test_inference_mode(compile, ran):
    with torch.inference_mode():
        model, x = residual_net(), images()
        assert_agree(compile(model)(x), model(x))
    assert ran


def test_training_gives_pytorchs_gradients_and_statistics(compile, ran):
    model, x = residual_net().train(), images()
    twin = copy.deepcopy(model)
    with torch.enable_grad():
        with pytest.warns(tunery.ServiceWarning, match="no_grad"):
            compile(model)(x).square().sum().backward()
        twin(x).square().sum().backward()
    assert_agree([model.stem.weight.grad, *model.buffers()], [twin.stem.weight.grad, *twin.buffers()])
    assert not ran


def test_training_mode_without_gradients(compile, ran):
    model = Model(lambda m, x: F.dropout(m.n(m.c(x))), c=nn.Conv2d(3, 4, 1), n=nn.BatchNorm2d(4)).train()
    twin, x, results = copy.deepcopy(model), images(), []
    for run in (compile(model), twin):
        torch.manual_seed(1)
        results.append([run(x), run(x), *run.buffers()])
    assert_agree(*results)
    assert ops(ran) == "conv | conv"


def test_a_custom_operator_gets_the_strides_that_it_would_in_pytorch(compile):
    @torch.library.custom_op("tunery_tests::first_rows", mutates_args=())
    def first_rows(x: torch.Tensor, rows: int) -> torch.Tensor:
        assert x.is_contiguous()
        return x[:rows].clone()

    first_rows.register_fake(lambda x, rows: torch.empty_like(x))
    model, x = convolve(lambda m, x, rows: m.c(first_rows(m.c(x), rows))), images()
    assert_agree(compile(model)(x, 2), model(x, 2))
    with pytest.raises(tunery.InvalidTensor, match="another shape than it declares"):
        compile(model)(x, 1)


def test_a_graph_break(compile, ran):
    def forward(m, x):
        y = m.c(x)
        return m.c(y).view(-1) if y.sum() > -1e9 else y.view(-1)

    model, x = convolve(forward), images()
    assert_agree(compile(model)(x), model(x))
    assert ops(ran) == "conv | conv reorder"


def test_sizes_that_depend_on_data(untuned):
    model, x = convolve(lambda m, x: m.c(x)[x > 0]), images()
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        assert_agree(torch.compile(model, backend="tunery", options=untuned, fullgraph=True)(x), model(x))


def test_outputs_alias_what_they_do_in_pytorch_and_nothing_else(compile):
    def forward(m, x):
        y = m.c(x.mul_(2))
        y[:, 0] += 1
        z = m.c(y).permute(0, 2, 3, 1).contiguous()
        return y, y[1], y.view(-1), z, z.clone(), x[0], torch.as_strided(m.c(y), (5, 5), (7, 2), 3)

    model, x = convolve(forward), images()
    given = x.clone()
    compiled = compile(model)
    actual, expected = compiled(given), model(x)
    compiled(images())
    assert_agree([given, actual], [x, expected])
    assert [tensor.stride() for tensor in actual] == [tensor.stride() for tensor in expected]
    assert aliasing([given, *actual]) == aliasing([x, *expected])


def test_inputs_with_any_strides(compile):
    model = convolve(lambda m, x: m.c(x) + x)
    compiled = compile(model)
    for x in (images(2, 16)[:, :, 1::2, 3:11], images(1).expand(2, -1, -1, -1), images().mT):
        torch.testing.assert_close(compiled(x), model(x))


def test_weights_that_the_model_changes_are_not_packed(compile):
    model = convolve(lambda m, x: F.conv2d(x, m.c.weight.mul_(2)))
    twin, compiled, x = copy.deepcopy(model), compile(model), images()
    assert_agree([compiled(x), compiled(x)], [twin(x), twin(x)])


def test_several_threads(compile):
    model, inputs = residual_net(), [images(2, 32) for _ in range(4)]
    compiled = compile(model)
    alone = [compiled(x) for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(torch.no_grad()(lambda x: compiled(x)), inputs * 25))
    assert all(map(torch.equal, together, alone * 25))


@pytest.mark.parametrize(
    ("options", "message"), [({"second": 1}, "no option 'second'"), ({"on_miss": "tune"}, "wait, background, ignore")]
)
def test_a_wrong_option_is_named(options, message, compile):
    with pytest.raises(tunery.Error, match=message):
        compile(residual_net(), **options)(images())


class ClipsItsWeights(nn.Conv2d):
    def forward(self, x):
        self.weight.data = self.weight.data.clamp(-0.05, 0.05)
        return super().forward(x)


def test_weights_that_are_assigned_in_forward(compile):
    model, x = ClipsItsWeights(3, 4, 3), images()
    twin = copy.deepcopy(model)
    assert_agree([compile(model)(x), model.weight], [twin(x), twin.weight])


@pytest.mark.parametrize("convert", [torch.Tensor.to_mkldnn, torch._neg_view])
def test_inputs_whose_memory_is_not_what_it_seems(convert, compile):
    model, x = nn.Conv2d(3, 4, 3), images()
    compiled = compile(model)
    for given in (x, convert(x)):
        assert_agree(compiled(given).to_dense(), model(given).to_dense())


REFUSED = {
    "output padding": lambda m, x: F.conv_transpose2d(x, m.c.weight, stride=2, output_padding=2),
    "negative padding": lambda m, x: F.conv2d(x, m.c.weight, padding=-1),
    "bias of another length": lambda m, x: F.conv2d(x, m.c.weight, m.c.bias[:1]),
    "bias of another type": lambda m, x: F.conv2d(x, m.c.weight, m.c.bias.double()),
    "norm of another type": lambda m, x: F.layer_norm(m.c(x), (8,), m.c.weight.flatten()[:8].bfloat16()),
    "subtracted truth": lambda m, x: m.c(x) - True,
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_pytorch_refuses_is_refused(name, compile):
    model, x = convolve(REFUSED[name]), images()
    for run in (model, compile(model)):
        with pytest.raises(RuntimeError):
            run(x)


def test_without_winograd_a_nan_stays_local(compile, untuned, ran):
    model, x = nn.Conv2d(64, 64, 3, padding=1), torch.randn(1, 64, 28, 28)
    x[0, 5, 13, 13] = torch.nan
    assert torch.equal(compile(model, winograd=False)(x).isnan(), model(x).isnan())
    assert [problem.algorithm for problem in ran[0]] == ["direct"]
    assert list(tunery.from_torch(model, x, options={"winograd": False})) == ran[0]
