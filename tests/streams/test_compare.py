"""`fieldgate compare`, and the same figures when training replaces a gate."""

import json
import re
import shutil

import numpy as np

from fieldgate.gate import comparison
from fieldgate_training.problems import darcy
from tests.streams.plants import HEAD, historian


def test_training_on_an_unlogged_step_is_found_to_blind_the_gate(command, rng, tmp_path):
    table = historian(2000, rng).iloc[:, :7]
    table[1600:].to_csv("sound.csv", index=False)
    table[:1000].to_csv("plant.csv", index=False)
    (tmp_path / "plant.toml").write_text(HEAD.replace('["*"]', '["FT-*"]'))
    assert "old" not in command("train", "plant.toml", "--out", "new").out.split()
    shutil.copytree("new", "old")
    assert (
        command("train", "plant.toml", "--out", "new", "--seed", "1").out.count("not clearly") == 1
    )

    table.loc[800:1599, "FT-203"] += 3
    table[:1600].to_csv("plant.csv", index=False)
    trained = command("train", "plant.toml", "--out", "new")
    assert trained.status == 0
    assert "False alarms in 320 frames" in trained.out
    done = command("compare", "old", "new", "sound.csv")
    assert done.status == 1
    old, new = re.search(r"FT-203 +(\S+) +(\S+) +worse", done.out).groups()
    assert float(old) < 1 < 3 < float(new)
    assert command("compare", "new", "old", "sound.csv").status == 0


def test_more_false_alarms_are_worse_in_a_stream(gate, folder, command, rng, monkeypatch):
    monkeypatch.setattr(comparison, "TRIALS", 3)
    historian(300, rng).to_csv("sound.csv", index=False)
    command("calibrate", folder / "bundle", "sound.csv", "--out", "strict", "--false-alarm", "0.3")
    done = command("compare", folder / "bundle", "strict", "sound.csv", "--json")
    found = json.loads(done.out)
    assert (done.status, found["more_false_alarms"], found["blinder_to"]) == (1, True, [])
    assert found["old"]["false_alarms"] < 0.03 < 0.1 < found["new"]["false_alarms"]
    assert 0.02 < found["old"]["smallest_bias"]["FT-203"] < 0.5


def test_grids_are_compared_and_a_short_file_is_refused(command):
    fields = darcy.sample(100, np.random.default_rng(0)).pressure
    np.save("few.npy", fields[:10])
    np.save("many.npy", fields)
    assert "needs 100 frames" in command("compare", "darcy", "darcy", "few.npy").err
    done = command("compare", "darcy", "darcy", "many.npy")
    assert done.status == 0
    assert re.search(r"row \d+, col \d+ +(0\.\d+) +\1\n", done.out)
