"""The files whose network is one of the zoo's: our own, and the baselines' authors'."""

from collections.abc import Mapping
from typing import Any

from snnaudit import zoo
from snnaudit.checkpoints.answers import Answers, flatten
from snnaudit.checkpoints.native import Native
from snnaudit.checkpoints.reading import Reading, not_images
from snnaudit.errors import SnnauditError

_THE_USERS_CHOICE = ("positive", "expected_accuracy")


def read_native(trained: Native, answers: Answers) -> Reading:
    for name, value in flatten(trained.card.model_dump(exclude={"version"})).items():
        (answers.offer if name in _THE_USERS_CHOICE else answers.read)(name, value, "its own card")
    _refuse_conventions(answers)
    card = answers.card()
    try:
        network = trained.build(card)
    except SnnauditError as error:
        raise SnnauditError(f"{answers.model}: {error}") from error
    notes = trained.training.notes
    return Reading("snnaudit", trained.state, network, from_zoo=True, notes=notes, trained=trained)


def read_official(reading: Reading, saved: Mapping[str, Any], answers: Answers) -> bool:
    """Complete the reading if the keys are a baseline's, and say whether they are."""
    given = {name: answers[name] for name in ("architecture", "timesteps") if answers[name]}
    try:
        found = zoo.recognise(
            reading.tensors, saved, given | {"settings": answers.table("settings")}
        )
        if found is None:
            return False
        reading.from_zoo, reading.notes = True, found.notes
        reading.obstacle = not_images([found.channels, "H", "W"])
        if not reading.obstacle and all(setting.origin != "missing" for setting in found.settings):
            reading.network = found.build()
    except SnnauditError as error:
        raise SnnauditError(f"{answers.model}: {error}") from error

    for setting in found.settings:
        if setting.origin != "given":
            answers.record(setting)
    if found.channels == 1:
        answers.read("input.channels", "gray", "the first layer")
    elif answers["input.channels"] == "gray":
        answers.read("input.channels", "rgb", "the first layer")
    _refuse_conventions(answers)
    answers.require_classes(found.classes)
    return True


def _refuse_conventions(answers: Answers) -> None:
    answers.read("input.encoding", "direct", "the architecture")
    for table in ("forward", "neurons"):
        if answers.table(table):
            raise SnnauditError(
                f"{answers.card_name}: [{table}] has no effect, since snnaudit builds this "
                "architecture itself. Remove it, or name your own class with --source."
            )
