import pytest
import torch

from tests.checkpoints.helpers import lively
from tests.checkpoints.styles.snntorch_nets import Loop


@pytest.fixture
def net():
    return lively(Loop)


@pytest.fixture
def saved(tmp_path):
    """Return a function that saves something as torch does, and gives the file."""

    def save(contents, name="model.pt", **options):
        torch.save(contents, tmp_path / name, **options)
        return tmp_path / name

    return save
