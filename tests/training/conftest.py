import pytest

from snnaudit.progress import Progress
from snnaudit.training import Recipe, train


@pytest.fixture(scope="session")
def tiny():
    """Return a function from changes to a recipe that trains in a moment."""
    options = {
        "baseline": "vggsnn",
        "data": "sketch",
        "settings": {"widths": [4, 4], "downsampling": "stride"},
        "size": 16,
        "epochs": 2,
        "limit": 200,
    }
    return lambda **changes: Recipe(**options | changes)


class Interrupting(Progress):
    def __init__(self, at):
        self.at = at

    def say(self, message):
        if message.startswith(self.at):
            raise KeyboardInterrupt


def interrupted(recipe, out, at="Epoch 2"):
    with pytest.raises(KeyboardInterrupt):
        train(recipe, out, progress=Interrupting(at))
