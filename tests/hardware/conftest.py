import os

import pytest

from snnaudit import SnnauditError
from snnaudit.hardware.oracles.environment import installed


@pytest.fixture(scope="session")
def oracle_folder():
    """Where SNNAUDIT_ORACLES is set, as in CI, a missing oracle is a failure, not a skip."""

    def locate(chip, needs=None):
        try:
            folder = installed(chip)
            if needs and not any(folder.glob(f"lib/*/site-packages/{needs}")):
                raise SnnauditError(f"Run: {folder}/bin/pip install sPyNNaker")
        except SnnauditError as error:
            (pytest.fail if "SNNAUDIT_ORACLES" in os.environ else pytest.skip)(str(error))
        return folder

    return locate
