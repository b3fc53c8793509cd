"""Opens up the single operator that `nn.TransformerEncoderLayer` becomes in inference."""

from typing import Any

import torch
import torch.nn.functional as F

from tunery.integrations.pytorch.aten import aten


def _encoder_layer(
    src: Any,
    width: int,
    heads: int,
    qkv_weight: Any,
    qkv_bias: Any,
    out_weight: Any,
    out_bias: Any,
    use_gelu: bool,
    norm_first: bool,
    epsilon: float,
    *rest: Any,
) -> Any:
    norm_1, norm_2, up, down, mask = rest[0:2], rest[2:4], rest[4:6], rest[6:8], rest[8:9]
    if src.is_nested or src.dim() != 3 or any(each is not None for each in mask):
        return NotImplemented

    def attend(x: Any) -> Any:
        projections = zip(qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
        query, key, value = (F.linear(x, *each).unflatten(2, (heads, -1)).transpose(1, 2) for each in projections)
        mixed = aten._scaled_dot_product_flash_attention_for_cpu(query, key, value)[0]
        return F.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias)

    def feed_forward(x: Any) -> Any:
        return F.linear((F.gelu if use_gelu else torch.relu)(F.linear(x, *up)), *down)

    x = src.contiguous()
    for block, norm in ((attend, norm_1), (feed_forward, norm_2)):
        if norm_first:
            x = x + block(F.layer_norm(x, (width,), *norm, epsilon))
        else:
            x = F.layer_norm(x + block(x), (width,), *norm, epsilon)
    return x


DECOMPOSITIONS = {aten._transformer_encoder_layer_fwd.default: _encoder_layer}
