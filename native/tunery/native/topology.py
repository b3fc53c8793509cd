"""How a machine's CPUs make up cores, kinds of core and NUMA nodes, and which of them a team of threads should use.

A CPU is what Linux numbers: one hyperthread. The threads of a team meet at barriers, so the slowest sets the pace. A
team therefore gains little from a second hyperthread, and loses by a weaker core or by another node's memory.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tunery.native import cgroups

# Intel's hybrid CPUs have a performance monitor for each kind of core. The fastest is first.
_INTEL_KINDS = {"cpu_core": "", "cpu_atom": "efficiency core", "cpu_lowpower": "low-power core"}
_MODEL_FIELDS = ("model name", "cpu family", "model", "CPU implementer", "CPU part")


class Kind(NamedTuple):
    """A design of core. Cache sizes are bytes."""

    model: str
    l1_bytes: int
    l2_bytes: int
    l3_bytes: int


@dataclass(frozen=True)
class Group:
    """Cores of one kind on one NUMA node. Each core is the set of its CPUs."""

    kind: Kind
    cores: tuple[frozenset[int], ...]


class Topology:
    """Reads `/proc` and `/sys` under `root`. What they do not show counts as uniform, and without hyperthreads."""

    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root
        self._system = root / "sys/devices/system"
        self._models = _models((root / "proc/cpuinfo").read_text())
        self._nodes = {
            cpu: int(node.name.removeprefix("node"))
            for node in self._system.glob("node/node[0-9]*")
            for cpu in _cpu_list(node / "cpulist")
        }
        self._intel_kinds = {
            cpu: name for name in _INTEL_KINDS for cpu in _cpu_list(root / "sys/devices" / name / "cpus")
        }
        self.groups = functools.cache(self._groups)

    def default_threads(self, allowed: frozenset[int], environment: Mapping[str, str]) -> int:
        """The cores of the best group or else OpenMP's setting, within the allowed CPUs and a container's quota."""
        wanted = _openmp_count(environment, "OMP_NUM_THREADS") or len(self.groups(allowed)[0].cores)
        limit = _openmp_count(environment, "OMP_THREAD_LIMIT") or wanted
        # Rounded down, since a thread that is throttled holds up its whole team.
        quota = int(cgroups.cpu_quota(self._root) or wanted)
        return max(min(wanted, len(allowed), limit, quota), 1)

    def team_cpus(self, allowed: frozenset[int], threads: int) -> frozenset[int]:
        """The CPUs of the best group, and of as many more as it takes to give each thread a core."""
        cores: list[frozenset[int]] = []
        for group in self.groups(allowed):
            cores += group.cores
            if len(cores) >= threads:
                break
        return frozenset().union(*cores)

    def _groups(self, allowed: frozenset[int]) -> list[Group]:
        """The fastest kind of core first, and of one kind the node that has most."""
        designs: dict[str, list[int]] = defaultdict(list)
        for cpu in sorted(allowed):
            designs[self._design(cpu)].append(cpu)
        groups = []
        for design, cpus in sorted(designs.items(), key=lambda entry: self._slowness(entry[1][0])):
            by_node: dict[int, set[frozenset[int]]] = defaultdict(set)
            for cpu in cpus:
                siblings = _cpu_list(self._system / f"cpu/cpu{cpu}/topology/thread_siblings_list")
                by_node[self._nodes.get(cpu, 0)].add((siblings | {cpu}) & allowed)
            kind = self._kind(design)
            largest_first = sorted(by_node.values(), key=len, reverse=True)
            groups += [Group(kind, tuple(sorted(cores, key=min))) for cores in largest_first]
        return groups

    def _design(self, cpu: int) -> str:
        """Arm's kinds have part numbers of their own, while Intel's all go by one model."""
        model = self._models.get(cpu, next(iter(self._models.values()), ""))
        return f"{model} {_INTEL_KINDS.get(self._intel_kinds.get(cpu, ''), '')}".strip()

    def _slowness(self, cpu: int) -> int:
        if cpu in self._intel_kinds:
            return list(_INTEL_KINDS).index(self._intel_kinds[cpu])
        capacity = self._system / f"cpu/cpu{cpu}/cpu_capacity"
        return -int(capacity.read_text()) if capacity.exists() else 0

    def _kind(self, design: str) -> Kind:
        """The machine's first CPU of a design speaks for all, so that a process's affinity cannot rename its class."""
        first = min((cpu for cpu in self._models if self._design(cpu) == design), default=0)
        sizes = {1: 32 << 10, 2: 512 << 10, 3: 0}  # for a system that reports none
        for size in self._system.glob(f"cpu/cpu{first}/cache/index*/size"):
            if size.with_name("type").read_text().strip() != "Instruction":
                sizes[int(size.with_name("level").read_text())] = int(size.read_text().strip().removesuffix("K")) << 10
        return Kind(design, sizes[1], sizes[2], sizes[3])


def _models(cpuinfo: str) -> dict[int, str]:
    """Each CPU's brand, which hypervisors often cut short, then its design's numbers, which no upgrade renames."""
    models = {}
    for index, paragraph in enumerate(cpuinfo.strip().split("\n\n")):
        fields = dict(re.findall(r"^(.+?)\s*: (.+)$", paragraph, re.MULTILINE))
        if model := " ".join(word for name in _MODEL_FIELDS for word in fields.get(name, "").split()):
            models[int(fields.get("processor", index))] = model
    return models


def _cpu_list(file: Path) -> frozenset[int]:
    """Reads a list such as `0-3,8`."""
    ranges = re.findall(r"(\d+)(?:-(\d+))?", file.read_text() if file.exists() else "")
    return frozenset(cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1))


def _openmp_count(environment: Mapping[str, str], name: str) -> int:
    """The count for the outermost team. It is 0 for a value that OpenMP ignores too."""
    found = re.fullmatch(r"\s*\+?([0-9]{1,9})\s*(,.*)?", environment.get(name, ""))
    return int(found[1]) if found else 0
