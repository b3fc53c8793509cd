"""Watches the interpreter's loads and stores for faults that it would hide, since it runs one program at a time."""

import contextlib
from unittest import mock

import numpy as np
from triton.runtime.interpreter import InterpreterBuilder

from tunery.native.gpu import plan
from tunery.native.gpu.builder import SCRATCH

_MASK_AT = {"create_masked_load": (0, 1), "create_masked_store": (0, 2), "create_atomic_rmw": (1, 3)}


@contextlib.contextmanager
def watched():
    """Fails on an address outside a launch's tensors, on a race between programs, and on reading fresh scratch."""
    log, written, interpret = [], {}, plan._interpret

    def logging(method):
        original = getattr(InterpreterBuilder, method)

        def call(builder, *arguments, **options):
            pointers, mask = (arguments[index].data for index in _MASK_AT[method])
            addresses = pointers[np.broadcast_to(mask, pointers.shape)].astype(np.int64)
            assert _are_inside(addresses, current), "an address is outside the launch's tensors"
            log.append((method, builder.grid_idx[0], addresses))
            return original(builder, *arguments, **options)

        return call

    def launch_and_judge(launch, tensors, *rest):
        current[:] = tensors
        log.clear()
        interpret(launch, tensors, *rest)
        loads, stores, atomics = (_accesses(log, method) for method in _MASK_AT)
        assert len(np.unique(stores[0])) == stores.shape[1], "an element is stored twice"
        writers = dict(zip(*stores.tolist(), strict=True)) | dict.fromkeys(atomics[0].tolist(), -1)
        again = loads[:, np.isin(loads[0], list(writers))].tolist()
        assert all(writers[at] == reader for at, reader in zip(*again, strict=True)), "a program reads another's result"
        for (name, _, _), tensor in zip(launch.tensors, tensors, strict=True):
            if name.startswith(SCRATCH):
                _, known = written.setdefault(id(tensor), (tensor, set()))  # held, so that its address is not reused
                used = np.concatenate([loads[0], atomics[0][: 0 if launch.zeroed == name else None]])
                assert known.issuperset(used[_within(used, tensor)].tolist()), f"{name} is read before it is written"
                known.update(writers)

    current = []
    with (
        mock.patch.multiple(InterpreterBuilder, **{method: logging(method) for method in _MASK_AT}),
        mock.patch.object(plan, "_interpret", launch_and_judge),
    ):
        yield


def _accesses(log, method):
    """A row of addresses, and one of the programs that used them."""
    pairs = (np.stack([at, np.full_like(at, program)]) for kind, program, at in log if kind == method)
    return np.concatenate([np.empty((2, 0), np.int64), *pairs], axis=1)


def _within(addresses, tensor):
    return (addresses >= tensor.data_ptr()) & (addresses < tensor.data_ptr() + tensor.nbytes)


def _are_inside(addresses, tensors):
    return np.logical_or.reduce([_within(addresses, tensor) for tensor in tensors]).all()
