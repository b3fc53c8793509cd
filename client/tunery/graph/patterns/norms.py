"""Layer norm and RMS norm over the last axis."""

from tunery.graph import ops
from tunery.graph.nodes import Node
from tunery.graph.patterns.matching import Readers, Rewrite, operands, uncopied, with_number


def normalization(node: Node, readers: Readers) -> Rewrite | None:
    """d / sqrt(mean(d * d) + epsilon), where d is x, or x less its mean."""
    for deviation, radicand in _quotients(node):
        variance, epsilon = with_number(radicand, "add") or (radicand, 0.0)
        squared = _square_of(_mean_of(variance))
        if squared is None or not 0 <= epsilon < 1e30 or (deviation.type, deviation.shape) != (node.type, node.shape):
            continue
        x = _centred(deviation)
        if x is not None and x is _centred(squared):
            return ops.LayerNorm(epsilon), (x, None, None)
        if uncopied(deviation) is uncopied(squared):
            return ops.LayerNorm(epsilon, rms=True), (uncopied(deviation), None, None)
    return None


def scale_or_shift(node: Node, readers: Readers) -> Rewrite | None:
    """A norm that lacks them takes the scale, and then the shift, that the model applies after it."""
    for algorithm, position in (("mul", 1), ("add", 2)):
        for result, operand in operands(node, algorithm):
            norm = uncopied(result)
            is_vector = operand.shape[-1:] == node.shape[-1:] and all(size == 1 for size in operand.shape[:-1])
            if (
                isinstance(norm.op, ops.LayerNorm)
                and norm.op.axes == 1
                and not any(norm.inputs[position:])
                and len(readers[norm]) == len(readers[result]) == 1
                and (norm.type, norm.shape) == (node.type, node.shape)
                and operand.constant
                and operand.type == node.type
                and is_vector
            ):
                return norm.op, (*norm.inputs[:position], operand, *norm.inputs[position + 1 :])
    return None


def _quotients(node: Node) -> list[tuple[Node, Node]]:
    """Each way to read the node as a / sqrt(b)."""
    found = [(a, root.input()) for a, root in operands(node, "div") if root.op == ops.Function("sqrt")]
    for a, inverse in operands(node, "mul"):
        if inverse.op == ops.Function("rsqrt"):
            found.append((a, inverse.input()))
        elif root := _inverse_of(inverse):
            found += [(a, root.input())] if root.op == ops.Function("sqrt") else []
    return found


def _inverse_of(node: Node) -> Node | None:
    if node.op == ops.Function("reciprocal"):
        return node.input()
    return next((below for one, below in operands(node, "div") if one.op == ops.Number(1.0)), None)


def _mean_of(node: Node) -> Node | None:
    """Over the last axis, which is kept."""
    is_mean = node.op == ops.Reduce("mean", (len(node.shape) - 1,))
    return node.input() if is_mean and len(node.input().shape) == len(node.shape) else None


def _square_of(node: Node | None) -> Node | None:
    if node is None:
        return None
    if (power := with_number(node, "pow")) and power[1] == 2:
        return power[0]
    return next((left for left, right in operands(node, "mul") if left is right), None)


def _centred(node: Node) -> Node | None:
    """x, if the node is x less its mean."""
    return next((x for x, mean in operands(uncopied(node), "sub") if _mean_of(mean) is x), None)
