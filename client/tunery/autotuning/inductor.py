"""Gives `torch.compile` a Triton kernel's stored winner as its only config, since Inductor never calls the autotuner.

PyTorch has no hook for this. The one method that is wrapped here is how it takes in every launch, under Dynamo and
under `triton_op` alike. Its tensors hold no data, so nothing can be measured or checked here.
"""

import functools
import importlib
import warnings
from collections.abc import Callable
from typing import Any

from tunery.client.errors import ServiceWarning
from tunery.native.gpu.hardware import require

# Takes an autotuner and a launch's arguments. None leaves the choice to Inductor.
Chooser = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


@functools.cache
def narrow_with(choose: Chooser) -> None:
    try:
        tracer = importlib.import_module("torch._higher_order_ops.triton_kernel_wrap").TritonHOPifier
        take_in, recreate = tracer.call_triton_kernel, tracer.recreate_variable
    except (ImportError, AttributeError):  # another version of PyTorch, or none
        return

    @functools.wraps(take_in)
    def call_triton_kernel(self: Any, variable: Any, args: Any, kwargs: dict[str, Any], tx: Any) -> Any:
        if narrowed := _narrowed(variable.kernel, args, kwargs, choose):
            variable = recreate(self, variable, kernel=narrowed, kernel_idx=None, grid=variable.grid)
        return take_in(self, variable, args, kwargs, tx)

    tracer.call_triton_kernel = call_triton_kernel


def concrete(value: Any) -> Any:
    """A symbolic size as it is in the call that compiles. Inductor too tunes on that call, and keeps the choice."""
    return value.node.hint if isinstance(value, require("torch").SymInt) else value


def _narrowed(tuner: Any, args: Any, kwargs: dict[str, Any], choose: Chooser) -> Any:
    # `patch_triton` also reaches the autotuners that PyTorch makes on the way, which have no key.
    is_ours = "_tunery_options" in vars(tuner) or (hasattr(tuner, "_tunery_options") and tuner.keys)
    if not is_ours or len(tuner.configs) < 2:
        return None
    try:
        config = choose(tuner, tuple(map(_example, args)), {name: _example(each) for name, each in kwargs.items()})
    except Exception as error:  # the user's pruning may need real data, and then compiling must go on as it would
        cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
        warnings.warn(
            f"{tuner.base_fn.__name__}: {cause}; leaving the tuning to Inductor", ServiceWarning, stacklevel=2
        )
        return None
    if config is None:
        return None
    effects = {"reset_to_zero": tuner.reset_to_zero, "restore_value": tuner.restore_value}
    return require("triton.runtime.autotuner").autotune([config], [], **effects)(tuner.fn)


def _example(traced: Any) -> Any:
    """What one of Dynamo's variables stands for: a constant, a symbolic size or a tensor without data."""
    if not hasattr(type(traced), "realize"):
        return traced
    variable = traced.realize()
    if variable.is_python_constant():
        return variable.as_python_constant()
    return variable.as_proxy().node.meta["example_value"]
