"""Packed weights follow every change, and exist once."""

import gc
import multiprocessing
import weakref

import pytest

from tests.integrations.pytorch import Model, assert_agree, images, nn, residual_net, torch
from tunery.runtime.packing import packed_bytes

pytestmark = pytest.mark.usefixtures("fresh_compiler")


@pytest.fixture
def packings(monkeypatch):
    """A weak reference to each set of weights that was bound."""
    from tunery.runtime.binding import Binding

    made, original = [], Binding.__init__
    monkeypatch.setattr(Binding, "__init__", lambda *given: made.append(weakref.ref(given[0])) or original(*given))
    return made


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


def two_linears():
    return nn.Sequential(nn.Linear(96, 160), nn.ReLU(), nn.Linear(160, 48)).eval()


def write_from_another_process(model):
    child = multiprocessing.get_context("fork").Process(target=model[0].weight.detach().numpy().fill, args=(0.01,))
    child.start()
    child.join()


@pytest.mark.parametrize("inference", [False, True])
def test_writes_that_pytorch_does_not_count(inference, compile):
    with torch.inference_mode(inference), torch.no_grad():
        model, x = two_linears().share_memory(), torch.randn(8, 96)
        compiled = compile(model)
        changes = [
            lambda: None,
            lambda: model[0].weight.data.add_(torch.randn(160, 4) @ torch.randn(4, 96)),
            lambda: model[2].weight.detach().numpy().__imul__(-1),
            lambda: model[2].bias.data.add_(1),
            lambda: model.load_state_dict(two_linears().state_dict()),
            lambda: model[2].weight.data.mul_(torch.rand(48, 160) < 0.01),
            lambda: model[2].weight.data.mul_(3),
            lambda: write_from_another_process(model),
        ]
        for change in changes:
            change()
            assert_agree(compiled(x), model(x))


def test_a_write_to_one_element_needs_the_full_check_or_a_new_compilation(compile):
    model, x = two_linears(), torch.randn(8, 96)
    sampled = compile(model)
    sampled(x)
    model[0].weight.data[0, 0] = 50
    torch.compiler.reset()
    assert_agree(sampled(x), model(x))
    checked = compile(model, check_weights="full")
    for row in (1, 77, 159):
        model[0].weight.data[row, 95] = 50
        assert_agree(checked(x), model(x))


@pytest.mark.parametrize("dynamic", [False, True])
def test_all_lengths_and_graphs_share_one_packed_copy(dynamic, untuned):
    model = Model(lambda m, x: m.b(m.a(x).relu()), a=nn.Linear(128, 256), b=nn.Linear(256, 192))
    compiled = torch.compile(model, backend="tunery", options=untuned, dynamic=dynamic)
    gc.collect()
    before = packed_bytes()
    for tokens in (1, 2, 7, 64, 500):
        assert_agree(compiled(x := torch.randn(tokens, 128)), model(x))
    assert packed_bytes() - before == model.a.weight.nbytes + model.b.weight.nbytes
    del model, compiled
    torch.compiler.reset()
    gc.collect()
    assert packed_bytes() == before
