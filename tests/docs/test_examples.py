"""The manual's commands and examples, run in order against a real server."""

import json
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from fieldgate.bundle import SHIPPED
from fieldgate_training.problems import darcy, loop, tanks
from tests.docs.pages import CLIENTS, ROOT, Reader, blocks


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Reader() as reader:
        yield reader


@pytest.fixture
def fields():
    return darcy.sample(120, np.random.default_rng(0)).pressure


def test_the_readme(reader):
    loop.write_data(history := Path("history.csv"), 1000, 0)
    pd.read_csv(history).drop(columns=["run", "mode"]).to_csv(history, index=False)
    shutil.copy(ROOT / "examples" / "loop.csv", "today.csv")
    printed = reader.follow("README.md")
    assert "q1 has been frozen since 2026-03-02 14:05:00" in printed
    for decision in ("accepted", "physics violation", "model uncertainty"):
        assert f'"decision":"{decision}"' in printed
    shown = json.loads(dict(blocks("README.md"))["json"])
    assert shown["detail"] in printed
    assert shown["model"]["version"] in printed


def test_named_sensors_and_streams(reader):
    printed = reader.follow("docs/streams.md")
    standing, answered = re.findall(r"2026-03-06 09:00:00  (\S+ \S+) +\d+  q +bias", printed)
    assert (standing, answered) == ("2026-03-07 23:59:30", "2026-03-06 10:59:30")
    step = re.search(r"'q' steps by (\S+) at 2026-03-06 09:00", printed)[1]
    assert float(step) == pytest.approx(4, abs=0.05)
    flags = pd.read_csv("cleaned.csv").query("time >= '2026-03-06 09:00'")
    assert (flags.q_flag == 4).all() and (flags.q1_flag == 1).mean() > 0.98
    assert "The new gate is not clearly worse" in printed
    assert "\nq1 faulty frozen\n" in printed
    assert '"missing":4' in printed


def test_from_your_data_to_a_served_gate(reader):
    printed = reader.follow("docs/your-own-data.md")
    assert "satisfies the equation" in printed
    assert re.search(r'"decision":"physics violation".*row 4, col 13', printed)
    assert "false-alarm rate of 5%" in printed


def test_your_own_equation(reader):
    shown, system = (text for kind, text in blocks("docs/your-own-equation.md") if kind == "toml")
    assert system in tanks.PROBLEM
    assert shown == (ROOT / "examples" / "epinn" / "cooling.toml").read_text()
    printed = reader.follow("docs/your-own-equation.md")
    low, high = re.search(r"k = .*95%: (\S+) to (\S+)\)", printed).groups()
    assert float(low) < 0.08 < float(high)
    assert all(part in printed for part in ("sigma_p", " accepted, ", "physics violation"))
    assert "ratio = 1.25" in printed


def test_files_and_commands(reader, fields):
    np.save("frames.npy", fields[:3])
    np.savetxt("more.csv", fields[3], delimiter=",")
    np.savez("clean.npz", fields)
    with h5py.File("run.h5", "w") as file:
        file["pressure"], file["other"] = fields[:2], fields[:2]
    printed = reader.follow("docs/files.md")
    assert printed.count('"reconstruction"') == 2
    assert all(part in printed for part in ("more.csv", "from 120 fields", "format_version"))


@pytest.mark.skipif(not CLIENTS.exists(), reason="tritonclient is set up by `make test`")
def test_the_http_api(reader, fields):
    np.save("fields.npy", fields[:3])
    np.savetxt("field.csv", fields[0], delimiter=",")
    reader.serve()
    printed = reader.follow("docs/http-api.md")
    assert all(part in printed for part in ('"results"', '"sigma_p"', "b'accepted'"))


def test_a_server_with_a_key_and_a_replay_of_its_audit(reader):
    shutil.copytree(SHIPPED / "darcy", "bundles/darcy")
    answered, replayed = re.findall(r'"detail":"(.*?)"', reader.follow("docs/server.md"))
    assert answered == replayed
