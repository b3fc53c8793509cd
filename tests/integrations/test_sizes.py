"""One graph serves any batch and length."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import tunery
from tests.integrations.pytorch import F, Model, assert_agree, images, nn, residual_net, torch

pytestmark = pytest.mark.usefixtures("fresh_compiler")


@pytest.fixture
def dynamic(untuned):
    return lambda model, **options: torch.compile(model, backend="tunery", options=untuned | options, dynamic=True)


def test_every_shape_gets_kernels_whatever_max_shapes_says(compile, ran):
    model = residual_net()
    compiled = compile(model, max_shapes=2)
    for batch in (2, 3, 4, 5, 6, 2, 3):
        assert_agree(compiled(x := images(batch)), model(x))
    assert [call[0].batch for call in ran] == [2, 3, 4, 5, 6, 2, 3]


def test_images_of_any_size(dynamic, ran):
    model = residual_net()
    compiled = dynamic(model)
    for shape in ((2, 3, 8, 11), (5, 3, 33, 9), (4, 3, 64, 70)):
        assert_agree(compiled(x := torch.randn(shape)), model(x))
    assert [call[0].input for call in ran] == [(8, 11), (33, 9), (64, 70)]


def test_a_graph_that_is_dynamic_from_the_start(untuned, ran):
    model = Model(lambda m, x, scale: m.n(m.a(x) * scale), a=nn.Linear(4, 4), n=nn.LayerNorm(4))
    compiled = torch.compile(model, backend="tunery", options=untuned, dynamic=True)
    for tokens, scale in ((3, 2.0), (5, -3.0), (3, -4.0)):
        assert_agree(compiled(x := torch.randn(2, tokens, 4), scale), model(x, scale))
    assert [problem.batch for call in ran for problem in call if problem.flops] == [6, 10, 6]


def test_sizes_reach_pytorchs_operators_between_regions(dynamic, ran):
    def forward(m, x):
        y = m.a(x).transpose(0, 1)
        z = m.a(y[1:].cumsum(0) / y.shape[0])
        return y.reshape(y.shape[0] * y.shape[1], -1), y.unsqueeze(0), F.pad(z, (0, z.shape[0]))

    model = Model(forward, a=nn.Linear(4, 4))
    compiled = dynamic(model)
    for shape in ((2, 5, 4), (7, 3, 4)):
        assert_agree(compiled(x := torch.randn(shape)), model(x))
    assert len(ran) == 4


def test_threads_meet_new_batch_sizes_at_once(dynamic, ran):
    model = nn.Sequential(nn.Linear(64, 128), nn.GELU(), nn.LayerNorm(128), nn.Linear(128, 32)).eval()
    compiled, inputs = dynamic(model), [torch.randn(batch, 64) for batch in range(3, 24)]
    compiled(inputs.pop())
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(torch.no_grad()(lambda x: compiled(x)), inputs))
    assert_agree(results, [model(x) for x in inputs])
    assert len(ran) == 21


def test_a_few_lengths_are_tuned_and_a_new_one_asks_nobody(monkeypatch):
    model = nn.Linear(16, 16)
    with tunery.Client(threads=1) as client:
        compiled = torch.compile(model, backend="tunery", options={"client": client, "seconds": 0.05}, dynamic=True)
        compiled(torch.randn(5, 16))
        assert sorted(answer.problem.batch for answer in client.results()) == [6, 48, 384]
        monkeypatch.setattr(client, "lookup_many", None)
        for rows in (2, 47, 48, 3000):
            assert_agree(compiled(x := torch.randn(rows, 16)), model(x))
