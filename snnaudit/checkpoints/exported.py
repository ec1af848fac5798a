"""Exported models, which can be run but whose neurons have dissolved into arithmetic."""

import copy
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from snnaudit.checkpoints.answers import Answers
from snnaudit.errors import SnnauditError
from snnaudit.limits import MAX_INPUT_VALUES
from snnaudit.network.graph import leaves
from snnaudit.network.synapse import BlackBox

Operation = tuple[str, Sequence[Hashable], Sequence[Hashable]]
"""A name, the values that it reads and the values that it makes."""

# By their names in ONNX and in ATen, in lower case.
_THRESHOLDS = {"greater", "greaterorequal", "less", "lessorequal", "gt", "ge", "lt", "le"}
_THRESHOLDS |= {"sign", "floor", "round", "trunc", "heaviside", "floor_divide"}
_SYNAPSES = {"conv", "gemm", "matmul"}
_SYNAPSES |= {"convolution", "_convolution", "conv2d", "linear", "addmm", "mm", "bmm"}
_RANDOM = ("rand", "bernoulli", "multinomial", "uniform", "normal")
UNSEEN = "unseen"
"""The name of an operation that could hide neurons, such as a loop."""
IN_TRAINING = "in training"
"""The name of a BatchNorm that has learnt statistics and does not use them."""


