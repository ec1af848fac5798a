import pytest

from tests.checkpoints.helpers import assert_captured_exactly
from tests.checkpoints.styles import norse_nets, sinabs_nets, snntorch_nets, spikingjelly_nets

STYLES = {
    f"{framework.__name__.rpartition('.')[2].removesuffix('_nets')}: {name}": style
    for framework in (snntorch_nets, spikingjelly_nets, norse_nets, sinabs_nets)
    for name, style in framework.STYLES.items()
}


@pytest.mark.parametrize("name", STYLES)
def test_the_captured_network_is_the_authors_own(name):
    assert_captured_exactly(STYLES[name])
