"""The processor's cores as a device."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from tunery.native.machine import local_target
from tunery.native.peak import measure_peaks
from tunery.primitives.errors import Error
from tunery.primitives.problem import Problem
from tunery.primitives.target import Hardware, Target
from tunery.workers.devices import cpu_load
from tunery.workers.devices.cpu_bench import CpuBench
from tunery.workers.devices.memory import free_host_bytes


@dataclass(frozen=True)
class Cpu:
    hardware: Hardware
    threads: int
    cores: tuple[int, ...]
    compile_seconds: float = 0.0
    hides_neighbours: bool = False

    @property
    def lock_names(self) -> list[str]:
        return [f"cpu{core}" for core in self.cores]

    def environment(self) -> Mapping[str, str]:
        # Between trials the threads sleep. Unpinned, two may wake on one core and spin there for milliseconds, which
        # a caller's steady loop does not see. BLAS gets no threads, because they too spin after their work.
        blas = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
        return {"OMP_PROC_BIND": "close", "OMP_PLACES": "cores", "OMP_DYNAMIC": "false", **blas}

    def stolen_seconds(self, pid: int) -> float:
        return cpu_load.waited_seconds(pid)

    def others_seconds(self, pid: int, threads: int) -> float:
        return cpu_load.others_seconds(cpu_load.cpus_of_team(self.cores, threads), pid)

    def peaks(self, target: Target) -> dict[str, float]:
        return measure_peaks(target, lambda: self.stolen_seconds(os.getpid()))

    def free_bytes(self) -> int:
        return free_host_bytes()

    def bench(self, problem: Problem, target: Target) -> CpuBench:
        return CpuBench(problem, target)


def open_cpu(name: str, threads: int | None) -> Cpu:
    if name != "cpu":
        raise Error(f"there is no device {name!r}; choose among a processor's cores with --cores")
    target = local_target(threads)
    cores = tuple(sorted(os.sched_getaffinity(0)))
    return Cpu(target.hardware, target.threads, cores, hides_neighbours=cpu_load.may_share_cores_with_guests())
