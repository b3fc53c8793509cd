"""What Linux tells of who else uses the cores."""

import contextlib
import functools
import io
import os
import time
from pathlib import Path

from tunery.native.topology import Topology

_ROOT = Path("/")


def waited_seconds(pid: int) -> float:
    """For how long that process's threads have been ready to run while another had their core."""
    nanoseconds = 0
    with contextlib.suppress(OSError):  # the process has ended
        for thread in os.listdir(f"/proc/{pid}/task"):  # noqa: PTH208 (pathlib takes longer than a short kernel)
            with io.FileIO(f"/proc/{pid}/task/{thread}/schedstat") as counts:
                nanoseconds += int(counts.read(128).split()[1])
    return nanoseconds / 1e9


def others_seconds(cpus: frozenset[int], pid: int) -> float:
    """For how long those processors have worked for anyone but this process and that one, other guests included."""
    ticks = 0
    for line in (_ROOT / "proc/stat").read_text().splitlines()[1:]:
        name, _, counts = line.partition(" ")
        if name.startswith("cpu") and int(name[3:]) in cpus:
            user, nice, system, _idle, _iowait, irq, softirq, steal = map(int, counts.split()[:8])
            # Some kernels also bill stolen time to the process that lost it, which is subtracted below.
            ticks += user + nice + system + irq + softirq + 2 * steal
    after_name = (_ROOT / f"proc/{pid}/stat").read_text().rpartition(")")[2].split()
    ticks -= int(after_name[11]) + int(after_name[12])  # utime and stime
    return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()


@functools.cache
def cpus_of_team(allowed: tuple[int, ...], threads: int) -> frozenset[int]:
    """Every hyperthread of the first cores, to which OpenMP pins a team of that size."""
    core_of = {cpu: core for core in _cores() for cpu in core}
    in_order = dict.fromkeys(core_of.get(cpu, frozenset([cpu])) for cpu in allowed)
    return frozenset().union(*list(in_order)[:threads])


def may_share_cores_with_guests() -> bool:
    """A virtual machine that is shown no hyperthreads may have another guest on the other half of each core."""
    return "hypervisor" in (_ROOT / "proc/cpuinfo").read_text().split() and all(len(core) == 1 for core in _cores())


def _cores() -> list[frozenset[int]]:
    every_cpu = frozenset(range(os.sysconf("SC_NPROCESSORS_CONF")))
    return [core for group in Topology(_ROOT).groups(every_cpu) for core in group.cores]
