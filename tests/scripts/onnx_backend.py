"""Runs the onnx package's node and model cases through a session. Each that ONNX Runtime passes must pass.

    python -m tests.scripts.onnx_backend [PATTERN]

Most cases are too small for a session to take from ONNX Runtime, and have their weights as inputs. So each runs three
ways: as it is, with any gain counted as enough, and then also with all inputs but the first made into weights.
"""

import argparse
import contextlib
import functools
import re
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime
from onnx.backend.test import loader
from onnx.backend.test.runner import Runner

import tunery
from tunery.integrations.onnx.pipeline import Pipeline
from tunery.native.program import Program

WAYS = ("as it is", "however small", "with weights")


def cases(pattern):
    """Each one's description, model, inputs and outputs."""
    for kind in ("node", *sorted(path.name for path in Path(loader.DATA_DIR).iterdir() if path.name != "node")):
        for case in loader.load_model_tests(kind=kind):
            if re.search(pattern, case.name):
                yield case, *contents(case)


def contents(case):
    if case.model:
        return case.model, *([as_array(each) for each in side] for side in case.data_sets[0])
    if case.url:  # a light model, which comes with the package and has constant weights
        path = Path(loader.DATA_DIR) / "light" / Path(case.url).name
        model = onnx.load(path)
        shapes = [[each.dim_value for each in value.type.tensor_type.shape.dim] for value in inputs_of(model)]
        inputs = [(np.arange(np.prod(shape)) / np.prod(shape)).reshape(shape).astype("f4") for shape in shapes]
        return model, inputs, [as_array(onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb")))]
    model, folder = onnx.load(Path(case.model_dir) / "model.onnx"), Path(case.model_dir) / "test_data_set_0"
    sides = {"input": inputs_of(model), "output": model.graph.output}
    return model, *([stored(folder / f"{side}_{at}.pb", each) for at, each in enumerate(sides[side])] for side in sides)


def stored(path, value):
    if value.type.HasField("sequence_type"):
        return onnx.numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if value.type.HasField("optional_type"):
        return onnx.numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return as_array(onnx.load_tensor(path))


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def inputs_of(model):
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def with_weights(model, inputs):
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for value, array in list(zip(inputs_of(model), inputs, strict=False))[1:]:
        if isinstance(array, np.ndarray) and value.type.HasField("tensor_type"):
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
            model.graph.input.remove(value)
    return model


def failure(open_session, model, feed, expected, case):
    try:
        session = open_session(model.SerializeToString())
        results = session.run(None, {value.name: feed[value.name] for value in inputs_of(model)})
        Runner.assert_similar_outputs(expected, results, case.rtol, case.atol)
    except Exception as error:
        return " ".join(f"{type(error).__name__}: {error}".split())[:300]
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the cases' names")
    pattern = parser.parse_args().pattern
    warnings.simplefilter("ignore")
    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(4)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        tunery.write_bundle([], Path(folder) / "empty.json")
        client = tunery.Client(bundle=Path(folder) / "empty.json", threads=1)
    counts = {way: Counter() for way in WAYS}
    forced = mock.patch.object(Pipeline, "pays", lambda *_: True)
    with mock.patch.object(Program, "run", autospec=True, side_effect=Program.run) as ran:
        for case, model, inputs, outputs in cases(pattern):
            feed = dict(zip((value.name for value in inputs_of(model)), inputs, strict=False))
            check = functools.partial(failure, feed=feed, expected=outputs, case=case)
            for way in WAYS:
                model = with_weights(model, inputs) if way == WAYS[2] else model
                if way != WAYS[1] and check(lambda data: onnxruntime.InferenceSession(data, settings), model):
                    break
                ran.reset_mock()
                with contextlib.nullcontext() if way == WAYS[0] else forced:
                    fault = check(lambda data: tunery.InferenceSession(data, settings, client=client), model)
                counts[way].update(theirs=1, ours=not fault, native=ran.called)
                if fault:
                    print(f"{case.name} ({way}): {fault}", flush=True)
    for way, count in counts.items():
        print(f"{way}: ONNX Runtime passes {count['theirs']}, we {count['ours']}; {count['native']} reach our kernels")
    return any(count["ours"] != count["theirs"] for count in counts.values())


if __name__ == "__main__":
    sys.exit(main())
