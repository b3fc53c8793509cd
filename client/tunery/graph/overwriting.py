"""A product's result takes the memory of a residual that is then spent, which saves a third of that layer's traffic.

Kernels read a post-op's operand just as they read dst for a sum post-op, so the two may be one.
"""

from tunery.graph.schedule import Region
from tunery.graph.views import Buffer
from tunery.primitives.contraction import Contraction


def overwritten(region: Region) -> dict[Buffer, Buffer]:
    """For each result that has no memory of its own, the buffer whose memory it takes."""
    outside = {*region.inputs, *region.outputs}
    last_readers = {buffer: layer for layer in region.layers for buffer in layer.inputs.values()}
    homes: dict[Buffer, Buffer] = {}
    for layer in region.layers:
        residual, dst = layer.inputs.get("post_0"), layer.dst
        if residual and issubclass(layer.form.kind, Contraction) and outside.isdisjoint((residual, dst)):
            is_spent = last_readers[residual] is layer and list(layer.inputs.values()).count(residual) == 1
            if is_spent and (residual.type, residual.nbytes) == (dst.type, dst.nbytes):
                homes[dst] = homes.get(residual, residual)
    return homes
