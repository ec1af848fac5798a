"""Spiking attention: one frame, and the four ways of mixing queries, keys and values."""

from torch import Tensor, nn

from snnaudit.zoo.neurons import Spiking


class Attention(nn.Module):
    """x + proj(mix(q(z), k(z), v(z))), where z is x or the spikes of the `entry` neurons."""

    def __init__(
        self,
        *,
        entry: Spiking | None = None,
        q: nn.Module,
        k: nn.Module,
        v: nn.Module | None = None,
        mix: nn.Module,
        proj: nn.Module,
    ) -> None:
        super().__init__()
        self.entry, self.q, self.k, self.v, self.mix, self.proj = entry, q, k, v, mix, proj

    def forward(self, x: Tensor) -> Tensor:
        z = x if self.entry is None else self.entry(x)
        parts = [layer(z) for layer in (self.q, self.k, self.v) if layer is not None]
        return x + self.proj(self.mix(*parts))


class Mixer(nn.Module):
    def __init__(self, heads: int, neuron: Spiking) -> None:
        super().__init__()
        self.heads, self.neuron = heads, neuron

    def split(self, x: Tensor) -> Tensor:
        """[N, C, H, W] to [N, heads, tokens, C/heads]."""
        images, _, height, width = x.shape
        return x.permute(0, 2, 3, 1).reshape(images, height * width, self.heads, -1).transpose(1, 2)

    def merge(self, x: Tensor, like: Tensor) -> Tensor:
        images, _, height, width = like.shape
        return x.transpose(1, 2).reshape(images, height, width, -1).permute(0, 3, 1, 2)


class DotProduct(Mixer):
    """neuron(scale·Q·Kᵀ·V), with no softmax."""

    def __init__(self, heads: int, neuron: Spiking, scale: float = 1 / 8) -> None:
        super().__init__(heads, neuron)
        self.scale = scale

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        # Both products are exact on spikes, so the cheaper order gives the same numbers.
        product = self.split(q) @ (self.split(k).transpose(2, 3) @ self.split(v))
        return self.neuron(self.merge(product * self.scale, q))


class SpaceTime(Mixer):
    """STAtten: a dot product over the tokens of `chunk` steps together."""

    def __init__(self, heads: int, neuron: Spiking, chunk: int) -> None:
        super().__init__(heads, neuron)
        self.chunks = (neuron.steps // chunk, chunk, -1, heads)

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        queries, memory = self.split(q), self.split(k).transpose(2, 3) @ self.split(v)
        memory = memory.reshape(*self.chunks, *memory.shape[2:]).sum(1, keepdim=True)
        # Rounding decides ties with the threshold, so the scale must come between the products.
        product = queries.reshape(*self.chunks, *queries.shape[2:]) @ (memory * (1 / q.shape[2]))
        return self.neuron(self.merge(product.reshape(queries.shape), q))


class ChannelGate(Mixer):
    """SDT V1: each channel of q passes if k and v agree on enough of its tokens."""

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return q * self.neuron((k * v).sum((2, 3), keepdim=True))


class TokenGate(Mixer):
    """QKFormer: each token of k passes, head by head, if enough of q's channels fire there."""

    def forward(self, q: Tensor, k: Tensor) -> Tensor:
        return self.merge(self.split(k) * self.neuron(self.split(q).sum(3, keepdim=True)), k)
