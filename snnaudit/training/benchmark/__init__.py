"""The paper's tables and figures, from a grid of training runs and their audits."""

from snnaudit.training.benchmark.grid import PAGE, Grid, run_benchmark

__all__ = ["PAGE", "Grid", "run_benchmark"]
