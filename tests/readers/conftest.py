import os
from pathlib import Path

import pytest


@pytest.fixture
def outside():
    if "FIELDGATE_TEST_DATA" not in os.environ:
        pytest.skip("FIELDGATE_TEST_DATA does not name the folder of outside data")
    return Path(os.environ["FIELDGATE_TEST_DATA"])
