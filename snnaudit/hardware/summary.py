"""What a report says about a lowering: the table of layers, the share on the chip, the fit."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import chain
from typing import Any

import torch

from snnaudit.hardware.cell import EVENTS
from snnaudit.hardware.chips.chip import Chip, Footprint
from snnaudit.hardware.layers import ChipLayer
from snnaudit.hardware.layout import Layout
from snnaudit.hardware.placement import Placement
from snnaudit.network import Graph, Neuron, Node, Synapse, has_operations, ops
from snnaudit.network.operations import is_product
from snnaudit.schema.deployment import Deployment, LayerPlacement
from snnaudit.text import counted, listed

Row = tuple[str, str]
"""A layer's name and kind."""

FEW_LEVELS = 16
_UNREACHED = "part of the model is out of reach, so only weights were rounded"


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
        self._advice: str | None = None
        self._followed: set[Node] = set()
        firing = (
            [p for p in placement.populations if p.trained.fires != "never"] if placement else []
        )
        self._firing, self._on_host = len(firing), sum(bool(p.host_reason) for p in firing)
        reasons = {
            row: "no stock synapse multiplies two activations"
            for row in self._rows
            if row[1] == "product"
        }
        reasons |= {
            row: "the chip cannot pool these values" for row in self._rows if row[1] == "pool"
        }
        reasons |= {
            (node.layer, "synapse"): "no stock synapse applies weights in this way"
            for node in graph.nodes
            if _row(node) == (node.layer, "synapse") and not isinstance(node.op, Synapse)
        }
        if placement is None:
            reasons = dict.fromkeys(self._rows, _UNREACHED)
        else:
            reasons |= {(n.layer, "synapse"): why for n, why in placement.host_synapses.items()}
            reasons |= {
                (p.layer, "neuron"): p.host_reason for p in placement.populations if p.host_reason
            }
        for row, reason in reasons.items():
            self._rows[row] = {"place": "host", "reason": reason}

    def _add_pools(self, node: Node) -> None:
        """Those between the neurons and `node`, whose spikes a synapse on the chip takes."""
        if node in self._followed or node.spikes is None:
            return
        self._followed.add(node)
        if node.name in ops.POOLS:
            reason = "each pooled spike has a synapse of its own"
            if "max" in node.name:
                if node.spikes.peak != 1 or not self._chip.shares_values:
                    return
                reason = "the maximum of spikes is an OR, in a layer of its own"
                if not node.step:
                    self._footprints.append(Footprint(node.layer, Layout.of(node).neurons))
            self._rows[node.layer, "pool"] = {"place": "chip", "reason": reason}
        for source in node.inputs:
            self._add_pools(source)

    def add(self, layer: ChipLayer, counters: Mapping[str, str]) -> None:
        """`counters` names the graph's output for each kind of event."""
        footprint = layer.footprint
        self._footprints.append(footprint)
        self._advice = self._advice or layer.mapped.advice
        for wire in chain(*layer.wiring.wires):
            self._add_pools(wire.source)
        if layer.stock is None:
            row, remarks = (footprint.layer, "synapse"), ["the host reads its sums"]
        else:
            row, remarks = (footprint.layer, "neuron"), list(layer.stock.differences)
            remarks += filter(None, [layer.mapped.caveat])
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

    def deployment(
        self,
        dataset: str,
        totals: Mapping[str, float],
        operations: Mapping[str, float],
        images: int,
    ) -> Deployment:
        """`totals` sums the counting outputs over `images`; `operations` is each layer's mean."""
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
        # Sums that the host reads say nothing about the chip's neurons.
        all_on_host = self._on_host == self._firing and bool(self._footprints)
        weights_alone = bool(self._unreached) or all_on_host
        return Deployment(
            hardware=profile.name,
            dataset=dataset,
            title=profile.title,
            evidence="approximate" if weights_alone and evidence != "what-if" else evidence,
            evidence_detail="Only the weights were rounded." if weights_alone else detail,
            sources=profile.sources,
            neurons_reached=not weights_alone,
            fits=fits,
            fit_detail="Unknown, with no neurons to count." if self._unreached else fit_detail,
            chip_share=on_chip / work if work and not self._unreached else None,
            layers=tuple(layers),
            notes=tuple(self._notes(layers, images)),
            advice=profile.advice or self._advice,
        )

    def _notes(self, layers: list[LayerPlacement], images: int) -> list[str]:
        notes = [
            f"In {counted(count, 'layer')}, the chip's neuron {difference}."
            for difference, count in self._differences.items()
        ]
        if self._unreached:
            named = listed(self._unreached, most=4)
            notes.append(f"No chip can take {named}, so all neurons ran in float.")
        if self._on_host:
            notes.append(
                f"{self._on_host} of {self._firing} firing layers ran on the host, in float."
            )
        if coarse := [layer for layer in layers if 0 < (layer.weight_levels or 0) < FEW_LEVELS]:
            fewest = min(coarse, key=lambda layer: layer.weight_levels or 0)
            where = counted(len(coarse), "layer")
            notes.append(
                f"Fewer than {FEW_LEVELS} weight levels are left in {where}; "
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


def _row(node: Node) -> Row | None:
    if isinstance(node.op, Neuron | Synapse):
        return node.layer, "neuron" if isinstance(node.op, Neuron) else "synapse"
    if node.name in ops.POOLS:
        return node.layer, "pool"
    multiplies = (
        node.name == "mul"
        and len([s for s in node.inputs if s.spikes and s.op is not torch.ge]) == 2
    )
    if is_product(node) or multiplies:
        return node.layer, "product"
    return (node.layer, "synapse") if has_operations(node) else None
