"""Times a bound call of the smallest problems from Python, which bounds what a call costs beyond its kernel."""

import timeit

import tunery
from tunery.native.kernel import build_kernel
from tunery.native.machine import local_target
from tunery.native.registry import default_choice

CALLS = 100_000

for line in ("--eltwise --alg=relu 1x1", "--matmul 1x1:1x1", "--conv --stag=axb --dtag=axb mb1ic1ih3oc1kh3"):
    (problem,) = tunery.parse(line)
    kernel = build_kernel(problem, local_target(), default_choice(problem, local_target()))
    arrays = {name: kernel.empty(name) for name in problem.tensors}
    for array in arrays.values():
        array[...] = 1
    seconds = min(timeit.repeat(kernel.bind(**arrays), number=CALLS, repeat=5))
    print(f"{seconds / CALLS * 1e6:6.3f} us  {line}")
