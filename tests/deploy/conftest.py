import shutil
import subprocess
import sys

import pytest

from tests.deploy.programs import ROOT


@pytest.fixture
def checkout(tmp_path):
    """A copy of the deployment's files, after `make secrets`."""
    folder = tmp_path / "checkout"
    shutil.copytree(ROOT / "deploy", folder / "deploy", ignore=shutil.ignore_patterns("secrets"))
    for file in [ROOT / "Makefile", *ROOT.glob("docker-compose*.yml")]:
        shutil.copy(file, folder)
    (folder / "models").symlink_to(ROOT / "models")
    subprocess.run(["make", "secrets", f"PYTHON={sys.executable}"], cwd=folder, check=True)
    return folder
