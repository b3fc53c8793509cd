"""Every kind of device that a worker can tune on."""

from collections.abc import Callable

from tunery.primitives.errors import Error
from tunery.workers.devices.cpu import open_cpu
from tunery.workers.devices.device import Device
from tunery.workers.devices.gpu import open_gpu

# Each takes the device's full name, such as "cuda:1", and the worker's thread count if one was given.
_OPENERS: dict[str, Callable[[str, int | None], Device]] = {
    "cpu": open_cpu,
    "cuda": open_gpu,
    "hip": open_gpu,
}


def open_device(name: str = "cpu", threads: int | None = None) -> Device:
    name = name.strip().lower()
    opener = _OPENERS.get(name.partition(":")[0])
    if opener is None:
        raise Error(f"there is no device {name!r}; tunery tunes on {', '.join(_OPENERS)}")
    return opener(name, threads)
