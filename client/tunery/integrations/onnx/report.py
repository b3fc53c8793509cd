"""Times a session in turns with ONNX Runtime, and then step by step."""

import math
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper

from tunery.graph.constants import Array
from tunery.graph.sizes import shape_at
from tunery.integrations.onnx.compiled import CompiledModel
from tunery.integrations.onnx.files import ModelFiles
from tunery.integrations.onnx.session import InferenceSession
from tunery.integrations.onnx.settings import CPU, FAILURES
from tunery.integrations.onnx.steps import Action, Check, Native, Run, Stretch, Surprise
from tunery.primitives import checks
from tunery.primitives.errors import Error
from tunery.readers.collector import one_line
from tunery.readers.onnx.dimensions import Dimensions
from tunery.runtime.options import Options
from tunery.runtime.report import Profile, Report, time_in_turns

_ONNX_RUNTIME = "ONNX Runtime"


def measure(path: str | os.PathLike[str], feed: Mapping[str, Any], options: Options, runs: int) -> Report:
    checks.integer("runs", runs)
    if not isinstance(feed, Mapping):
        raise Error(f"the inputs of an ONNX model are a dict of arrays by name, not a {type(feed).__name__}")
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.client.target.threads if options.client else 0
    settings.add_session_config_entry("session.force_spinning_stop", "1")  # it spins within a run, but not after it
    try:
        ours = InferenceSession(path, settings, **vars(options))
        theirs = onnxruntime.InferenceSession(path, settings, [CPU])
        error = relative_error(theirs.run(None, feed), ours.run(None, feed))
    except Error:
        raise
    except FAILURES as failure:
        raise Error(one_line(f"ONNX Runtime cannot run {os.fspath(path)}: {failure}")) from None
    before, after = time_in_turns(lambda: theirs.run(None, feed), lambda: ours.run(None, feed), runs)
    profile = Profile()
    for _ in range(runs):
        if not (ours._compiled and _clocked(ours._compiled, feed, profile)):
            profile.record(Path(path).name, "model", None, _ONNX_RUNTIME, after / 1e3)
    return Report(before, after, error, profile.rows(runs), _ONNX_RUNTIME)


def _clocked(compiled: CompiledModel, feed: Mapping[str, Any], profile: Profile) -> bool:
    """Returns whether the pipeline serves these inputs."""
    if not (served := compiled.is_plain(feed) and compiled.serving(feed)):
        return False
    variant, prepared = served
    answers, values = variant.tuned.answers if variant.tuned else {}, prepared.values

    def around(number: int, action: Action, run: Run) -> None:
        step, run.seconds = variant.pipeline.steps[number], []
        start = time.perf_counter()
        action(run)
        seconds = time.perf_counter() - start
        if isinstance(step, Native):
            for layer, own in zip(step.region.layers, run.seconds, strict=True):
                problem = layer.form.at(values)
                runner = f"{answers[problem].solver} ({answers[problem].match})" if problem in answers else "tunery"
                profile.record(one_line(layer.node.name), problem.op, problem, runner, own)
        elif isinstance(step, Stretch):
            largest = max(step.nodes, key=lambda node: (bool(node.label), math.prod(shape_at(node.shape, values))))
            op = largest.label + "+" * (len(step.nodes) > 1)
            profile.record(one_line(largest.name), op, None, _ONNX_RUNTIME, seconds)
        elif not isinstance(step, Check):
            profile.record(f"between tunery and {_ONNX_RUNTIME}", "layout", None, "NumPy", seconds)

    try:
        prepared.run(feed, None, around)
    except Surprise:
        return False
    return True


def relative_error(expected: list[Any], actual: list[Any]) -> float:
    """The largest of any numeric output. Infinities and NaNs must lie in the same places."""
    errors = [0.0]
    for want, got in zip(expected, actual, strict=True):
        if isinstance(want, np.ndarray) and want.shape != got.shape:  # it depends on the values
            errors.append(math.inf)
        elif isinstance(want, np.ndarray) and want.dtype.kind in "biuf":
            want, got = want.astype(np.float64), got.astype(np.float64)
            with np.errstate(all="ignore"):
                difference = np.linalg.norm(np.where(np.isclose(want, got, 0, 0, equal_nan=True), 0, got - want))
                error = float(difference / np.linalg.norm(np.where(np.isfinite(want), want, 0))) if difference else 0.0
            errors.append(math.inf if math.isnan(error) else error)
    return max(errors)


def made_up_inputs(path: str, sizes: Mapping[str, int]) -> dict[str, Array]:
    """Normal floats, masks of ones, and other integers of 0 or 1. A batch without a size is 1."""
    graph = ModelFiles(path).proto.graph
    places = Dimensions.of(graph, {}).places
    if unknown := [name for name in sizes if name not in places]:
        raise Error(one_line(f"{path} has no dynamic dimension {unknown[0]!r}; it has {', '.join(places) or 'none'}"))
    if missing := [f"--dim {name}=SIZE" for name, (_, axis) in places.items() if axis and name not in sizes]:
        raise Error(one_line(f"{path} has dynamic dimensions; fix them with {' '.join(missing)}"))
    random, values = np.random.default_rng(0), dict.fromkeys(places, 1) | dict(sizes)
    elements = {value.name: value.type.tensor_type.elem_type for value in graph.input}
    feed = {}
    for name, symbolic in Dimensions.of(graph, {}).shapes.items():
        shape, dtype = shape_at(symbolic, values), helper.tensor_dtype_to_np_dtype(elements[name])
        try:
            if "mask" in name.lower():
                feed[name] = np.ones(shape, dtype)
            else:
                drawn = random.standard_normal(shape) if dtype.kind == "f" else random.integers(2, size=shape)
                feed[name] = np.asarray(drawn, dtype)
        except (MemoryError, ValueError):
            raise Error(one_line(f"the input {name} of shape {shape} does not fit in memory")) from None
    return feed
