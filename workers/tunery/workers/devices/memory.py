"""How much memory this process can still take before the system ends it."""

import re
import resource
from collections.abc import Iterator
from pathlib import Path

# For each version of control groups: where it is mounted, its line in /proc/self/cgroup, its limit and its usage.
_CGROUPS = (
    ("sys/fs/cgroup", r"^0::/(.*)$", "memory.max", "anon"),
    ("sys/fs/cgroup/memory", r"^\d+:memory:/(.*)$", "memory.limit_in_bytes", "total_rss"),
)


def free_host_bytes(root: Path = Path("/")) -> int:
    """The least of what the machine, a container's limit and `ulimit -v` leave."""
    room = [_number(root / "proc/meminfo", "MemAvailable:") << 10, *_cgroup_room(root)]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        room.append(address_space - (_number(root / "proc/self/status", "VmSize:") << 10))
    return max(min(room), 0)


def _cgroup_room(root: Path) -> Iterator[int]:
    membership = root / "proc/self/cgroup"
    for mount, line, limit_file, usage in _CGROUPS:
        for group in map(Path, re.findall(line, membership.read_text() if membership.exists() else "", re.MULTILINE)):
            for directory in (root / mount / ancestor for ancestor in (group, *group.parents)):
                if (directory / limit_file).exists() and (
                    limit := (directory / limit_file).read_text().strip()
                ) != "max":
                    yield int(limit) - _number(directory / "memory.stat", usage)


def _number(file: Path, label: str) -> int:
    found = re.search(rf"^{label}\s+(\d+)", file.read_text(), re.MULTILINE) if file.exists() else None
    return int(found[1]) if found else 0
