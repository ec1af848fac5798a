"""The paper's ten architectures, and the state dicts that their authors' code writes."""

from snnaudit.zoo.model import Model, Task
from snnaudit.zoo.official import Recognised, recognise
from snnaudit.zoo.registry import ARCHITECTURES, build, complete_settings, restore, task_of

__all__ = [
    "ARCHITECTURES",
    "Model",
    "Recognised",
    "Task",
    "build",
    "complete_settings",
    "recognise",
    "restore",
    "task_of",
]
