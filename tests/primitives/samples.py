"""Small problems for tests to vary."""

import dataclasses

from tunery.primitives.attributes import Activation, Binary, Quantization, Sum
from tunery.primitives.conv import Conv, Deconv
from tunery.primitives.eltwise import Eltwise, Softmax
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.movement import Concat
from tunery.primitives.norm import BatchNorm, LayerNorm
from tunery.primitives.pool import Pool

CONV = Conv(batch=2, in_channels=4, out_channels=8, input=(8, 8), kernel=3, stride=2, padding=1)
DECONV = Deconv(batch=2, in_channels=4, out_channels=8, input=(8, 8), kernel=3, stride=2, padding=1)
MATMUL = Matmul(src_shape=(2, 3, 4), weights_shape=(4, 5))
INT8 = dataclasses.replace(MATMUL, src_type="u8", weights_type="s8", scales=(Quantization("src", value=0.5),))
FUSED = dataclasses.replace(CONV, post_ops=(Sum(0.5), Activation("relu", 0.1), Binary("add", mask=2)))
IP = InnerProduct(batch=2, in_channels=4, out_channels=8)
RELU = Eltwise(shape=(2, 3, 4))
SOFTMAX = Softmax(shape=(2, 3, 4))
POOL = Pool(batch=2, channels=3, input=(8, 8), kernel=2, stride=2)
BNORM = BatchNorm(shape=(2, 3, 4, 4), global_stats=True)
LNORM = LayerNorm(shape=(2, 3))
CONCAT = Concat(shapes=((2, 3, 4), (2, 5, 4)), src_layouts=("axb",))
