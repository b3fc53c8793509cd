"""A compiled model behaves as the model does, however it is used."""

import copy
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import tunery
from tests.integrations.pytorch import F, Model, assert_agree, nn, ops, residual_net, torch

pytestmark = pytest.mark.usefixtures("fresh_compiler")


@pytest.fixture
def compile(untuned):
    return lambda model, **options: torch.compile(model, backend="tunery", options=untuned | options)


@pytest.fixture
def packings(monkeypatch):
    """A weak reference to each native call whose weights were packed."""
    from tunery.integrations.pytorch.regions import NativeCall

    made, original = [], NativeCall.__init__
    monkeypatch.setattr(NativeCall, "__init__", lambda *given: made.append(weakref.ref(given[0])) or original(*given))
    return made


def images(batch=2, size=8):
    return torch.randn(batch, 3, size, size)


def convolve(function):
    return Model(function, c=nn.Conv2d(3, 3, 3, padding=1))


def step(model, **options):
    optimizer = torch.optim.Adam(model.parameters(), 0.1, **options)
    with torch.enable_grad():
        model(images()).sum().backward()
    optimizer.step()


def test_weights_are_packed_again_after_each_kind_of_change_and_only_then(compile, packings):
    model, x = residual_net(), images()
    compiled = compile(model)
    changes = [
        lambda: None,
        lambda: model.block.weight.mul_(2),
        lambda: model.head.bias[1:2].add_(1),
        lambda: setattr(model.stem, "weight", nn.Parameter(torch.randn(16, 3, 3, 3))),
        lambda: setattr(model.block.weight, "data", torch.randn(16, 16, 3, 3)),
        lambda: model.load_state_dict(residual_net().state_dict()),
        lambda: model.load_state_dict(residual_net().state_dict(), assign=True),
        lambda: (model.train()(images()), model.eval()),
        lambda: step(model),
        lambda: step(model, fused=True),
    ]
    for count, change in enumerate(changes, 1):
        change()
        assert_agree(compiled(x), model(x))
        assert_agree(compiled(x), model(x))
        assert len(packings) == count


def test_models_that_share_a_graph_keep_their_own_weights_while_they_live(compile, packings):
    models, x = [residual_net(), residual_net()], images()
    run = compile(lambda model, x: model(x))
    for model in models * 2:
        assert_agree(run(model, x), model(x))
    assert len(packings) == 2
    del model, models[1]
    gc.collect()
    assert [packed() is not None for packed in packings] == [True, False]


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


def test_new_shapes_get_kernels_of_their_own_up_to_a_limit(compile, ran):
    model = residual_net()
    compiled = compile(model, max_shapes=2)
    for batch in (2, 3, 4, 3):
        assert_agree(compiled(x := images(batch)), model(x))
    with pytest.warns(tunery.ServiceWarning, match="max_shapes"):
        assert_agree(compiled(x := images(5)), model(x))
    assert [call[0].batch for call in ran] == [2, 3, 4, 3]


def test_a_graph_that_is_dynamic_from_the_start(untuned, ran):
    model = Model(lambda m, x, scale: m.n(m.a(x) * scale), a=nn.Linear(4, 4), n=nn.LayerNorm(4))
    compiled = torch.compile(model, backend="tunery", options=untuned, dynamic=True)
    for tokens, scale in ((3, 2.0), (5, -3.0), (3, -4.0)):
        assert_agree(compiled(x := torch.randn(2, tokens, 4), scale), model(x, scale))
    assert [problem.batch for call in ran for problem in call if problem.flops] == [6, 10, 6]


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

    def aliasing(tensors):
        addresses = [tensor.untyped_storage().data_ptr() for tensor in tensors]
        return [
            (addresses.index(at), tensor.stride(), tensor.storage_offset())
            for at, tensor in zip(addresses, tensors, strict=True)
        ]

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
