"""A line of each GEMM syntax for each of its features, with the benchdnn line of the same problem."""

AT = "0x7ffe845196a0"
TAIL = "CNR:OFF Dyn:1 FastMM:1 TID:0  NThr:2"
LINEAR = "--stag=ab --wtag=ba --dtag=ab 20x48:48x96"
BATCHED = "--stag=abc --wtag=acb --dtag=abc 5x20x48:5x48x96"
SHARED = BATCHED.replace(":5x", ":1x")
HIPBLASLT = "hipblaslt-bench -m 96 -n 20 -k 48 --transA T --transB N"
ROCBLAS = "--transposeA T --transposeB N -m 96 -n 20 -k 48 --lda 48 --ldb 48 --ldc 96"
LOGGED_HIPBLASLT = (
    "hipblaslt-bench --api_method c -m 96 -n 20 -k 48 --lda 48 --ldb 48 --ldc 96 --ldd 96  --stride_a 0 --stride_b 0 "
    "--stride_c 0 --stride_d 0  --alpha 1.000000 --beta 0.000000 --transA T --transB N --batch_count 1 --scaleA 0  "
    "--a_type bf16_r --b_type bf16_r --c_type bf16_r --d_type bf16_r --scale_type f32_r --bias_type f32_r   "
    "--compute_type f32_r --algo_method index --solution_index 1234 --activation_type none"
)


def mkl(call, time="1.5ms"):
    return f"MKL_VERBOSE {call.replace('@', AT)} {time} {TAIL}"


