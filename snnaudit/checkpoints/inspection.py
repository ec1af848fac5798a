"""Describe a model file, and what is still needed to audit it."""

from pathlib import Path

import torch

from snnaudit.checkpoints.answers import card_beside
from snnaudit.checkpoints.draft import draft_card
from snnaudit.checkpoints.loader import Examination, command_line, examine
from snnaudit.errors import SnnauditError
from snnaudit.files import replacing
from snnaudit.network import Dynamics, frameworks
from snnaudit.schema.model import Inspection, LayerInfo, NeuronInfo


def inspect_model(
    model: str | Path,
    *,
    card: Path | None = None,
    source: str | None = None,
    allow_code: bool = False,
    write_card: bool = False,
) -> Inspection:
    """With `write_card`, also draft the card: at `card`, or else beside the model."""
    path = Path(model)
    if write_card and path.is_file() and (card or card_beside(path)).exists():
        raise SnnauditError(
            f"{card or card_beside(path)}: exists already. Edit it, or name a new file with --card."
        )
    found = examine(path, card={} if write_card else card, source=source, allow_code=allow_code)
    reading, answers = found.reading, found.answers
    card_path = answers.card_path
    if write_card:
        card_path = card or card_beside(path)
        with replacing(card_path) as scratch:
            scratch.write_text(draft_card(answers.settings), encoding="utf-8")

    return Inspection(
        file=str(path),
        format=reading.format,
        framework=found.framework,
        architecture=answers["architecture"],
        parameters=found.parameters,
        stored_accuracy=reading.stored_accuracy,
        layers=tuple(
            LayerInfo(name=name.removesuffix(".weight"), shape=tuple(tensor.shape))
            for name, tensor in reading.tensors.items()
            if tensor.ndim > 1 and ("weight" in name or reading.format == "ONNX")
        ),
        neurons=_neurons(found),
        settings=answers.settings,
        card=str(card_path) if card_path else None,
        ready=found.module is not None,
        obstacle=reading.obstacle,
        next_step=_next_step(found, command_line(path, card, source, allow_code), card_path),
    )


def _next_step(found: Examination, arguments: str, card: Path | None) -> str | None:
    needs, missing = found.reading.needs, found.answers.missing
    if found.reading.obstacle and needs is None:
        return None
    arguments = f"{arguments} {needs or ''}".strip()
    check = f"snnaudit check {arguments}"
    if not missing:
        return check
    if card is None:
        return f"snnaudit inspect {arguments} --write-card"
    return f"answer the open questions in {card}, then run: {check}"


def _neurons(found: Examination) -> tuple[NeuronInfo, ...]:
    saved = {neuron.name: neuron for neuron in found.reading.neurons}
    if found.reading.network is None:
        return tuple(saved.values())
    return tuple(
        NeuronInfo(
            name=name,
            framework=None if found.reading.format == "NIR" else adapter.framework,
            kind=(name in saved and saved[name].kind) or type(adapter.module).__name__,
            constants=_summary(adapter.dynamics),
        )
        for name, adapter in frameworks.adapters(found.reading.network)
    )


def _summary(dynamics: Dynamics) -> str:
    def span(value: object) -> str:
        values = torch.as_tensor(value)
        return "…".join(dict.fromkeys(f"{float(end):.3g}" for end in values.aminmax()))

    parts = [f"decay {span(dynamics.decay)}"]
    if dynamics.current_decay is not None:
        parts.append(f"current {span(dynamics.current_decay)}")
    if dynamics.fires == "never":
        return ", ".join([*parts, "never fires"])
    reset = f"reset to {span(dynamics.reset_value)}" if dynamics.reset == "value" else "subtract"
    parts += [
        f"threshold {span(dynamics.threshold)}",
        "no reset" if dynamics.reset == "none" else reset,
    ]
    return ", ".join(parts + (["multi-spike"] if dynamics.fires in ("floor", "round") else []))
