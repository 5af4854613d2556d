import os
from pathlib import Path

import pytest


@pytest.fixture
def outside():
    if "FIELDGATE_TEST_DATA" not in os.environ:
        pytest.skip("FIELDGATE_TEST_DATA does not name the folder of outside data")
    return Path(os.environ["FIELDGATE_TEST_DATA"])


@pytest.fixture
def log(tmp_path):
    def log(text, encoding="utf-8", name="log.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return log


@pytest.fixture
def long_log(log):
    """With a long column of text, so that a few hundred rows are read in several parts."""

    def long_log(text, separator=",", ending="\n"):
        header, *rows = text.split("\n")
        rows = [row + separator + "x" * 10_000 * (row[:1] in '"0123456789') for row in rows]
        return log(ending.join([f"{header}{separator}memo", *rows]))

    return long_log
