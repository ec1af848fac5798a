"""Training the paper's baselines, and its benchmark."""

from snnaudit.training.baselines import BASELINES
from snnaudit.training.recipe import Recipe
from snnaudit.training.trainer import train

__all__ = ["BASELINES", "Recipe", "train"]
