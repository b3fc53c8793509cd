"""Parts of a model as sessions of ONNX Runtime, and the constants that they and the layers read."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any

import onnx
import onnxruntime
from onnx import helper, numpy_helper

from tunery.graph.constants import Array, Constant
from tunery.graph.nodes import Node
from tunery.integrations.onnx.files import ModelFiles, is_plain
from tunery.integrations.onnx.settings import CPU, inherited
from tunery.primitives.errors import Unsupported
from tunery.readers.onnx.model import Model
from tunery.readers.onnx.protos import names_read

_WEIGHTS_ARE_NO_INPUTS = 4  # the first IR version
_ONLY_FATAL = 4


class Submodels:
    """`settings` are the caller's SessionOptions. It also serves a Binding as its weights."""

    def __init__(self, files: ModelFiles, model: Model, settings: Any) -> None:
        self.model, self._files, self._settings = model, files, settings
        self._token = object()

    def array(self, node: Node) -> Array:
        if isinstance(name := node.origin, Constant):
            return name.evaluate(self.array)
        if self.model.has_value(name):
            return self.model.array(name)
        if name in self.model.weights:
            return self._files.array(self.model.weights[name])
        if not is_plain(onnx.TensorProto(data_type=self.model.element(name))):
            raise Unsupported(f"ONNX Runtime cannot hand over {name}")
        return self.part([], [name], threaded=False).run(None, {})[0]  # type: ignore[no-any-return]

    def identity(self, node: Node) -> Hashable:
        """Variants of a model share its weights, but what they compute from them may depend on their sizes."""
        if isinstance(name := node.origin, Constant):
            return name.identity(self.identity)
        return self._files.token if name in self.model.weights else self._token, name

    def is_large_array(self, name: str) -> bool:
        tensor = self.model.weights.get(name)
        return tensor is not None and tensor.data_location == tensor.EXTERNAL and is_plain(tensor)

    def part(self, inputs: Collection[str], outputs: Sequence[str], threaded: bool) -> Any:
        """A session that computes the outputs from the inputs and constants."""
        model, seen, waiting = self.model, set(inputs), list(outputs)
        used, weights = set(), []
        while waiting:
            if (name := waiting.pop()) in seen:
                continue
            seen.add(name)
            if name in model.weights:
                weights.append(model.weights[name])
            elif model.has_value(name):
                weights.append(numpy_helper.from_array(model.array(name), name))
            elif name in model.producers:
                used.add(model.producers[name])
                waiting += names_read(model.operators[model.producers[name]])
        typed = [[model.value_info(name) for name in names] for names in (inputs, outputs)]
        graph = helper.make_graph([model.operators[at] for at in sorted(used)], "part", *typed, weights)
        for operator in graph.node:  # a layer may have computed one of its several results
            operator.output[:] = [f"{name}/tunery:again" if name in inputs else name for name in operator.output]
        threads = self._settings.intra_op_num_threads if threaded else 1
        return self._open(self._around(graph), inherited(self._settings, threads))

    def whole(self) -> Any:
        """As ONNX Runtime would have opened it."""
        proto = onnx.ModelProto()
        proto.CopyFrom(self.model.proto)
        return self._open(proto, inherited(self._settings, self._settings.intra_op_num_threads))

    def gate(self) -> Any:
        """It returns its inputs, once ONNX Runtime has checked and converted them."""
        inputs = [value for value in self.model.proto.graph.input if value.name in self.model.inputs]
        return self._open(self._around(helper.make_graph([], "gate", inputs, inputs)), inherited(self._settings, 1))

    def description(self) -> Any:
        """The model with its large weights as further inputs: ONNX Runtime checks and describes it, at little cost."""
        proto = onnx.ModelProto()
        proto.CopyFrom(self.model.proto)
        graph, inputs = proto.graph, {value.name for value in proto.graph.input}
        large = [tensor for tensor in self.model.weights.values() if tensor.data_location == tensor.EXTERNAL]
        graph.input.extend(self.model.value_info(tensor.name) for tensor in large if tensor.name not in inputs)
        del graph.initializer[:]
        graph.initializer.extend(each for each in self.model.weights.values() if each.data_location != each.EXTERNAL)
        options = inherited(self._settings, 1)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = _ONLY_FATAL
        return self._open(proto, options)

    def _around(self, graph: Any) -> Any:
        proto = self.model.proto
        version = max(proto.ir_version, _WEIGHTS_ARE_NO_INPUTS)
        return onnx.ModelProto(ir_version=version, opset_import=proto.opset_import, graph=graph)

    def _open(self, proto: Any, options: Any) -> Any:
        """ONNX Runtime copies the weights that it is handed, so ours are freed on return."""
        values = dict(self._hand_over(proto.graph))
        options.add_external_initializers(list(values), list(values.values()))
        return onnxruntime.InferenceSession(proto.SerializeToString(), options, [CPU], enable_fallback=0)

    def _hand_over(self, graph: Any) -> Iterable[tuple[str, Any]]:
        """ONNX Runtime drops a weight that nothing reads, and would then refuse its value."""
        read = {name for operator in graph.node for name in names_read(operator)}
        for tensor in graph.initializer:
            if tensor.data_location == tensor.EXTERNAL and is_plain(tensor) and tensor.name in read:
                yield tensor.name, onnxruntime.OrtValue.ortvalue_from_numpy(self._files.array(tensor))
                del tensor.external_data[:]
                tensor.external_data.add(key="location", value="handed-over")
            elif tensor.data_location == tensor.EXTERNAL:
                tensor.CopyFrom(self._files.embedded(tensor))
