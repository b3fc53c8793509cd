"""Which of benchdnn's options change a problem, which do not, and which ask for something that tunery lacks."""

import difflib
import functools

from tunery.primitives.errors import InvalidProblem, Unsupported
from tunery.primitives.problem import Problem
from tunery.readers.benchdnn import shapes
from tunery.readers.benchdnn.drivers import DRIVERS
from tunery.readers.benchdnn.settings import Settings


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


OTHER_DRIVERS = _words("brgemm graph prelu resampling rnn sdpa self shuffle sum zeropad").difference(DRIVERS)
ALL_DRIVERS = OTHER_DRIVERS.union(DRIVERS)

# These say how benchdnn runs, checks or reports a problem, not what it computes.
IGNORED = _words(
    """allow-enum-tags-only allow-unimpl attr-deterministic attr-same-pd-check attr-scratchpad buffer-prefix canonical
    check-alg check-ref-impl cold-cache cpu-isa-hints cross-engine ctx-exe ctx-init debug-check-ws def-scales engine
    execution-mode fast-ref fast-ref-gpu fix-times-per-prb global-impl global-skip-impl impl inplace max-ms-per-prb
    mem-check memory-kind mode mode-modifier num-streams perf-template repeats-per-prb runtime-dim-mask
    runtime-dims-masks skip-impl start stream-kind summary verbose"""
)
_LACKED = _words(
    """attr attr-dropout attr-precomputed-reductions attr-rounding-mode bia-reduce encoding grouped ld-dst ld-src
    ld-wei oflag runtime-k runtime-m runtime-mb runtime-n strides"""
)
_READ = {op: _words(driver.options) for op, driver in DRIVERS.items()}
_KNOWN = IGNORED.union(_LACKED, *_READ.values())
# They only permit something, so an op that does not read them may ignore them.
_PERMISSIONS = ("attr-acc-mode", "attr-fpmath", "engine")
# Drivers that share their name with a post-op, which is what people often mean by them.
_AS_POST_OP = {
    "sum": "; as a post-op it is --attr-post-ops=sum",
    "binary": "; as a post-op it is, for instance, --attr-post-ops=add:f32",
}


def check_known(option: str) -> None:
    if option in ALL_DRIVERS:
        raise InvalidProblem(f"--{option} names a driver and takes no value{_AS_POST_OP.get(option, '')}")
    if option not in _KNOWN:
        raise InvalidProblem(f"unknown option --{option}{_suggestion(option[:40])}")


@functools.lru_cache(maxsize=256)
def _suggestion(option: str) -> str:
    close = difflib.get_close_matches(option, sorted(_KNOWN | ALL_DRIVERS | {"batch", "match", "reset"}), 1)
    return f"; did you mean --{close[0]}?" if close else ""


def build(op: str, shape: str, settings: Settings) -> Problem:
    if op not in DRIVERS:
        raise Unsupported(f"benchdnn's --{op} driver is not supported{_AS_POST_OP.get(op, '')}")
    for option, value in settings.options.items():
        if value.strip(":") and option not in _READ[op] and option not in _PERMISSIONS:
            if option in _LACKED or option.startswith("attr-"):
                raise Unsupported(f"{op} with --{option}={value} is not supported")
            raise InvalidProblem(f"--{option} is not an option of {op}, which has --{' --'.join(sorted(_READ[op]))}")
    try:
        return DRIVERS[op].build(shape, settings)
    except InvalidProblem as error:
        if shapes.has_zero_size(shape):
            raise Unsupported(f"a tensor without elements, as in {shape}, is not supported") from error
        raise
