"""An ONNX file, run by onnxruntime."""

import copy
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from snnaudit.checkpoints.answers import Answers
from snnaudit.checkpoints.containers import optional_library
from snnaudit.checkpoints.exported import IN_TRAINING, UNSEEN, Exported, Operation, check_dynamics
from snnaudit.errors import SnnauditError
from snnaudit.limits import MAX_ONNX_BYTES, MAX_VALUES, OverLimit, check_expansion, in_units

_PACKAGES = "onnx onnxruntime"


class OnnxModel(Exported):
    def __init__(self, path: Path, answers: Answers) -> None:
        onnx = optional_library("onnx", _PACKAGES, path)
        optional_library("onnxruntime", _PACKAGES, path)
        model, self.data_files = _load(onnx, path)
        stored = {tensor.name for tensor in model.graph.initializer}
        inputs = [value for value in model.graph.input if value.name not in stored]
        if len(inputs) != 1:
            raise SnnauditError(
                f"{path}: takes {len(inputs)} inputs, and snnaudit has only the image to give. "
                "Export it with the time loop and the state inside."
            )
        check_dynamics(_operations(model), answers)
        tensor = inputs[0].type.tensor_type
        super().__init__([side.dim_value or None for side in tensor.shape.dim], answers)
        self._path, self._model, self._input = path, model, inputs[0].name
        self._dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        self._takes_integers = self._dtype.kind in "iu"
        if self._takes_integers and answers["input.encoding"] in (None, "direct"):
            _require_whole_pixels(answers, int(np.iinfo(self._dtype).max))
        self._session: Any = None

    def run(self, x: Tensor) -> list[Tensor]:
        if self._session is None:
            self._session = self._start()
        x = x.round() if self._takes_integers else x
        results = self._session.run(None, {self._input: x.numpy(force=True).astype(self._dtype)})
        return [torch.from_numpy(result).to(x.device, torch.float32) for result in results]

    def _start(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 4
        try:
            return onnxruntime.InferenceSession(
                self._model.SerializeToString(),
                options,
                providers=["CPUExecutionProvider"],
                enable_fallback=False,
            )
        except Exception as error:
            raise SnnauditError(
                f"{self._path}: onnxruntime cannot run it ({error}). Export it again."
            ) from error

    def weights(self) -> dict[str, Tensor]:
        return {name: _values(tensor, flipped) for name, tensor, flipped in _synapses(self._model)}

    def with_weights(self, change: Callable[[Tensor], Tensor]) -> "OnnxModel":
        from onnx import numpy_helper

        twin = copy.copy(self)
        twin._model, twin._session = copy.deepcopy(self._model), None
        for _, tensor, flipped in _synapses(twin._model):
            changed = change(_values(tensor, flipped))
            values = (changed.T if flipped else changed).numpy(force=True)
            dtype = numpy_helper.to_array(tensor).dtype
            tensor.CopyFrom(numpy_helper.from_array(values.astype(dtype), tensor.name))
        return twin


def _require_whole_pixels(answers: Answers, top: int) -> None:
    """Past the type's range, they would wrap around."""
    mean = 128 / 255 if top < 255 else 0
    scales = [std * 255 - 1 for std in answers["input.std"] or ()]
    shifts = [given - mean for given in answers["input.mean"] or () if top <= 255]
    if any(abs(error) > 1e-3 for error in (*scales, *shifts)):
        raise SnnauditError(
            f"{answers.model}: takes whole numbers, which normalised pixels are not. For 8-bit "
            f"pixels, set mean = {mean:.9g} and std = {1 / 255:.9f} in {answers.card_name}."
        )


def _load(onnx: Any, path: Path) -> tuple[Any, tuple[Path, ...]]:
    """The model, and the files beside it that hold its weights."""
    sizes = {path: path.stat().st_size}
    loaded, helper = sizes[path], onnx.external_data_helper
    _check_bytes(loaded)
    model = onnx.load(path, format="protobuf", load_external_data=False)
    _check_shapes(onnx.shape_inference.infer_shapes(model).graph)
    for tensor in filter(helper.uses_external_data, _tensors(model.graph)):
        place = helper.ExternalDataInfo(tensor)
        if not (file := path.parent / place.location).is_file():
            raise SnnauditError(
                f"{path}: its weights are in {place.location}, which is not beside it. "
                "Copy that too."
            )
        sizes[file] = file.stat().st_size
        loaded += place.length or sizes[file]
    _check_bytes(loaded)
    check_expansion(sum(sizes.values()), loaded)
    helper.load_external_data_for_model(model, str(path.parent))
    return model, tuple(sorted(sizes.keys() - {path}))


def _check_bytes(size: int) -> None:
    if size > MAX_ONNX_BYTES:
        raise OverLimit(f"is over {in_units(MAX_ONNX_BYTES)} with its weights")


def _check_shapes(graph: Any) -> None:
    """A few bytes can ask the runtime for a constant of any size."""
    shapes = [
        [side.dim_value for side in value.type.tensor_type.shape.dim]
        for part in _graphs(graph)
        for value in (*part.value_info, *part.output)
    ]
    shapes += [tensor.dims for part in _graphs(graph) for tensor in part.sparse_initializer]
    if any(math.prod(filter(None, shape)) > MAX_VALUES for shape in shapes):
        raise OverLimit(f"computes a tensor of over {MAX_VALUES:,} values")


def _graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in _nodes(graph):
        yield from (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def _tensors(graph: Any) -> Iterator[Any]:
    for part in _graphs(graph):
        yield from part.initializer
        yield from (attribute.t for node in part.node for attribute in node.attribute)


def _nodes(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def _operations(model: Any) -> Iterator[Operation]:
    for node in _nodes(model.graph):
        plain = node.domain in ("", "ai.onnx") and node.op_type not in ("Loop", "Scan")
        name = node.op_type.lower() if plain else UNSEEN
        if name == "batchnormalization" and len(node.output) > 1:  # Its new statistics.
            name = IN_TRAINING
        yield name, node.input, node.output


def _synapses(model: Any) -> list[tuple[str, Any, bool]]:
    """Each weight tensor with its name, and whether it is stored as [in, out]."""
    stored = {tensor.name: (tensor.name, tensor, False) for tensor in model.graph.initializer}
    found = {}
    for node in _nodes(model.graph):
        attributes = {attribute.name: attribute for attribute in node.attribute}
        if node.op_type == "Constant" and "value" in attributes:
            stored[node.output[0]] = node.output[0], attributes["value"].t, False
        elif node.op_type in ("Identity", "Cast", "Transpose") and node.input[0] in stored:
            name, tensor, flipped = stored[node.input[0]]
            stored[node.output[0]] = name, tensor, flipped ^ (node.op_type == "Transpose")
        elif node.op_type in ("Conv", "Gemm", "MatMul") and node.input[1] in stored:
            name, tensor, flipped = stored[node.input[1]]
            by_row = node.op_type == "Conv" or ("transB" in attributes and attributes["transB"].i)
            found[name] = name, tensor, len(tensor.dims) == 2 and flipped == bool(by_row)
    return list(found.values())


def _values(tensor: Any, flipped: bool) -> Tensor:
    from onnx import numpy_helper

    values = torch.from_numpy(numpy_helper.to_array(tensor).astype("float32"))
    return values.T if flipped else values
