import sys
from typing import NamedTuple

import numpy as np
import pytest

from fieldgate.cli import main
from fieldgate_training.problems import darcy


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(monkeypatch, capfd, tmp_path):
    """Run `fieldgate ...` in an empty folder. Any exception but an exit fails the test."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["fieldgate", *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        return Result(end.value.code, *capfd.readouterr())

    return command


@pytest.fixture(scope="session")
def clean():
    return darcy.sample(1200, np.random.default_rng(41)).pressure
