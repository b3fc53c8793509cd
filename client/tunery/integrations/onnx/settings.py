"""The caller's SessionOptions, and what becomes of them."""

import contextlib
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as state

CPU = "CPUExecutionProvider"
# ONNX Runtime's errors have no base class of their own.
FAILURES: tuple[type[Exception], ...] = (
    RuntimeError,
    ValueError,
    *(each for each in vars(state).values() if type(each) is type and issubclass(each, Exception)),
)

_ATTRIBUTES = (
    *("enable_cpu_mem_arena", "enable_mem_pattern", "graph_optimization_level"),
    *("log_severity_level", "use_deterministic_compute"),
)
_ENTRIES = ("disable_prepacking", "disable_quant_qdq", "intra_op.allow_spinning", "x64quantprecision")
_NO_WEIGHTS_SHAPE = (1,) * 9


def inherited(settings: Any, threads: int) -> Any:
    """For a session inside ours. Its threads stop spinning when its run ends, since ours may come next."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    for name in _ATTRIBUTES:
        setattr(options, name, getattr(settings, name))
    for key in (f"session.{name}" for name in _ENTRIES):
        with contextlib.suppress(RuntimeError):  # it is not set
            options.add_session_config_entry(key, settings.get_session_config_entry(key))
    options.intra_op_num_threads = threads
    return options


def only_onnx_runtime_can_follow(settings: Any, graph: Any) -> bool:
    if settings.enable_profiling or settings.optimized_model_filepath or settings.has_providers():
        return True
    return _replace_weights(settings, [tensor.name for tensor in graph.initializer])


def _replace_weights(settings: Any, names: list[str]) -> bool:
    """They do not tell what `add_initializer` and its like were given, so they are tried on weights of these names."""
    if not names:
        return False
    weights = [numpy_helper.from_array(np.zeros(_NO_WEIGHTS_SHAPE, np.float32), name) for name in names]
    outputs = [helper.make_tensor_value_info(each.name, each.data_type, None) for each in weights]
    graph = helper.make_graph([], "probe", [], outputs, weights)
    probe = helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
    try:
        session = onnxruntime.InferenceSession(probe.SerializeToString(), settings, [CPU], enable_fallback=0)
        return any(array.shape != _NO_WEIGHTS_SHAPE for array in session.run(None, {}))
    except FAILURES:
        return True
