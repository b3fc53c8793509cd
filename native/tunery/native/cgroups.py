"""The control groups of this process, which is where a container's limits are."""

from collections.abc import Iterator
from pathlib import Path


def directories(controller: str, root: Path = Path("/")) -> Iterator[Path]:
    """Every place that may hold a limit of this controller, in version 1 or 2. Not all of them exist.

    A group's ancestors limit it too. A container often has its own group mounted as the root, under the host's name.
    """
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            group = Path(path.lstrip("/"))
            yield from (mount / ancestor for ancestor in (group, *group.parents))


def cpu_quota(root: Path = Path("/")) -> float | None:
    """How many cores' worth of time the process may use, if that is limited. The affinity mask does not show it."""
    quotas = []
    for directory in directories("cpu", root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            if (directory / names[0]).exists():
                time, period = (word for name in names for word in (directory / name).read_text().split())
                if time not in ("max", "-1"):
                    quotas.append(int(time) / int(period))
    return min(quotas, default=None)
