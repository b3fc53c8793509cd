"""The exact words that problems print as."""

import pytest

from tunery.readers import parse


@pytest.mark.parametrize(
    "line",
    [
        "--conv --dir=FWD_I --bia-dt=f32 --stag=axb --attr-post-ops=sum:0.5+relu mb1ic64oc64_ih56oh56kh3ph1",
        "--conv --dir=BWD_W --alg=direct --wtag=abdec g2mb1ic4oc4_ih8oh3kh3sh2ph0_iw8ow4kw3dw1pw0",
        "--conv --dir=FWD_I mb1ic4oc4_iw8ow4kw3pw-1",
        "--deconv --dir=FWD_I mb1ic4oc4_id8od16kd3sd2pd1",
        "--ip --dir=BWD_D --dt=f32:bf16:bf16 mb8ic16ih3iw3oc4",
        "--matmul --dt=u8:s8:u8 --attr-scales=src:common+wei:per_oc+dst:common:1e20 2x8x4:1x4x6",
        "--matmul --dt=f32:s8:f32 --attr-scales=wei:3:f16:2x1 --attr-fpmath=strict:true 8x4:4x6",
        "--eltwise --dir=BWD_D --dt=bf16 --tag=aBx16b --alg=logistic_dst 2x32x4",
        "--softmax --sdt=bf16 --alg=LOGSOFTMAX --axis=2 2x3x4",
        "--pool --dir=FWD_I --alg=avg_p mb1ic3_ih8oh4kh3sh2ph1",
        "--bnorm --dir=FWD_I --flags=GCH mb2ic3ih4iw4eps1e-05",
        "--lnorm --dir=FWD_D --flags=CM --eps=1e-06 4x8",
        "--lrn --alg=WITHIN mb2ic3ih4iw4_ls3alpha0.0001beta0.75k2",
        "--concat --stag=abx:axb --dtag=axb --axis=1 --attr-scales=msrc1:common:2 2x3x4:2x5x4",
        "--split --tag=aBx8b --axis=1 2x3x4:2x5x4",
        "--reorder --ddt=s8 --stag=abx --dtag=ABc4b8a --attr-zero-points=dst:2 2x3x4",
        "--binary --sdt=u8:f32 --stag=axb:abx --dtag=axb --alg=MUL --attr-scales=src:common+src1:common:2 2x3x4:1x3x1",
        "--reduction --ddt=bf16 --stag=abx --dtag=abx --alg=norm_lp_max --p=2 --eps=0.5 2x3x4:2x1x4",
        "--gnorm --dir=FWD_I --tag=axb --flags=CH --attr-post-ops=swish:1 g2mb2ic8ih4iw4eps1e-05",
        "--attention --dt=bf16 --tag=acbd:cabd:cabd:acbd --causal=bottom_right 2x8x3x64:2x2x100x64",
        "--attention --mask-dt=u8 --scale=1 --hidden=nan 2x8x16x64:2x8x16x64:2x1x1x16",
        "--rotary --stag=acbd --dtag=cabd 2x8x16x64:2x1x16x64",
    ],
)
def test_spelling(line):
    (problem,) = parse(line)
    assert str(problem) == line
