"""Load a model with nothing guessed in silence."""

import hashlib
import shlex
from dataclasses import dataclass
from pathlib import Path

from torch import jit, nn

from snnaudit.checkpoints import native
from snnaudit.checkpoints.answers import REQUIRED, Answers, CardSource, card_beside
from snnaudit.checkpoints.containers import reading_model
from snnaudit.checkpoints.conventions import drive
from snnaudit.checkpoints.equations import declare_equations
from snnaudit.checkpoints.readers import read_file, read_module
from snnaudit.checkpoints.reading import Reading
from snnaudit.checkpoints.stale import forget_state
from snnaudit.checkpoints.weights import refuse_non_finite
from snnaudit.errors import SnnauditError
from snnaudit.files import file_sha256
from snnaudit.network import frameworks
from snnaudit.schema.card import Card
from snnaudit.schema.model import ModelInfo

_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")


@dataclass(frozen=True)
class LoadedModel:
    module: nn.Module
    """Normalised images [B, C, H, W] to class scores [B, K], in evaluation mode."""
    card: Card
    info: ModelInfo
    training_hashes: frozenset[str] | None = None
    """The content hashes of the images that it was trained on, as far as `train` saw them."""

    @property
    def trained_by_us(self) -> bool:
        """Not so for a user's model that `train` only fine-tuned: it has seen other images too."""
        return self.info.format == native.FORMAT


@dataclass(frozen=True)
class Examination:
    """As much as can be told of a model. `module` is None while anything is missing."""

    path: Path | None
    answers: Answers
    reading: Reading
    module: nn.Module | None

    @property
    def framework(self) -> str | None:
        network = self.reading.network
        names = [frameworks.framework_of(part) for part in network.modules()] if network else []
        names += [neuron.framework for neuron in self.reading.neurons]
        return ", ".join(dict.fromkeys(filter(None, names))) or None

    @property
    def parameters(self) -> int | None:
        own = [] if self.reading.network is None else [*self.reading.network.parameters()]
        neurons = {neuron.name for neuron in self.reading.neurons}
        # A state dict does not say which of its tensors are learnt.
        likely = [
            tensor
            for name, tensor in self.reading.tensors.items()
            if name.rpartition(".")[0] not in neurons and not name.endswith(_STATISTICS)
        ]
        return sum(part.numel() for part in own or likely) or None


def load_model(
    model: str | Path | nn.Module,
    *,
    card: CardSource = None,
    source: str | None = None,
    allow_code: bool = False,
) -> LoadedModel:
    """Load a checkpoint, or copy a live module. Only `source` and `allow_code` run others' code."""
    found = examine(model, card=card, source=source, allow_code=allow_code)
    answers, reading, path = found.answers, found.reading, found.path
    if found.module is None:
        raise _incomplete(found, source, allow_code)
    complete, trained = answers.card(), reading.trained
    info = ModelInfo(
        name=path.name if path else answers.model,
        sha256=_sha256(path, *reading.data_files) if path else None,
        format=reading.format,
        framework=found.framework,
        architecture=complete.architecture,
        parameters=found.parameters,
        target=complete.target,
        classes=complete.classes,
        positive=complete.positive_class,
        settings=answers.settings,
        stored_accuracy=reading.stored_accuracy,
        history=trained.training.history if trained else (),
        notes=reading.notes,
    )
    hashes = trained.training_hashes if trained else reading.training_hashes or None
    return LoadedModel(found.module, complete, info, hashes)


def _sha256(*files: Path) -> str:
    """One file's own digest, or the digest of several files' digests."""
    digests = "".join(map(file_sha256, files))
    return digests if len(files) == 1 else hashlib.sha256(digests.encode()).hexdigest()


def examine(
    model: str | Path | nn.Module, *, card: CardSource, source: str | None, allow_code: bool
) -> Examination:
    if isinstance(model, nn.Module):
        if source:
            raise SnnauditError("A live module needs no source. Leave that argument out.")
        path, answers = None, Answers(type(model).__name__, card)
        reading = read_module(model, answers)
    else:
        path = Path(model)
        if card is None and path.is_file() and card_beside(path).is_file():
            card = card_beside(path) if card_beside(path) != path else None
        answers = Answers(str(path), card)
        with reading_model(path):
            reading = read_file(path, answers, source, allow_code)
    refuse_non_finite(reading.tensors.items(), answers.model)

    module = reading.network
    if module is not None and not reading.from_zoo:
        module = _driven(module, reading, answers, source)
    for name, question in REQUIRED.items():
        answers.require(name, question)
    answers.assume("input.resize", "bilinear", "the default of torchvision's Resize")
    answers.assume("input.channels", "rgb", "the order of Pillow and torchvision")
    answers.assume("input.encoding", "direct", "the same image at every step")
    if answers["classes"]:
        answers.assume("positive", answers["classes"][-1], "the last class")
    return Examination(path, answers, reading, None if answers.missing else module)


def _driven(
    network: nn.Module, reading: Reading, answers: Answers, source: str | None
) -> nn.Module | None:
    takes_settings = source or reading.format == "NIR"
    for name in ("architecture",) if takes_settings else ("architecture", "settings"):
        answers.refuse_unused(name, "this model brings its own network")
    for layer, module in network.named_modules():
        if isinstance(module, jit.ScriptModule):
            raise SnnauditError(
                f"{answers.model}: '{layer or 'the model'}' is TorchScript, which hides its work. "
                "Audit the plain module: with PYTORCH_JIT=0, torch.jit leaves it as it is."
            )
    forget_state(network.eval())
    declare_equations(network, answers)
    return drive(network, reading, answers)


def command_line(path: Path, card: Path | None, source: str | None, allow_code: bool) -> str:
    """The arguments that `inspect` and `check` share."""
    words = [str(path)]
    words += ["--card", str(card)] if card else []
    words += ["--source", source] if source else []
    return shlex.join(words + (["--allow-code"] if allow_code else []))


def _incomplete(found: Examination, source: str | None, allow_code: bool) -> SnnauditError:
    answers = found.answers
    path, reading, missing = found.path, found.reading, answers.missing
    draft = None
    if path and missing and not answers.card_path:
        arguments = f"{command_line(path, None, source, allow_code)} {reading.needs or ''}".strip()
        draft = f"Draft a card with: snnaudit inspect {arguments} --write-card"
    if reading.obstacle:
        step = f" {draft}" if draft and reading.needs is not None else ""
        return SnnauditError(f"{answers.model}: {reading.obstacle}{step}")
    lacks = ", ".join(f"{s.name} ({s.detail})" if len(missing) < 3 else s.name for s in missing)
    step = draft or f"Add {'it' if len(missing) == 1 else 'them'} to {answers.card_name}."
    return SnnauditError(f"{answers.model}: still needs {lacks}. {step}")
