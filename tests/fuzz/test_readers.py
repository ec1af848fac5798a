"""Whatever is done to a valid file, reading it gives a result or an error that names it.

For a longer search: SNNAUDIT_FUZZ_CASES=1000 pytest tests/fuzz. Each case has its own seed.
"""

import os
from pathlib import Path
from random import Random

import pytest

from snnaudit.errors import SnnauditError
from tests.fuzz import files, models
from tests.fuzz.mutations import mutate_bytes

CASES = int(os.environ.get("SNNAUDIT_FUZZ_CASES", 12))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", [*models.SAMPLES, *files.SAMPLES])
def test_a_mutated_file_gives_a_result_or_its_cause(make, tmp_path):
    sample = make(tmp_path)
    path = tmp_path / sample.name
    path.write_bytes(sample.data)
    clean = sample.read(path)
    for case in range(CASES):
        print(f"case {case}")
        random, by_bytes = Random(f"{make.__name__}/{case}"), case % 3 == 0
        data = mutate_bytes(sample.data, random) if by_bytes else sample.restructure(random)
        path.write_bytes(data)
        try:
            result = sample.read(path)
        except SnnauditError as error:
            message = str(error).replace(str(tmp_path), "")
            assert any(name in message for name in (Path(sample.name).stem, *sample.names))
        else:
            assert result == clean or not (by_bytes and sample.checksummed)
