"""Graphs at which a fusion, a pattern or the order of steps could go wrong."""

import functools

import pytest

from tests.integrations.pytorch import F, aliasing, ops, torch, traced


@torch.library.custom_op("tunery_tests::noisy", mutates_args=())
def noisy(x: torch.Tensor) -> torch.Tensor:
    return x + torch.rand(x.shape)


noisy.register_fake(torch.empty_like)


def full_of_post_ops(x, w):
    first, second = F.linear(x, w).t(), F.linear(x, w)
    return [(first + functools.reduce(lambda y, _: y.tanh(), range(32), second)).softmax(-1)]


def orthogonalized(x, w):
    w = w / w.norm()
    for _ in range(24):
        w = 1.5 * w - 0.5 * w @ w.t() @ w
    return [F.linear(x, w)]


def cut(function):
    return lambda x, w: function(F.linear(x, w))


CASES = {
    "a layer that takes no more post-ops": (full_of_post_ops, "ip reorder ip reorder softmax"),
    "weights whose steps are each read often": (orthogonalized, "ip"),
    "columns that the caller sees": (cut(lambda y: [y[:, :4], y[:, 4:].t()]), "ip"),
    "columns that lead to the others": (cut(lambda y: [y[:, 4:].as_strided((2, 4), (8, 1), 0) + 1]), "ip"),
    "columns that overlap": (cut(lambda y: [y[:, 1:] - y[:, :-1]]), "ip"),
    "an operator that draws in secret": (cut(lambda y: [noisy(y), torch.rand(3)]), "ip"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_corner(name, untuned, ran):
    function, layers = CASES[name]
    torch.manual_seed(0)
    inputs = [torch.randn(8, 8), torch.randn(8, 8)]
    graph, _ = traced(function, inputs, {1}, untuned)
    torch.manual_seed(1)
    actual = graph(inputs)
    torch.manual_seed(1)
    expected = function(*inputs)
    torch.testing.assert_close(actual, expected, check_stride=True)
    assert aliasing(actual) == aliasing(expected)
    assert ops(ran) == layers


def test_attention_with_any_number_of_heads(untuned, ran):
    def attend(x):
        return [F.scaled_dot_product_attention(x, x, x)]

    graph, _ = traced(attend, [torch.randn(2, 4, 5, 8)], (), untuned, varying=[1, 2])
    for heads in (4, 3):
        torch.testing.assert_close(graph([x := torch.randn(2, heads, 6, 8)]), attend(x))
    assert ops(ran) == "attention | attention"


def test_scaling_keeps_the_sign_of_zero(untuned, ran):
    def signs(x, w):
        y = F.linear(x, w).relu()
        return [-F.linear(x, w).relu(), y * -2, -y / 3]

    inputs = [torch.randn(8, 8), torch.randn(8, 8)]
    graph, _ = traced(signs, inputs, {1}, untuned)
    assert [each.signbit().all() for each in graph(inputs)] == [True] * 3
    assert ops(ran).count("eltwise") == 3
