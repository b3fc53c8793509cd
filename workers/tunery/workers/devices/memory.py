"""How much memory this process can still take before the system ends it."""

import re
import resource
from collections.abc import Iterator
from pathlib import Path

from tunery.native import cgroups

# For each version of control groups, the file with its limit, and its usage in memory.stat.
_USAGE_BY_LIMIT = {"memory.max": "anon", "memory.limit_in_bytes": "total_rss"}


def free_host_bytes(root: Path = Path("/")) -> int:
    """The least of what the machine, a container's limit and `ulimit -v` leave."""
    room = [_number(root / "proc/meminfo", "MemAvailable:") << 10, *_cgroup_room(root)]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        room.append(address_space - (_number(root / "proc/self/status", "VmSize:") << 10))
    return max(min(room), 0)


def _cgroup_room(root: Path) -> Iterator[int]:
    for directory in cgroups.directories("memory", root):
        for name, usage in _USAGE_BY_LIMIT.items():
            if (directory / name).exists() and (limit := (directory / name).read_text().strip()) != "max":
                yield int(limit) - _number(directory / "memory.stat", usage)


def _number(file: Path, label: str) -> int:
    found = re.search(rf"^{label}\s+(\d+)", file.read_text(), re.MULTILINE) if file.exists() else None
    return int(found[1]) if found else 0
