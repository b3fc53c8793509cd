"""Binary, reduction and group norm, as benchdnn and oneDNN's logs write them."""

import pytest

from tunery import Activation, BinaryOp, GroupNorm, InvalidProblem, Quantization, Reduction, Sum
from tunery.readers import parse

LOG = "onednn_verbose,v1,primitive,exec,cpu,{},0.5"


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("--binary 8x7x6:1x7", BinaryOp(shapes=((8, 7, 6), (1, 7, 1)))),
        (
            "--binary --inplace=true --alg=GE --sdt=bf16:f32 --ddt=u8 --stag=axb:any 2x3x4:2x3x4",
            BinaryOp(
                shapes=((2, 3, 4),) * 2, algorithm="ge", src_types=("bf16", "f32"), dst_type="u8", src_layouts="axb"
            ),
        ),
        (
            "--binary --attr-scales=src:common:0.5+src1:common:0.25 --attr-post-ops=sum 4x1:1x5",
            BinaryOp(
                shapes=((4, 1), (1, 5)),
                scales=(Quantization("src_0", value=0.5), Quantization("src_1", value=0.25)),
                post_ops=(Sum(),),
            ),
        ),
        (
            LOG.format(
                "binary,jit:uni,undef,src:f32::blocked:acdb::f0 src:f32::blocked:abcd::f0 dst:f32::blocked:acdb::f0,"
                "attr-post-ops:eltwise_relu,alg:binary_mul,2x8x3x3:1x8x1x1"
            ),
            BinaryOp(
                shapes=((2, 8, 3, 3), (8, 1, 1)), algorithm="mul", src_layouts="axb", post_ops=(Activation("relu"),)
            ),
        ),
        (
            "dnnl_verbose,exec,cpu,binary,jit:uni,undef,src_s8::blocked:ab:f0 src_u8::blocked:ab:f0 "
            "dst_s8::blocked:ab:f0,,alg:binary_add,4x5:4x5 4x5,0.1",
            BinaryOp(shapes=((4, 5),) * 2, src_types=("s8", "u8")),
        ),
        ("--reduction --stag=acb 4x2x3:4x1x3", Reduction(src_shape=(4, 2, 3), dst_shape=(4, 1, 3), src_layout="acb")),
        (
            "--reduction --sdt=u8 --ddt=s32 --alg=norm_lp_power_p_sum --p=2 --eps=0.5 4x2:1",
            Reduction(
                src_shape=(4, 2),
                dst_shape=(1, 1),
                algorithm="norm_lp_power_p_sum",
                epsilon=0.5,
                src_type="u8",
                dst_type="s32",
            ),
        ),
        (
            LOG.format(
                "reduction,jit:uni,undef,src:f32::blocked:aBcd16b::f0 dst:f32:a:blocked:aBcd16b::f0,,"
                "alg:reduction_mean p:0 eps:0,2x32x7x7:2x32x1x1"
            ),
            Reduction(src_shape=(2, 32, 7, 7), dst_shape=(2, 32, 1, 1), algorithm="mean", src_layout="aBx16b"),
        ),
        ('g5ic10iw3_n"one"', GroupNorm(shape=(2, 10, 3), groups=5, training=True, epsilon=1 / 16)),
        (
            "--gnorm --dir=FWD_I --dt=bf16:f32 --tag=axb:any --flags=GC g2mb3ic8ih3iw4eps1e-5",
            GroupNorm(
                shape=(3, 8, 3, 4),
                groups=2,
                global_stats=True,
                scale=True,
                src_type="bf16",
                dst_type="f32",
                layout="axb",
            ),
        ),
        (
            LOG.format(
                "group_normalization,jit:uni,forward_inference,src:f32::blocked:acdb::f0 dst:f32::blocked:acdb::f0,"
                "attr-post-ops:eltwise_swish:1,flags:CH,g32mb2ic320ih64iw64"
            ),
            GroupNorm(
                shape=(2, 320, 64, 64),
                groups=32,
                scale=True,
                shift=True,
                layout="axb",
                post_ops=(Activation("swish", 1),),
            ),
        ),
    ],
)
def test_a_line_gives_its_problem(line, problem):
    workload = parse(line)
    assert (list(workload), workload.skipped) == ([problem], ())


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("--binary --alg=SELECT 2x3:2x3:2x3", "select is not supported"),
        ("--reduction --alg=norm_lp_max --p=3 2x3:2x1", "p = 3.0 is not supported"),
        ("--reduction --stag=aBx8b 2x16x3:2x1x3", "along a blocked axis"),
        ("--gnorm --dir=BWD_D g2ic4iw3", "BWD_D is not supported"),
        ("--gnorm --attr-post-ops=add:f32 g2ic4iw3", "no post-ops but activations"),
    ],
)
def test_what_has_no_kernel_is_skipped_with_its_reason(line, reason):
    assert reason in parse(f"--eltwise 2x3\n{line}").skipped[0].reason


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--binary 2x3:2x4", "do not broadcast"),
        ("--reduction 2x4:2x2", "with ones on the reduced axes"),
        ("--gnorm g3ic4iw3", "3 groups do not divide 4 channels"),
    ],
)
def test_an_impossible_shape_is_refused(line, cause):
    with pytest.raises(InvalidProblem, match=cause):
        parse(line)