class Exported(BlackBox):
    """Runs any number of images, whatever batch size the export fixed."""

    data_files: tuple[Path, ...] = ()

    def __init__(self, shape: Sequence[int | None] | None, answers: Answers) -> None:
        super().__init__()
        self.shape = shape
        self.batch_dim = 0 if shape is None else _read_input(shape, answers)
        self._batch_axes: dict[int, int | None] = {}
        """Of each output, by its place."""

    def run(self, x: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def weights(self) -> dict[str, Tensor]:
        raise NotImplementedError

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        dim = self.batch_dim
        size = self.shape and self.shape[dim]
        if not size:
            return tuple(self.run(x))
        count = x.shape[dim]
        padded = x.index_select(dim, torch.arange(count + -count % size) % count)
        batches, joined = padded.split(size, dim), []
        for place, parts in enumerate(zip(*map(self.run, batches), strict=True)):
            if place not in self._batch_axes:
                self._batch_axes[place] = self._batch_axis(batches[0], parts[0], place)
            if (axis := self._batch_axes[place]) is not None:
                joined.append(torch.cat(parts, axis).narrow(axis, 0, count))
        return tuple(joined)

    def _batch_axis(self, x: Tensor, output: Tensor, place: int) -> int | None:
        """Where the batch is as long as the steps or the classes, it moves when the images do."""
        dim, size = self.batch_dim, x.shape[self.batch_dim]
        likely = (0, 1) if output.ndim < 3 else (dim, 1 - dim)
        axes = [axis for axis in likely if output.shape[axis : axis + 1] == (size,)]
        if len(axes) < 2:
            return next(iter(axes), None)
        # From very dark to very bright, so that some of them make any live network fire.
        noise = np.random.default_rng(0).normal(
            np.linspace(-4, 4, size), 4, x.movedim(dim, -1).shape
        )
        probe = torch.from_numpy(noise).to(x).movedim(-1, dim).contiguous()
        before, after = (self.run(images)[place].float() for images in (probe, probe.roll(1, dim)))
        return min(axes, key=lambda axis: float((after - before.roll(1, axis)).abs().sum()))


def _read_input(shape: Sequence[int | None], answers: Answers) -> int:
    """Record what the input's shape says, and return its batch axis."""
    where = "the exported input"
    if math.prod(side or 1 for side in shape) > MAX_INPUT_VALUES:
        raise SnnauditError(
            f"{answers.model}: its input holds over {MAX_INPUT_VALUES:,} values. "
            "Export a smaller batch."
        )
    read_image(shape[-3:] if len(shape) > 3 else shape[-1:], answers, where)
    if len(shape) not in (3, 5):
        return 0
    steps = answers["timesteps"]
    # Time is the axis that has the card's length, or else the only one that is fixed above 1.
    times = [dim for dim in (0, 1) if steps and shape[dim] == steps]
    times = times or [dim for dim in (0, 1) if (shape[dim] or 1) > 1]
    if len(times) == 1:
        answers.offer("forward.time", ("time-first", "batch-first")[times[0]], where)
    layout = answers.require(
        "forward.time", 'the order of its input: "time-first" or "batch-first"'
    )
    time = int(layout == "batch-first")
    if layout and shape[time]:
        answers.read("timesteps", shape[time], where)
    return 1 - time


def read_image(shape: Sequence[int | None], answers: Answers, where: str) -> None:
    """Record what the shape of one input says."""
    if len(shape) == 1:
        answers.offer("forward.flatten", True, where)
    elif len(shape) == 3:
        channels, height, width = shape
        if height and width:
            answers.read("input.size", height if height == width else (height, width), where)
        if channels == 1:
            answers.read("input.channels", "gray", where)


def check_dynamics(operations: Iterable[Operation], answers: Answers) -> None:
    """Refuse an export that has no spikes, has lost its state, draws numbers or is still training.

    Where state is carried, one threshold's result reaches another's with no synapse between.
    """
    names, driven, after_threshold = set(), set[Hashable](), set[Hashable]()
    carries_state = False
    for name, inputs, outputs in operations:
        names.add(name)
        takes_shape = name.endswith("_like") or name.startswith(("new_", "shape"))
        if name not in _SYNAPSES and (takes_shape or driven.isdisjoint(inputs)):
            continue
        driven.update(outputs)
        follows = name not in _SYNAPSES and not after_threshold.isdisjoint(inputs)
        carries_state |= follows and name in _THRESHOLDS
        if follows or name in _THRESHOLDS:
            after_threshold.update(outputs)
    if any(name.startswith(_RANDOM) for name in names):
        raise SnnauditError(
            f"{answers.model}: draws random numbers, so an audit could not be repeated. Export it "
            'to take the input spikes, and set encoding = "rate" in the card.'
        )
    if IN_TRAINING in names:
        raise SnnauditError(
            f"{answers.model}: was exported in training mode, so BatchNorm ignores what it has "
            "learnt. Call eval() on the model, and export it again."
        )
    if UNSEEN in names:
        return
    if names.isdisjoint(_THRESHOLDS):
        raise SnnauditError(
            f"{answers.model}: has no spikes, since nothing in it compares a value with a "
            "threshold. snnaudit audits spiking networks; for any other, use check --predictions."
        )
    if not carries_state and answers["timesteps"] != 1:
        raise SnnauditError(
            f"{answers.model}: holds one time step, and exporting froze its neurons' state. "
            "Export it with the time loop inside, or audit its weights with --source."
        )


class Program(Exported):
    """A TorchScript or torch.export file. Loading either can run code."""

    def __init__(self, path: Path, scripted: bool, answers: Answers) -> None:
        shape = None
        try:
            if scripted:
                program: nn.Module = torch.jit.load(path, map_location="cpu").eval()
            else:
                with path.open("rb") as file:
                    exported = torch.export.load(file)
                name = exported.graph_signature.user_inputs[0]
                example = next(n for n in exported.graph.nodes if n.name == name).meta["val"]
                shape = [side if isinstance(side, int) else None for side in example.shape]
                program = exported.module()
        except Exception as error:
            raise SnnauditError(
                f"{path}: torch cannot load it ({str(error).strip().splitlines()[0]}). "
                "Audit its weights with --source."
            ) from error
        super().__init__(shape, answers)
        # Not a child, which `eval()` and `double()` would reach.
        vars(self)["program"] = program
        # Its operations show only when it runs, and the input that it takes is yet to be found.
        self._unchecked: Answers | None = answers

    def run(self, x: Tensor) -> list[Tensor]:
        with torch.no_grad(), torch.jit.optimized_execution(False), _default_float32():
            outputs = leaves(vars(self)["program"](x), Tensor)
            if self._unchecked is not None:
                with _Log() as log:
                    vars(self)["program"](x)
                check_dynamics(log.operations, self._unchecked)
                self._unchecked = None
        return outputs

    def weights(self) -> dict[str, Tensor]:
        return dict(vars(self)["program"].state_dict())

    def with_weights(self, change: Callable[[Tensor], Tensor]) -> "Program":
        twin = copy.deepcopy(self)
        for name, weight in twin.weights().items():
            if weight.ndim > 1 and name.endswith("weight"):
                weight.copy_(change(weight))
        return twin


class _Log(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.operations: list[Operation] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = (
            func.overloadpacket.__name__.removesuffix("_") if func.namespace == "aten" else UNSEEN
        )
        name = (kwargs or {}).get("rounding_mode") or name
        # Its arguments are the input, weight, bias, running mean, running variance and mode.
        if "batch_norm" in name and len(args) > 5 and args[5] is True and args[3] is not None:
            name = IN_TRAINING
        self.operations.append((name, leaves(args, Tensor), leaves(result, Tensor)))
        return result


@contextmanager
def _default_float32() -> Iterator[None]:
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(default)
