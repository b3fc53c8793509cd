"""Commands of hipblaslt-bench and rocblas-bench, as typed or as their libraries log them. Both are column-major."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from tunery.primitives.attributes import Activation
from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.readers import values
from tunery.readers.commands import FlagReader
from tunery.readers.decodings import Decoded
from tunery.readers.gemm.call import Gemm, Matrix, is_transposed

_TYPES = {"f32_r": "f32", "s": "f32", "f16_r": "f16", "h": "f16", "bf16_r": "bf16", "f64_r": "f64", "d": "f64"}
_TYPES |= {"i8_r": "s8", "u8_r": "u8", "i32_r": "s32"}
_OTHER_TYPE = re.compile(r"[cz]|(?:b?f|[iue])[0-9]\w*_[rc]")
# What each compute type permits.
_COMPUTE_TYPES: dict[str, dict[str, str]] = {
    **{name: {} for name in ("f32_r", "s", "i32_r", "f64_r", "d")},
    **{name: {"accumulation": "f16"} for name in ("f16_r", "h")},
    **{name: {"fpmath": "tf32"} for name in ("xf32_r", "x")},
    **{f"f32_{fast}{name}_r": {"fpmath": name} for fast in ("", "fast_") for name in ("f16", "bf16")},
}
_ACTIVATIONS = {
    "none": None,
    "relu": Activation("relu"),
    "gelu": Activation("gelu_tanh"),
    "swish": Activation("swish", 1),
    "sigmoid": Activation("logistic"),
}
_SHORT = {"-m": "sizem", "-n": "sizen", "-k": "sizek", "-f": "function", "-r": "precision", "--batch": "batch_count"}
_SHORT |= {"-v": "verify", "-i": "iters", "-j": "cold_iters"}
_COMMON = """sizem sizen sizek lda ldb ldc ldd stride_a stride_b stride_c stride_d alpha alphai beta betai batch_count
    function precision a_type b_type c_type d_type compute_type initialization iters cold_iters solution_index device
    workspace function_filter"""
_COMMON_SWITCHES = "any_stride HMM verify log_function_name"
_COUNTED = re.compile(r"(?=[ 0-9]{7} ) *([0-9]+) \S*")  # as `uniq -c` prints it


def _spellings(*names: str) -> dict[str, str]:
    return {f"--{name}": name for name in " ".join((_COMMON, *names)).split()} | _SHORT


class _BenchReader(FlagReader):
    value = re.compile(
        rf"{values.NUMBER}|[a-zA-Z]|\w+_[rc]|gem[mv](?:_strided)?(?:_batched)?(?:_ex)?|{'|'.join(_ACTIVATIONS)}"
        "|matmul|default|mix|cpp|heuristic|all|index|hpl|rand_int|trig_float|zero|norm_dist"
    )

    def runs(self, prefix: str) -> int:
        counted = _COUNTED.fullmatch(prefix)
        return int(counted[1]) if counted else 1

    def given(self, words: Sequence[str]) -> dict[str, str]:
        if "--yaml" in words or "--data" in words:
            raise Unsupported(f"{self.program} with its problems in a file is not supported")
        return super().given(words)


class HipBlasLtReader(_BenchReader):
    program = "hipblaslt-bench"
    start = re.compile(r"hipblaslt-bench(?:\.exe)?[\"']?\s+(?:--?[a-zA-Z]|\\)")
    log_mark = re.compile(r"hipblaslt-bench --api_method \w+ -m .{0,900}--solution_index|hipblaslt-Gflops")

    # These ask for more than a product, a bias and an activation, unless they are 0.
    _LACKED = """scaleA scaleB scaleC scaleD scaleAlpha_vector amaxScaleA amaxScaleB amaxD use_e gradient grouped_gemm
        bias_stride"""
    switches = f"""{_COMMON_SWITCHES} {_LACKED} bias_vector swizzleA swizzleB ulp adaptive use_user_args c_equal_d
        print_kernel_info use_gpu_timer flush dump_matrix""".split()
    names = _spellings(
        *switches,
        """transA transB lde stride_e batch_mode scale_type bias_type bias_source aux_type activation_type
        activation_arg1 activation_arg2 compute_input_typeA compute_input_typeB int4_encoding api_method algo_method
        requested_solution rotating skip_slow_solution_ratio splitk wgm cotenant-cus cotenant-max-occupancy
        sm_count_target streamk_tile_scheduling hybrid_assignment_policy uniform_summation_order adaptive_warmup_time
        adaptive_sample_time adaptive_measure_time adaptive_max_measure_time adaptive_min_iters adaptive_max_iters
        adaptive_noise_threshold adaptive_stability_threshold adaptive_stability_window adaptive_stability_interval""",
    )

    def decode(self, words: list[str], logged: bool) -> list[Decoded]:
        flags = self.given(words[1:])
        if flags.get("function", "matmul") != "matmul":
            raise Unsupported(f"hipblaslt-bench -f {flags['function']} is not supported")
        for name in self._LACKED.split():
            if _is_on(flags, name):
                raise Unsupported(f"hipblaslt-bench with --{name} is not supported")
        a, b, d = _matrices(flags, "f16_r", "trans", "d")
        a, b = a._replace(packed=_is_on(flags, "swizzleA")), b._replace(packed=_is_on(flags, "swizzleB"))
        for name, matrix in ("compute_input_typeA", a), ("compute_input_typeB", b):
            if name in flags and _type(name, flags[name]) != matrix.type:
                raise Unsupported(f"hipblaslt-bench with --{name} {flags[name]} is not supported")
        activation = flags.get("activation_type", "none").lower()
        if activation not in _ACTIVATIONS:
            raise Unsupported(f"the activation {activation} is not supported; use one of {', '.join(_ACTIVATIONS)}")
        bias_type = None
        if _is_on(flags, "bias_vector"):
            name = flags.get("bias_type", "default")
            bias_type = d.type if name == "default" else _type("bias_type", name)
        others = _factors(flags) | _permissions(flags.get("compute_type", "f32_r"))
        gemm = Gemm.column_major(
            *_sizes(flags), a, b, d, bias_type=bias_type, activation=_ACTIVATIONS[activation], **others
        )
        # The program raises small strides, but a logged line stands for the call that a library got.
        keeps_strides = _is_on(flags, "any_stride") or flags.keys() >= {"api_method", "solution_index"}
        return [gemm.widened(strides=not keeps_strides).decoded(*_defaults(flags, "mnk", "f16_r"))]


class RocBlasReader(_BenchReader):
    program = "rocblas-bench"
    start = re.compile(r"rocblas-bench(?:\.exe)?[\"']?\s+(?:--?[a-zA-Z]|\\)")
    log_mark = re.compile(r"\./rocblas-bench -f \w+ (?:-r \w+ )?--transposeA . --transposeB . -m |rocblas-Gflops")

    switches = f"{_COMMON_SWITCHES} atomics_allowed atomics_not_allowed outofplace fortran log_datatype".split()
    names = _spellings(
        *switches,
        """transposeA transposeB incx incy stride_x stride_y alpha_stride beta_stride group_count kl ku side uplo diag
        math_mode algo flags geam_ex_op test parallel_devices api use_hipblaslt flush_batch_count flush_memory_size
        name_filter""",
    ) | {"-t": "test"}

    def decode(self, words: list[str], logged: bool) -> list[Decoded]:
        # Other functions have flags of their own, so the function is judged first.
        named = re.search(r"\s(?:-f|--function)[ =](\S+)", " ".join(words))
        function = named[1].lower() if named else ""
        if function and not re.fullmatch(r"gem[mv](?:(?:_strided)?_batched)?(?:_ex)?", function):
            raise Unsupported(f"rocBLAS's {function} is not supported")
        flags = self.given(words[1:])
        if not function:
            raise InvalidProblem("rocblas-bench needs a function, as in -f gemm")
        is_mixed, precision = function.endswith("_ex"), flags.get("precision", "f32_r")
        flags = {name: text for name, text in flags.items() if _applies(name, function)}
        others = _factors(flags) | _permissions(flags.get("compute_type", precision if is_mixed else "f32_r"))
        if flags.get("math_mode") == "1":
            others["fpmath"] = "tf32"
        m, n, k = _sizes(flags)
        if function.startswith("gemv"):
            vectors = {"ldb": "incx", "ldc": "incy", "stride_b": "stride_x", "stride_c": "stride_y"}
            flags |= {name: flags[own] for name, own in vectors.items() if own in flags}
            gemm = Gemm.gemv(m, n, *_matrices(flags, "f32_r", "transpose", "c"), **others)
        else:
            gemm = Gemm.column_major(m, n, k, *_matrices(flags, "f32_r", "transpose", "cd"[is_mixed]), **others)
        return [gemm.widened().decoded(*_defaults(flags, "mn" if "gemv" in function else "mnk", "f32_r"))]


def _applies(flag: str, function: str) -> bool:
    """rocblas-bench takes every flag with every function, and ignores those that the function has no use for."""
    if flag.endswith("_type"):
        return function.endswith("_ex")
    if flag.startswith("stride_"):
        return "strided" in function
    return flag != "batch_count" or "batched" in function


def _is_on(flags: Mapping[str, str], name: str) -> bool:
    return flags.get(name, "0").lower() not in ("0", "false")


def _sizes(flags: Mapping[str, str]) -> tuple[int, int, int]:
    m, n, k = (values.integer(f"-{letter}", flags.get(f"size{letter}", "128")) for letter in "mnk")
    return m, n, k


def _factors(flags: Mapping[str, str]) -> dict[str, Any]:
    return {
        "batch": values.integer("--batch_count", flags.get("batch_count", "1")),
        "alpha": values.real("--alpha", flags.get("alpha", "1")),
        "beta": values.real("--beta", flags.get("beta", "0")),
    }


def _permissions(compute_type: str) -> dict[str, Any]:
    name = compute_type.lower().removeprefix("c_")
    if name not in _COMPUTE_TYPES:
        raise Unsupported(f"the compute type {compute_type} is not supported")
    return _COMPUTE_TYPES[name]


def _type(flag: str, text: str) -> str:
    if text.lower() not in _TYPES and _OTHER_TYPE.fullmatch(text.lower()):
        raise Unsupported(f"--{flag} {text} is not supported")
    return values.named(f"--{flag}", text, _TYPES)


def _matrices(flags: Mapping[str, str], precision: str, transposes: str, result: str) -> tuple[Matrix, Matrix, Matrix]:
    """A, B and the result, whose letter is c or d."""

    def matrix(letter: str) -> Matrix:
        typed_by = f"{letter}_type" if f"{letter}_type" in flags else "precision"
        transposed = transposes + letter.upper()
        leading, stride = (
            values.integer(f"--{name}", flags[name]) if name in flags else None
            for name in (f"ld{letter}", f"stride_{letter}")
        )
        type_ = _type(typed_by, flags.get(typed_by, precision))
        return Matrix(type_, is_transposed(f"--{transposed}", flags.get(transposed, "N")), leading, stride)

    return matrix("a"), matrix("b"), matrix(result)


def _defaults(flags: Mapping[str, str], sizes: str, precision: str) -> list[str]:
    defaults = [f"-{letter} 128" for letter in sizes if f"size{letter}" not in flags]
    defaults += [] if flags.keys() & {"precision", "a_type"} else [f"-r {precision}"]
    return [f"{default}, the program's default" for default in defaults]
