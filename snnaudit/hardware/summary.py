"""What a report says about a lowering: the table of layers, the share on the chip, the fit."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import torch

from snnaudit.hardware.cell import EVENTS
from snnaudit.hardware.chips.chip import Chip, Footprint
from snnaudit.hardware.layers import ChipLayer
from snnaudit.hardware.layout import Layout
from snnaudit.hardware.placement import Placement
from snnaudit.network import Graph, Neuron, Node, Synapse, has_operations, ops
from snnaudit.schema.deployment import Deployment, LayerPlacement

Row = tuple[str, str]
"""A layer's name and kind."""

FEW_LEVELS = 16
_UNREACHED = "its weights are rounded, but its neurons could not be reached"


class Outline:
    """Collects the layers while they are lowered; a run's counts complete it."""

    def __init__(self, graph: Graph, chip: Chip, placement: Placement | None) -> None:
        """Without a placement, the profile applied to the weights alone."""
        self._chip, self._unreached = chip, graph.unreached
        self._rows: dict[Row, dict[str, Any]] = {
            row: {"place": "chip"} for node in graph.nodes if (row := _row(node))
        }
        self._counters: dict[Row, list[tuple[str, str]]] = defaultdict(list)
        self._footprints: list[Footprint] = []
        self._differences: Counter[str] = Counter()
        self._coarse = False
        """Whether the chip itself left some layer less than 8 bits."""
        reasons = {
            row: "no stock synapse multiplies two activations"
            for row in self._rows
            if row[1] == "product"
        }
        if placement is None:
            reasons = dict.fromkeys(self._rows, _UNREACHED)
        else:
            reasons |= {(n.layer, "synapse"): why for n, why in placement.host_synapses.items()}
            reasons |= {
                (p.layer, "neuron"): p.host_reason for p in placement.populations if p.host_reason
            }
            for node in graph.nodes:
                if node.name in ops.POOLS:
                    self._add_pool(node)
        for row, reason in reasons.items():
            self._rows[row] = {"place": "host", "reason": reason}

    def _add_pool(self, node: Node) -> None:
        place, reason = "host", "its input is real-valued, or its windows differ in size"
        if node.spikes and "max" not in node.name:
            place, reason = "chip", "each pooled spike has a synapse of its own"
        elif node.spikes and node.spikes.peak == 1 and self._chip.shares_values:
            place, reason = "chip", "the maximum of spikes is an OR, in a layer of its own"
            if not node.step:
                self._footprints.append(Footprint(node.layer, Layout.of(node).neurons))
        elif node.spikes:
            reason = "the chip cannot take this maximum"
        self._rows[node.layer, "pool"] = {"place": place, "reason": reason}

    def add(self, layer: ChipLayer, counters: Mapping[str, str]) -> None:
        """`counters` names the graph's output for each kind of event."""
        footprint = layer.footprint
        self._footprints.append(footprint)
        if layer.stock is None:
            row, remarks = (footprint.layer, "synapse"), ["the host reads its sums"]
        else:
            row, remarks = (footprint.layer, "neuron"), list(layer.stock.differences)
            self._differences.update(remarks)
            if layer.host_driven:
                remarks.append("the host writes its input into the bias")
        self._rows[row].setdefault("reason", "; ".join(remarks))
        self._counters[row] += counters.items()
        wiring = layer.wiring
        for projection, name, levels in zip(
            wiring.projections, wiring.layers, layer.mapped.levels, strict=True
        ):
            if not projection.shortcut:
                known = self._rows[name, "synapse"]
                most = 2 ** (self._chip.profile.limits.weight_bits or 32) - 1
                known["weight_levels"] = min(levels, known.get("weight_levels", most))
                self._coarse |= levels < 255

    def deployment(
        self,
        dataset: str,
        totals: Mapping[str, float],
        operations: Mapping[str, float],
        images: int,
    ) -> Deployment:
        profile = self._chip.profile
        # Where one name covers work in both places, the host gets its operations.
        workers = sorted(
            (row for row in self._rows if row[1] in ("synapse", "product")),
            key=lambda row: self._rows[row]["place"] == "host",
        )
        owners = {row[0]: row for row in workers}
        work_of = {row: operations.get(name) for name, row in owners.items()}
        layers = []
        for (name, kind), known in self._rows.items():
            events: Counter[str] = Counter()
            for event, output in self._counters.get((name, kind), ()):
                events[event] += round(totals.get(output, 0))
            row = {"layer": name or "model", "kind": kind, "operations": work_of.get((name, kind))}
            layers.append(LayerPlacement.model_validate(row | known | events))
        work = sum(layer.operations or 0 for layer in layers)
        on_chip = sum(layer.operations or 0 for layer in layers if layer.place == "chip")
        fits, fit_detail = self._chip.fit(self._footprints)
        evidence, detail = profile.stated_evidence
        # SpiNNaker's advice is about its default scaling, so it must be the scaling that hurts.
        advises = profile.chip != "spinnaker" or (self._coarse and not profile.needs_calibration)
        return Deployment(
            hardware=profile.name,
            dataset=dataset,
            title=profile.title,
            evidence="approximate" if self._unreached and evidence != "what-if" else evidence,
            evidence_detail="Only the weights were rounded." if self._unreached else detail,
            sources=profile.sources,
            neurons_reached=not self._unreached,
            fits=fits,
            fit_detail="Unknown, with no neurons to count." if self._unreached else fit_detail,
            chip_share=on_chip / work if work and not self._unreached else None,
            layers=tuple(layers),
            notes=tuple(self._notes(layers, images)),
            advice=profile.advice if advises else None,
        )

    def _notes(self, layers: list[LayerPlacement], images: int) -> list[str]:
        notes = [
            f"In {_layers(count)}, the chip's neuron {difference}."
            for difference, count in self._differences.items()
        ]
        if self._unreached:
            named = ", ".join(self._unreached[:3]) + (", ..." if self._unreached[3:] else "")
            notes.append(
                f"The neurons of {named} are hand-written or opaque, so they ran in float."
            )
        if coarse := [layer for layer in layers if 0 < (layer.weight_levels or 0) < FEW_LEVELS]:
            fewest = min(coarse, key=lambda layer: layer.weight_levels or 0)
            notes.append(
                f"Fewer than {FEW_LEVELS} weight levels are left in {_layers(len(coarse))}; "
                f"{fewest.layer} has {fewest.weight_levels}."
            )
        wording = (
            "saturated a register",
            "wrapped around",
            "exceeded the declared 16 bits of a synaptic sum, where the chip may not follow Lava",
        )
        for event, happened in zip(EVENTS, wording, strict=True):
            if times := sum(getattr(layer, event) or 0 for layer in layers):
                notes.append(f"On {images:,} images, {times:,} values {happened}.")
        return notes


def _layers(count: int) -> str:
    return f"{count} layer{'s' * (count != 1)}"


def _row(node: Node) -> Row | None:
    if isinstance(node.op, Neuron | Synapse):
        return node.layer, "neuron" if isinstance(node.op, Neuron) else "synapse"
    if node.name in ops.POOLS:
        return node.layer, "pool"
    multiplies = (
        node.name == "mul"
        and len([s for s in node.inputs if s.spikes and s.op is not torch.ge]) == 2
    )
    return (node.layer, "product") if has_operations(node) or multiplies else None