GEMMS = [
    (mkl("SGEMM(T,N,96,20,48,@,@,48,@,48,@,@,96)"), LINEAR),
    (mkl("SGEMM_64(t,n,96,20,48,@,@,48,@,48,@,@,96)").replace(AT, "000000A1B2C3D4E0"), LINEAR),
    (mkl("HGEMM(T,N,96,20,48,@,@,48,@,48,@,@,96)"), f"--dt=f16 {LINEAR}"),
    (mkl("GEMM_BF16BF16F32(T,N,96,20,48,@,@,48,@,48,@,@,96)"), f"--dt=bf16:bf16:f32 {LINEAR}"),
    (mkl("GEMM_S8U8S32(T,N,F,96,20,48,@,@,48,@,@,48,@,@,@,96,(nil))"), f"--dt=u8:s8:s32 {LINEAR}"),
    (mkl("SGEMM_COMPUTE(P,N,96,20,48,@,48,@,48,@,@,96)"), LINEAR.replace("=ba", "=any")),
    (
        mkl("GEMM_BF16BF16F32_COMPUTE(P,N,96,20,48,@,@,48,@,48,@,@,96)"),
        f"--dt=bf16:bf16:f32 {LINEAR.replace('=ba', '=any')}",
    ),
    (mkl("SGEMM_BATCH(T,N,96,20,48,@,@,48,@,48,@,@,96,1,5)"), BATCHED),
    (mkl("SGEMM_BATCH_STRIDED(T,N,96,20,48,@,@,48,0,@,48,960,@,@,96,1920,5)"), SHARED),
    (mkl("SGEMV(t,48,20,@,@,48,@,1,@,@,1)"), "--stag=ab --wtag=ab --dtag=ab 20x48:48x1"),
    (mkl("SGEMV(N,96,48,@,@,96,@,1,@,@,1)"), "--stag=ab --wtag=ab --dtag=ab 1x48:48x96"),
    (
        mkl("SGEMV_BATCH_STRIDED(T,48,20,@,@,48,960,@,1,48,@,@,1,20,5)"),
        "--stag=abc --wtag=abc --dtag=abc 5x20x48:5x48x1",
    ),
    (mkl("SSYRK(L,T,20,48,@,@,48,@,@,20)"), LINEAR.replace("96", "20")),
    (LOGGED_HIPBLASLT, f"--dt=bf16 {LINEAR}"),
    (f"{HIPBLASLT} -v --print_kernel_info -i 5 --splitk=2", f"--dt=f16 {LINEAR}"),
    (
        f"/opt/rocm/bin/{HIPBLASLT} -r f32_r --compute_type c_xf32_r --alpha -0.5 --beta 2 \\\n"
        "  --bias_vector --bias_source d --activation_type gelu | tee out",
        f"--attr-fpmath=tf32 --attr-scales=src:common:-0.5 --bia-dt=f32 --attr-post-ops=sum:2+gelu_tanh {LINEAR}",
    ),
    (f"{HIPBLASLT} --bias_vector --bias_type f32_r", f"--dt=f16 --bia-dt=f32 {LINEAR}"),
    (f"{HIPBLASLT} --swizzleA", f"--dt=f16 {LINEAR.replace('=ba', '=any')}"),
    (f"{HIPBLASLT} --batch_count 5 --stride_a 0 --any_stride", f"--dt=f16 {SHARED}"),
    (f"{HIPBLASLT} --batch_count 5 --stride_a 0", f"--dt=f16 {BATCHED}"),
    (f"{LOGGED_HIPBLASLT} --batch_count 5", f"--dt=bf16 {BATCHED}"),
    (f"{LOGGED_HIPBLASLT} --batch_count 5 --stride_b 960", f"--dt=bf16 {SHARED}"),
    (f"./rocblas-bench -f gemm -r f32_r {ROCBLAS} --alpha 1 --beta 1 --batch_count 5", f"--attr-post-ops=sum {LINEAR}"),
    (f"rocblas-bench -f gemm -r h {ROCBLAS} --lda 1", f"--dt=f16 {LINEAR}"),
    (
        f"rocblas-bench -f gemm_ex {ROCBLAS} --a_type i8_r --b_type i8_r --c_type i32_r --d_type i32_r --ldd 96 "
        "--compute_type i32_r --algo 0 --solution_index 0 --flags 1 --atomics_not_allowed",
        f"--dt=s8:s8:s32 {LINEAR}",
    ),
    (f"rocblas-bench -f gemm_ex -r h {ROCBLAS}", f"--dt=f16 --attr-acc-mode=f16 {LINEAR}"),
    (f"rocblas-bench -f gemm_batched {ROCBLAS} --batch 5 --math_mode 1", f"--attr-fpmath=tf32 {BATCHED}"),
    (
        "rocblas-bench -f gemv -r f32_r --transposeA T -m 48 -n 20 --lda 48 --incx 1 --incy 1",
        "--stag=ab --wtag=ab --dtag=ab 20x48:48x1",
    ),
    ("./bin/ckProfiler gemm 1 1 1 1 0 5 20 96 48 -1 -1 -1", f"--dt=f16 {LINEAR}"),
    ("ckProfiler gemm_universal 2 1 1 1 0 5\n20 96 48 48 48 96 4 1 10 0", f"--dt=bf16 {LINEAR}"),
    ("ckProfiler batched_gemm 0 1 1 1 0 5 20 96 48 48 48 96 5", BATCHED),
    ("ckProfiler gemm_universal_batched 0 1 1 1 0 5 20 96 48 48 48 96 -1 0 -1 5 1", f"--dt=bf16 {SHARED}"),
    ("GemmTunableOp_float_TN,tn_96_20_48,Gemm_Rocblas_1219,1.5", LINEAR),
    ("GemmTunableOp_tf32_TN,tn_96_20_48_ld_48_48_96", f"--attr-fpmath=tf32 {LINEAR}"),
    ("GemmAndBiasTunableOp_Half_TN,tn_96_20_48_ld_48_48_96,Default,1.5", f"--dt=f16 --bia-dt=f16 {LINEAR}"),
    ("GemmStridedBatchedTunableOp_BFloat16_TN,tn_96_20_48_B_5_ld_48_48_96,Default,1.5", f"--dt=bf16 {BATCHED}"),
]
