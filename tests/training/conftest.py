import pytest

from snnaudit.training import Recipe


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
