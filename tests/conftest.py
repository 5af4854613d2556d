import gc
import sys
from typing import NamedTuple

import pytest

from fieldgate.cli import main


def pytest_collection_finish():
    """Torch's modules hold very many objects, which each garbage collection would walk again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def state_folder(tmp_path_factory):
    """No test keeps anything in the user's own state folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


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
