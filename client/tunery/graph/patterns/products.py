"""What exporters and tracers build around a convolution or a matrix product."""

from dataclasses import replace

from tunery.graph import ops
from tunery.graph.nodes import Node
from tunery.graph.patterns.matching import Readers, Rewrite, operands, uncopied
from tunery.graph.sizes import is_static
from tunery.graph.views import last_two_swapped


def padded_convolution(node: Node, readers: Readers) -> Rewrite | None:
    if not isinstance(node.op, ops.Conv) or node.op.transposed or not isinstance(pad := node.input().op, ops.Pad):
        return None
    if any(pad.begin[:2] + pad.end[:2]):
        return None
    window = node.op.window
    begin = tuple(own + more for own, more in zip(window.padding, pad.begin[2:], strict=True))
    end = tuple(own + more for own, more in zip(window.padding_end, pad.end[2:], strict=True))
    op = replace(node.op, window=replace(window, padding=begin, padding_end=end))
    return op, (node.input().input(), *node.inputs[1:])


def batched_product(node: Node, readers: Readers) -> Rewrite | None:
    """PyTorch merges the batch axes before a product and splits them after, which might cost a copy."""
    if not isinstance(node.op, ops.Reshape) or len(node.shape) <= 3:
        return None
    inner = node.input()
    if inner.op != ops.MatMul() or len(inner.shape) != 3 or inner.shape[1:] != node.shape[-2:] or inner.inputs[2]:
        return None
    left, right = (_unmerged(factor, node) for factor in inner.sources)
    return (inner.op, (left, right, None)) if left and right and len(readers[inner]) == 1 else None


def _unmerged(factor: Node, result: Node) -> Node | None:
    wanted = (*result.shape[:-2], *factor.shape[-2:])
    while isinstance(factor.op, ops.Reshape) and factor.shape != wanted:
        factor = factor.input()
    return uncopied(factor) if factor.shape == wanted else None


def batched_transpose(node: Node, readers: Readers) -> Rewrite | None:
    """Exporters merge the batch axes around a transposition too."""
    if not isinstance(node.op, ops.Reshape) or len(node.shape) <= 3:
        return None
    inner = node.input()
    if inner.op != ops.Permute((0, 2, 1)) or inner.shape[1:] != node.shape[-2:]:
        return None
    src = _unmerged(inner.input(), node)
    return (ops.Permute(last_two_swapped(len(node.shape))), (src,)) if src else None


def split_projection(node: Node, readers: Readers) -> Rewrite | None:
    """Columns that are cut from one product, such as a query, a key and a value, are products of their own."""
    if not isinstance(node.op, ops.Slice) or node.op.axis != len(node.shape) - 1 or not is_static(node.shape[-1:]):
        return None
    whole = node.input()
    inner, added = _unreshaped(whole, readers), None
    for term, other in operands(inner, "add"):
        if other.constant and other.shape == term.shape[-1:] == whole.shape[-1:] and len(readers[term]) == 1:
            inner, added = _unreshaped(term, readers), other
    if inner.op != ops.MatMul() or inner.shape[-1] != whole.shape[-1] or not _is_only_cut(whole, readers):
        return None
    left, right, bias = inner.input(0), inner.input(1), inner.inputs[2] or added
    if len(right.shape) != 2 or not right.constant or (bias and not bias.constant) or (added and inner.inputs[2]):
        return None
    start, count = node.op.start, node.shape[-1]

    def columns(of: Node) -> Node:
        return Node(ops.Slice(len(of.shape) - 1, start), (of,), of.type, (*of.shape[:-1], count), constant=True)

    return inner.op, (left, columns(right), bias and columns(bias))


def _unreshaped(node: Node, readers: Readers) -> Node:
    while isinstance(node.op, ops.Reshape) and len(readers[node.input()]) == 1:
        node = node.input()
    return node


def _is_only_cut(node: Node, readers: Readers) -> bool:
    """Into parts that are no more work than the whole. Earlier cuts are products by now, and no longer read it."""
    cuts = [each for each in readers[node] if each and (isinstance(each.op, ops.Slice) or node not in each.sources)]
    spare = node.shape[-1] - sum(each.shape[-1] for each in cuts if each.shape)
    return len(cuts) == len(readers[node]) and isinstance(spare, int) and spare >= 0
