"""Verbose lines in the form of each version, with the same problem in benchdnn's words."""

V0 = "mkldnn_verbose,exec,"
V1 = "mkldnn_verbose,exec,cpu,"
V2 = "dnnl_verbose,exec,cpu,"
V3 = "onednn_verbose,v1,primitive,exec,cpu,"
WINDOW = "ih8oh8kh3sh1dh0ph1_iw8ow8kw3sw1dw0pw1"


def old(*tensors):
    """Descriptors of 1.0 to 3.2, each from "name type tag"."""
    return " ".join("{}_{}::blocked:{}:f0".format(*tensor.split()) for tensor in tensors)


def new(*tensors):
    return " ".join("{}:{}::blocked:{}::f0".format(*tensor.split()) for tensor in tensors)


# Without the time.
LINES = [
    (
        f"{V0}convolution,jit:avx2,forward_training,fsrc:nChw8c fwei:gOIhw8i8o fbia:x fdst:nChw8c,"
        f"alg:convolution_direct,mb1_g2ic16oc16_{WINDOW}",
        "--conv --stag=aBx8b --dtag=aBx8b g2mb1ic16oc16ih8kh3ph1",
    ),
    (
        f"{V0}convolution,gemm:blas,backward_weights,fsrc:ncw fwei:goiw fbia:undef fdst:ncw,alg:convolution_direct,"
        "mb1_g2ic4oc4_ih1oh1kh1sh1dh0ph0_iw8ow6kw3sw1dw0pw0",
        "--conv --dir=BWD_W --stag=abx --wtag=abx --dtag=abx g2mb1ic4oc4iw8kw3",
    ),
    (
        f"{V0}convolution,jit_int8:avx512_core,forward_inference,fsrc:nhwc fwei:OIhw4i16o4i_s8s8 fbia:undef "
        f"fdst:nhwc,alg:convolution_direct,mb1_ic16oc16_{WINDOW}",
        "--conv --dir=FWD_I --dt=s8:s8:u8 --stag=axb --dtag=axb mb1ic16oc16ih8kh3ph1",
    ),
    (
        f"{V0}inner_product,gemm:blas,forward_inference,fsrc:nchw fwei:oihw fbia:x fdst:nc,,mb1ic96oc10",
        "--ip --stag=ab --wtag=ab --dtag=ab mb1ic96oc10",
    ),
    (
        f"{V0}eltwise,jit:avx2,backward_data,fdata:nc fdiff:nc,alg:eltwise_relu,mb4ic8ih1iw1",
        "--eltwise --dir=BWD_D 4x8",
    ),
    (
        f"{V0}lrn,jit:avx2,forward_training,fdata:nChw8c,alg:lrn_across_channels,mb1ic8ih5iw5",
        "--lrn --tag=aBx8b mb1ic8ih5alpha1e-4",
    ),
    (
        f"{V0}batch_normalization,jit:avx2,backward,fdata:nchw fdiff:nchw,flags:6,mb2ic8ih5iw5",
        "--bnorm --dir=BWD_DW --flags=CHR ic8ih5eps1e-5",
    ),
    (
        f"{V0}softmax,ref:any,forward_inference,fdata:nc fdiff:undef,,mb1ic10ih1iw1",
        "--softmax 1x10",
    ),
    (
        f"{V0}reorder,jit:uni,undef,in:f32_goihw out:s8_gOhwi8o,num:1,2x8x3x3x3",
        "--reorder --ddt=s8 --dtag=aBdec8b 2x8x3x3x3",
    ),
    (
        f"{V1}inner_product,gemm:jit,forward_inference,{old('src f32 ab', 'wei f32 ba')} bia_undef::undef::f0 "
        f"{old('dst f32 ab')},,mb4ic8oc3",
        "--ip --dir=FWD_I --stag=ab --wtag=ba --dtag=ab mb4ic8oc3",
    ),
    (
        f"{V1}eltwise,jit:avx2,forward_inference,{old('data f32 ab')} diff_undef::undef::f0,"
        "alg:eltwise_linear:0.5:1.25,4x8",
        "--eltwise --alg=linear --alpha=0.5 --beta=1.25 4x8",
    ),
    (
        f"{V2}matmul,gemm:jit,undef,{old('src s8 abc', 'wei s8 acb', 'bia f32 abc', 'dst s8 abc')},"
        "oscale:0:0.5;zero_points:'src:0:-2_dst:0:*';post_ops:'sum:0.25;eltwise_relu;';,,b2m3n5k4",
        "--matmul --dt=s8 --stag=abc --wtag=acb --dtag=abc --bia-dt=f32 --bia_mask=4 --attr-scales=wei:common:0.5 "
        "--attr-zero-points=src:common:-2+dst:common --attr-post-ops=sum:0.25+relu 2x3x4:2x4x5",
    ),
    (
        f"{V2}concat,simple:any,undef,{old('src f32 acb', 'src f32 acb', 'dst f32 acb')},,axis:1,2x3x4:2x5x4 2x8x4",
        "--concat --stag=axb 2x3x4:2x5x4",
    ),
    (
        f"{V2}logsoftmax,jit:avx2,forward_inference,{old('data f32 abc')},,alg:logsoftmax axis:2,2x3x4",
        "--softmax --alg=LOGSOFTMAX --axis=2 2x3x4",
    ),
    (
        f"{V2}eltwise,jit:avx2,forward_training,{old('data bf16 a')},,alg:eltwise_hardswish alpha:0 beta:0,64",
        "--eltwise --dt=bf16 --alg=hardswish --alpha=0.16666667 --beta=0.5 64",
    ),
    (
        f"{V2}eltwise,jit:avx2,backward_data,{old('data f32 ab', 'diff f32 ab')},,"
        "alg:eltwise_clip_v2_use_dst_for_bwd alpha:-0.5 beta:6.5,4x8",
        "--eltwise --dir=BWD_D --alg=clip_v2_dst --alpha=-0.5 --beta=6.5 4x8",
    ),
    (
        f"{V2}lrn,jit:avx2,forward_inference,{old('data f32 abcd')},,alg:lrn_within_channel,mb2ic8ih5iw5ls3beta0.5",
        "--lrn --alg=WITHIN ic8ih5ls3beta0.5alpha1e-4",
    ),
    (
        f"{V2}reorder,jit:uni,undef,{old('src f32 ab', 'dst s8 ba')},attr-oscale:1 ,,4x8",
        "--reorder --ddt=s8 --dtag=ba --attr-scales=src:1 4x8",
    ),
    (
        "onednn_verbose,1654764777013.145996,exec,gpu,pooling_v2,ocl:ref,forward_inference,"
        f"{old('src u8 acdb', 'dst f32 acdb')} ws_undef::undef::f0,,alg:pooling_avg_include_padding,mb1ic8_{WINDOW}",
        "--pool --dt=u8:f32 --tag=axb --alg=avg_p mb1ic8ih8kh3ph1",
    ),
    (
        "onednn_verbose,primitive,exec,gpu:0,deconvolution,jit:ir,forward_inference,"
        "src_f16:a:blocked:ABcd32a16b::f0 wei_f16:a:blocked:abcd::f0 bia_undef::undef::: "
        f"dst_f16:a:blocked:acdb::f0,attr-acc:relaxed ,alg:deconvolution_direct,mb1_ic4oc4_{WINDOW}",
        "--deconv --dir=FWD_I --dt=f16 --dtag=axb --attr-acc-mode=relaxed mb1ic4oc4ih8kh3ph1",
    ),
    (
        f"{V3}convolution,brg:avx2,forward_inference,{new('src u8 acdb')} wei:s8:ap:blocked:aBCde4c16b4c::f8:zpm3 "
        f"{new('bia f32 a', 'dst u8 acdb')},attr-scratchpad:user attr-scales:src0:0:f32+wei:3:f32 "
        "attr-zero-points:src0:0:s32 attr-post-ops:sum:0.5:3:s8+eltwise_swish:1+binary_add:f32:2,"
        f"alg:convolution_direct,g2mb1_ic8oc8_{WINDOW}",
        "--conv --dt=u8:s8:u8 --stag=axb --dtag=axb --attr-scales=src:common+wei:per_oc "
        "--attr-zero-points=src:common --attr-post-ops=sum:0.5:3:s8+swish:1+add:f32:per_oc g2mb1ic8oc8ih8kh3ph1",
    ),
    (
        f"{V3}convolution,wino:avx512,forward_inference,{new('src f32 abcd')} wei:f32::wino:::f0 "
        f"bia:undef::undef::: {new('dst f32 abcd')},attr-fpmath:bf16,alg:convolution_winograd,mb1_ic8oc8_{WINDOW}",
        "--conv --dir=FWD_I --stag=abx --dtag=abx --attr-fpmath=bf16 mb1ic8oc8ih8kh3ph1",
    ),
    (
        f"{V3}matmul,brg:avx2,undef,{new('src f32 ab', 'wei s8 ab', 'bia f32 ab')}_mask1 {new('dst f32 ab')},"
        "attr-fpmath:strict:true attr-scales:wei:3:f16:4x1,,2x8:8x3",
        "--matmul --dt=f32:s8:f32 --stag=ab --wtag=ab --dtag=ab --bia-dt=f32 --bia_mask=1 "
        "--attr-scales=wei:per_ocic:f16:4x1 2x8:8x3",
    ),
    (
        f"{V3}layer_normalization,jit:uni,forward_training,"
        f"{new('src bf16 abc', 'dst f32 abc', 'stats f32 ab', 'scale f32 a')},,flags:C,2x3x8",
        "--lnorm --dt=bf16:f32 --flags=C --eps=1e-5 2x3x8",
    ),
]

RELU = f"{V3}eltwise,jit:avx2,forward_inference,{new('data f32 ab')},,alg:eltwise_relu alpha:0 beta:0"
