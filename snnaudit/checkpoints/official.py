"""The files whose network is one of the zoo's: our own, and the baselines' authors'."""

from collections.abc import Mapping
from typing import Any

from snnaudit import zoo
from snnaudit.checkpoints.answers import Answers, flatten
from snnaudit.checkpoints.native import Native
from snnaudit.checkpoints.reading import Reading, not_images
from snnaudit.files import naming

_THE_USERS_CHOICE = ("positive", "expected_accuracy")


def read_native(trained: Native, answers: Answers) -> Reading:
    own = flatten(trained.card.model_dump(exclude={"version"}))
    for setting in answers.settings:
        if setting.name not in (*own, *_THE_USERS_CHOICE):
            answers.refuse_unused(setting.name, f"{answers.model} carries its own card")
    for name, value in own.items():
        (answers.offer if name in _THE_USERS_CHOICE else answers.read)(name, value, "its own card")
    answers.read("input.encoding", "direct", "the architecture")
    card = answers.card()
    with naming(answers.model):
        network = trained.build(card)
    notes = trained.training.notes
    return Reading("snnaudit", trained.state, network, from_zoo=True, notes=notes, trained=trained)


def read_official(reading: Reading, saved: Mapping[str, Any], answers: Answers) -> bool:
    """Complete the reading if the keys are a baseline's, and say whether they are."""
    given = {name: answers[name] for name in ("architecture", "timesteps") if answers[name]}
    with naming(answers.model):
        found = zoo.recognise(
            reading.tensors, saved, given | {"settings": answers.table("settings")}
        )
        if found is None:
            return False
        reading.from_zoo, reading.notes = True, found.notes
        reading.obstacle = not_images([found.channels, "H", "W"])
        if not reading.obstacle and all(setting.origin != "missing" for setting in found.settings):
            reading.network = found.build()

    for setting in found.outranked:
        answers.outrank(setting.name, setting.value, setting.detail)
    for setting in found.settings:
        if setting.origin != "given":
            answers.record(setting)
    if found.channels == 1:
        answers.read("input.channels", "gray", "the first layer")
    elif answers["input.channels"] == "gray":
        answers.read("input.channels", "rgb", "the first layer")
    answers.read("input.encoding", "direct", "the architecture")
    for table in ("forward", "neurons"):
        answers.refuse_unused(table, "snnaudit builds this architecture unless --source is given")
    answers.require_classes(found.classes)
    return True
