"""A layer of weights, and the stand-in for a model whose insides cannot be reached."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import handle_torch_function, has_torch_function_unary

from snnaudit.network.graph import map_leaves


@dataclass(frozen=True, eq=False)
class Synapse:
    """A graph leaf: y = weight ∗ x + bias.

    The weight's rank tells the kind: [out, in] acts on the last axis, [out, in, k] on
    [N, C, L] and [out, in, kh, kw] on [N, C, H, W]. Padding is with zeros.
    """

    weight: Tensor
    bias: Tensor | None = None
    stride: tuple[int, ...] = ()
    padding: tuple[int, ...] = ()
    dilation: tuple[int, ...] = ()
    groups: int = 1

    def __call__(self, x: Tensor) -> Tensor:
        if self.weight.ndim == 2:
            return functional.linear(x, self.weight, self.bias)
        convolve = functional.conv1d if self.weight.ndim == 3 else functional.conv2d
        geometry = (self.stride or 1, self.padding or 0, self.dilation or 1, self.groups)
        return convolve(x, self.weight, self.bias, *geometry)

    def geometry(self, axis: int) -> tuple[int, int, int]:
        """The stride, padding and dilation along one axis of the kernel."""
        given = ((self.stride, 1), (self.padding, 0), (self.dilation, 1))
        stride, padding, dilation = (sizes[axis] if sizes else plain for sizes, plain in given)
        return stride, padding, dilation

    @property
    def fan_in(self) -> int:
        return self.weight[0].numel()

    @property
    def channel_dim(self) -> int:
        """The channel axis of the input and of the output, counted from the end."""
        return 1 - self.weight.ndim


class BlackBox(nn.Module):
    """A model that can only be run, such as an ONNX file. Capture keeps it as one node."""

    def __call__(self, x: Tensor) -> Any:
        if has_torch_function_unary(x):
            return handle_torch_function(self, (x,), x)
        # Its weights stay in float32 whatever the precision of the graph around it.
        return map_leaves(super().__call__(x.float()), Tensor, lambda out: out.to(x.dtype))

    def with_weights(self, change: Callable[[Tensor], Tensor]) -> "BlackBox":
        """Return a copy in which `change` has been applied to each layer's weight tensor."""
        raise NotImplementedError
