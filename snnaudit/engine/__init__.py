"""Runs a network over batches of images, on the fastest kernels that give its results."""

from snnaudit.engine.evaluation import Evaluation, evaluate
from snnaudit.engine.machine import Machine, capture_for_speed
from snnaudit.engine.workers import choose_device, in_parallel

__all__ = ["Evaluation", "Machine", "capture_for_speed", "choose_device", "evaluate", "in_parallel"]
