"""Spiking behaviour by group, measured on the unperturbed images."""

from typing import Self

from pydantic import model_validator

from snnaudit.schema.record import Record


class GroupActivity(Record):
    group: str
    images: int
    firing_rate: tuple[float, ...]
    """For each layer, spikes per neuron and step."""
    first_spike: tuple[float | None, ...]
    """For each layer, the mean step (from 1) at which the neurons that fire first do so."""
    silent: int
    """Images whose class scores were all zero, or whose last spiking layer never fired."""
    tied: int
    """Images whose two best class scores were equal."""
    synaptic_operations: float
    """Mean per image."""
    accuracy_by_step: tuple[float, ...] | None
    """Accuracy if the network stopped after step 1, 2, ...; None if that is undefined."""


class Activity(Record):
    dataset: str
    hardware: str
    attribute: str
    layers: tuple[str, ...]
    groups: tuple[GroupActivity, ...]

    @model_validator(mode="after")
    def _one_figure_for_each_layer(self) -> Self:
        lengths = {len(row) for g in self.groups for row in (g.firing_rate, g.first_spike)}
        if lengths - {len(self.layers)}:
            raise ValueError("each group needs one figure for each layer")
        return self
