"""What an image goes through before a model sees it: a perturbation, or the cleaning rule."""

from snnaudit.conditions.condition import (
    DEFAULT_CONDITIONS,
    EVERYDAY_RANGES,
    GRAYSCALE,
    Condition,
    choose_conditions,
    parse_condition,
)

__all__ = [
    "DEFAULT_CONDITIONS",
    "EVERYDAY_RANGES",
    "GRAYSCALE",
    "Condition",
    "choose_conditions",
    "parse_condition",
]
