"""What training minimises.

An objective is a module, so that whatever it keeps between steps is saved and resumed with the run.
"""

from torch import Tensor, nn
from torch.nn import functional

TET_TARGET, TET_WEIGHT = 1.0, 1e-3


class TaskLoss(nn.Module):
    """Cross-entropy of the mean scores or, with `tet`, the loss of temporal efficient training:

    (1 − λ)·mean over steps of the cross-entropy + λ·mean((scores − φ)²)
    """

    def __init__(self, *, tet: bool) -> None:
        super().__init__()
        self.tet = tet

    def by_image(self, step_scores: Tensor, labels: Tensor) -> Tensor:
        if not self.tet:
            return functional.cross_entropy(step_scores.mean(0), labels, reduction="none")
        every_step = labels[:, None].expand(-1, len(step_scores))
        errors = functional.cross_entropy(
            step_scores.permute(1, 2, 0), every_step, reduction="none"
        )
        spread = (step_scores - TET_TARGET).square().mean((0, 2))
        return (1 - TET_WEIGHT) * errors.mean(1) + TET_WEIGHT * spread

    def forward(self, step_scores: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        """Scores are [T, B, K]. The paper's protocol never looks at the groups."""
        return self.by_image(step_scores, labels).mean()
