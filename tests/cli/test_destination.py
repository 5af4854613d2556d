import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fieldgate.bundle import SHIPPED, read_bundle, seal, write_bundle
from fieldgate.destination import Destination
from fieldgate.errors import BundleError
from fieldgate.manifest import content_version


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.fixture
def calibrate(command, clean):
    np.save("clean.npy", clean[:300])
    Path("problem.toml").write_text('kind = "gate"\nname = "darcy"')
    return lambda *options: command("calibrate", "darcy", "clean.npy", *options)


def users_manifest(folder):
    folder.mkdir()
    (folder / "manifest.json").write_text('{"files": ["thesis.tex"]}')
    (folder / "thesis.tex").write_text("years of work")


def users_report(folder):
    shutil.copytree(SHIPPED / "darcy", folder)
    (folder / "report.html").write_text("my own notes")


def users_graph(folder):
    shutil.copytree(SHIPPED / "darcy", folder)
    (folder / "classifier.onnx").write_text("my only copy")


def another_model(folder):
    shutil.copytree(SHIPPED / "poisson-1d", folder)


@pytest.mark.parametrize("fill", [users_manifest, users_report, users_graph, another_model])
def test_nothing_but_an_older_version_is_overwritten(command, calibrate, fill):
    fill(Path("out"))
    before = contents(".")
    for status, _, err in (
        calibrate("--out", "out"),
        command("train", "problem.toml", "--out", "out"),
    ):
        assert status == 2
        assert "out holds" in err
    assert contents(".") == before


def test_a_replacement_is_announced_and_keeps_the_folder_itself(calibrate):
    another_model(Path("out"))
    Path("out/.gitattributes").write_text("*.onnx binary")
    Path("out/lost+found").mkdir()
    inode = Path("out").stat().st_ino  # a mount point cannot be swapped for another folder
    status, out, _ = calibrate("--out", "out", "--replace")
    assert (status, Path("out").stat().st_ino) == (0, inode)
    assert "Replaced poisson-1d" in out
    kept = {"manifest.json", "report.html", ".gitattributes", "lost+found"}
    assert {path.name for path in Path("out").iterdir()} == {*read_bundle(Path("out")).files, *kept}
    assert "Replaced darcy" in calibrate("--out", "out").out


def test_an_unwritable_folder_is_refused_before_training(command, calibrate):
    status, _, err = command("train", "problem.toml", "--out", "clean.npy/model")
    assert status == 2
    assert "cannot write clean.npy/model" in err


def test_a_full_disk_loses_neither_the_old_model_nor_the_new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SHIPPED / "darcy", "out")
    before, bundle = contents("out"), read_bundle(Path("out"))
    failures = [OSError(errno.ENOSPC, "No space left on device")]

    def fsync(_):
        if failures:
            raise failures.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(BundleError, match=r"No space left.*\n.*saved in"):
        Destination(Path("out"), "gate", "darcy").write(bundle)
    assert contents("out") == before
    assert read_bundle(next(Path().glob("darcy-*"))) == bundle


KILLED_WRITE = """
import itertools, os, pathlib, signal, sys
from fieldgate.bundle import SHIPPED, read_bundle, write_bundle

def kill_before_a_change(event, _, changes=itertools.count(1)):
    if event in ("os.rename", "os.remove", "os.rmdir") and next(changes) == step:
        os.kill(os.getpid(), signal.SIGKILL)

bundle = read_bundle(SHIPPED / "poisson-1d")
for step in itertools.count(1):
    if not os.fork():
        sys.addaudithook(kill_before_a_change)
        write_bundle(bundle, pathlib.Path(str(step)), bundle.manifest.version)
        os._exit(0)
    if not os.WIFSIGNALED(os.wait()[1]):
        sys.exit(print(step))
"""


def test_a_kill_at_any_step_leaves_one_whole_bundle_that_can_be_replaced(tmp_path):
    old, new = (read_bundle(SHIPPED / name) for name in ("darcy", "poisson-1d"))
    for step in range(1, 20):
        write_bundle(old, tmp_path / str(step), old.manifest.version)
    steps = int(subprocess.check_output([sys.executable, "-c", KILLED_WRITE], cwd=tmp_path))
    assert 5 < steps < 20
    for step in range(1, steps + 1):
        folder = tmp_path / str(step)
        assert read_bundle(folder) in (old, new)
        Destination(folder, "gate", "darcy", replace=True).write(old, old.manifest.version)
        assert read_bundle(folder) == old
        names = {path.name for path in folder.glob("[!.]*")}
        assert names == {"manifest.json", "report.html", *old.files}


def test_a_version_1_bundle_is_copied_as_it_is_and_sealed_as_version_2(tmp_path):
    shutil.copytree(SHIPPED / "darcy", tmp_path / "old")
    stored = json.loads((tmp_path / "old/manifest.json").read_bytes()) | {"format_version": 1}
    stored["version"] = content_version(stored)
    (tmp_path / "old/manifest.json").write_text(json.dumps(stored))
    write_bundle(read_bundle(tmp_path / "old"), tmp_path / "copy")
    copy = read_bundle(tmp_path / "copy")
    assert (copy.manifest.format_version, copy.manifest.version) == (1, stored["version"])
    assert seal(copy.manifest, copy.files).manifest.format_version == 3
