"""Another build of tunery: this one, with new solver revisions and kernels that really take longer."""

import sys

_PATCH = """
import time
from tunery.native.plan import NativePlan
import tunery.native.registry as registry

def slowed(bind):
    def slow_bind(self, arrays, packed):
        run = bind(self, arrays, packed)

        def slow_run(clock=time.perf_counter):
            start = clock()
            run()
            end = start + (clock() - start) * {factor}
            while clock() < end:
                pass

        return slow_run
    return slow_bind

NativePlan.bind = slowed(NativePlan.bind)
for solver in registry._SOLVERS.values():
    solver.revision += 1000
"""


def slower_build(directory, factor):
    """Returns its interpreter. The processes that it starts inherit the build."""
    directory.mkdir(parents=True)
    (directory / "sitecustomize.py").write_text(_PATCH.format(factor=factor))
    return _interpreter(directory / "python", f"PYTHONPATH='{directory}'")


def this_build(directory):
    """An interpreter that is this build even if a slower one starts it."""
    return _interpreter(directory / "this-python", "-u PYTHONPATH")


def _interpreter(path, environment):
    path.write_text(f"#!/bin/sh\nexec env {environment} '{sys.executable}' \"$@\"\n")
    path.chmod(0o755)
    return path
