"""Checks every GPU kernel against float64, tunes real layers beside cuDNN and cuBLAS, and tries `tunery.autotune`.

    python -m benchmarks.gpu [--device cuda:0] [--minutes 9]

It exits with 1 if a check or a default fails, or if something goes unchecked or untuned. A missed goal is only
reported. Under TRITON_INTERPRET=1 it rehearses the same steps on a few tiny problems, and its times mean nothing.
"""

import argparse
import os
import sys
import tempfile
import time

import tunery
from benchmarks import own_kernels
from benchmarks.gpu import checks
from benchmarks.gpu.layers import Group, real_groups
from benchmarks.gpu.tuning import tune
from tests.gpu.cases import cases
from tunery.native.gpu.hardware import INTERPRETER, local_gpu, triton_version
from tunery.primitives.target import Target
from tunery.workers.compilers import compiler_count
from tunery.workers.devices.registry import open_device

_CHECKING_SHARE = 0.5  # of the time, at most
_LAST_SHARE = 0.1  # for the checks that run in this process


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--minutes", type=float, default=9, help="for all of it (default: 9)")
    arguments = parser.parse_args()
    start, seconds = time.monotonic(), 60 * arguments.minutes
    device = open_device(arguments.device)
    target = Target(device.hardware, device.threads)
    rehearsal = target.hardware.device == INTERPRETER
    note = "a rehearsal, whose times mean nothing" if rehearsal else f"{compiler_count(device)} more cores compile"
    print(f"{target.hardware.name}, Triton {triton_version()[1]}: {note}", flush=True)
    if rehearsal:
        listed = {name: cases("f16")[name] for name in ("matmul one element", "logistic fwd")}
        small = checks.distinct_checks(listed, target)
        groups = [Group("Tiny problems", {problem: 1 for problem, _ in listed.values()}, 1.0, 1.0)]
    else:
        small, groups = checks.real_checks(target), real_groups()
    good = checks.match_float64(small, device, target, start + _CHECKING_SHARE * seconds)
    with tempfile.TemporaryDirectory() as home:
        os.environ["TUNERY_HOME"] = home
        for name in ("TUNERY_SERVER", "TUNERY_BUNDLE", "TUNERY_BASELINE"):
            os.environ.pop(name, None)
        with tunery.Client(device=arguments.device) as client:
            good &= tune(client, groups, start + (1 - _LAST_SHARE) * seconds, longest=0.1 if rehearsal else 30)
            # These come last, since a fault on the device would end this process.
            print()
            good &= rehearsal or checks.follows_the_current_stream(client)
            good &= checks.split_products_are_f32(target, local_gpu(arguments.device).torch_device)
            good &= own_kernels.check(client, arguments.device)
    print(f"\n{'Passed' if good else 'FAILED'} in {(time.monotonic() - start) / 60:.1f} minutes")
    return int(not good)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except tunery.Error as error:
        sys.exit(str(error))
