import json
import re
import shutil
from pathlib import Path

import pytest

from fieldgate.bundle import KINDS, SHIPPED, bundle_folders


@pytest.mark.parametrize("folder", bundle_folders(SHIPPED), ids=lambda folder: folder.name)
def test_each_kind_of_model_is_described(command, folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    parsed = KINDS[manifest["kind"]].model_validate(manifest)
    assert parsed.model_dump(mode="json", exclude_unset=True) == manifest
    assert json.loads(command("info", folder.name, "--json").out) == parsed.model_dump(mode="json")
    text = command("info", folder).out
    for key in ("kind", "version", "equation"):
        for line in manifest[key].splitlines():
            assert re.search(rf"^{key} +{re.escape(line)}$", text, re.MULTILINE)


def test_a_damaged_bundle_is_named(command):
    shutil.copytree(SHIPPED / "darcy", "mine")
    graph = next(Path("mine").glob("*.onnx"))
    graph.write_bytes(graph.read_bytes()[:-1])
    status, _, err = command("info", "mine")
    assert status == 2
    assert f"{graph.name} is damaged" in err
