"""A matrix product whose first factor is spikes, as in attention."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from snnaudit.compiling import compiled_in_place, unsigned
from snnaudit.compiling.vectors import add_product, load, store, width, zeros
from snnaudit.engine.kernels.event_synapse import tile_lanes
from snnaudit.engine.kernels.events import WORD, nonzero_bits, trailing_zeros
from snnaudit.engine.kernels.geometry import NARROWEST
from snnaudit.engine.kernels.memory import scratch
from snnaudit.hardware.wiring import EXACT_IN_FLOAT32
from snnaudit.network import Node, ops


@dataclass(frozen=True)
class SpikeProduct:
    """counts · unit @ other."""

    unit: float

    @staticmethod
    def takes(node: Node) -> bool:
        """Only exact products: rounding in another order would decide ties with a threshold."""
        if node.name not in ops.PRODUCTS or len(node.args) != 2 or not node.spikes:
            return False
        first, second = node.args
        alike = len(first.shape) > 1 and first.shape[:-2] == second.shape[:-2] == node.shape[:-2]
        exact = node.spikes.exact and (node.spikes.peak or np.inf) < EXACT_IN_FLOAT32
        return alike and exact and len(second.shape) > 1 and node.shape[-1] >= NARROWEST

    def __call__(self, counts: Tensor, other: Tensor) -> Tensor:
        rows, (inner, columns) = counts.shape[-2], other.shape[-2:]
        x = scratch("planes", counts.numel() + WORD + 1, np.uint8)
        np.copyto(x[: counts.numel()].reshape(counts.shape), counts.numpy())
        out = torch.empty(*counts.shape[:-1], columns, dtype=torch.float32)
        lanes = width(tile_lanes(columns, out.itemsize))
        matrices = other.contiguous().numpy().reshape(-1, inner, columns)
        multiply(lanes, x, np.float32(self.unit), matrices, out.numpy().reshape(-1, rows, columns))
        return out


@compiled_in_place
def multiply(lanes: np.void, x: ndarray, unit: float, matrices: ndarray, out: ndarray) -> None:
    """`x` is flat, with a word to spare. The last tile may overlap another."""
    (count, inner, columns), rows, size = matrices.shape, out.shape[1], len(lanes["lanes"])
    for number in range(count):
        matrix = matrices[number]
        for tile in range(0, columns, size):
            first = min(tile, columns - size)
            for row in range(number * rows, (number + 1) * rows):
                total = zeros(lanes, out)
                for start in range(0, inner, WORD):
                    at = unsigned(row * inner + start)
                    found = nonzero_bits(x, at, min(inner - start, WORD))
                    while found:
                        bit = trailing_zeros(found)
                        values = load(lanes, matrix, (start + np.intp(bit)) * columns + first)
                        total = add_product(total, unit * np.float32(x[at + bit]), values)
                        found &= found - np.uint64(1)
                store(total, out, row * columns + first)
