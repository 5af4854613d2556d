"""What `classify` promises for any input."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import orjson
import pytest

import fieldgate
from fieldgate.bundle import find_bundle, seal
from fieldgate.errors import BundleError, DeviceError, InputError
from fieldgate.gate.recalibration import recalibrate
from fieldgate.loading import start
from fieldgate.runtime import Graph

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def mixed(clean, faults):
    u = clean.pressure[:40]
    return np.concatenate([u, faults.dead(u), faults.spike(u), faults.gaps(u), faults.gaps(u, 0.5)])


@pytest.mark.parametrize("name", ["accepted", "physics-violation", "model-uncertainty"])
def test_each_example_shows_its_outcome(gate, name):
    verdict = gate.classify(json.loads((EXAMPLES / f"{name}.json").read_text())["field"])
    assert verdict.decision == name.replace("-", " ")
    assert (verdict.label is None) == (verdict.detail is not None) == (name != "accepted")
    assert (verdict.uncertainty is None) == (name == "physics-violation")


@pytest.mark.parametrize("explain", [False, True])
def test_a_verdict_is_the_same_alone_and_in_any_batch(gate, mixed, rng, explain):
    alone = [gate.classify(field, explain) for field in mixed]
    order = rng.permutation(np.tile(np.arange(len(mixed)), 3))
    assert gate.classify(mixed[order], explain) == [alone[index] for index in order]


def test_a_verdict_is_the_same_after_a_restart(gate, mixed, tmp_path):
    np.save(tmp_path / "fields.npy", mixed)
    program = "import sys, fieldgate, numpy, orjson\n"
    program += "verdicts = fieldgate.load('darcy').classify(numpy.load(sys.argv[1]))\n"
    program += "print(orjson.dumps(verdicts).decode()); assert 'torch' not in sys.modules"
    again = subprocess.check_output([sys.executable, "-c", program, tmp_path / "fields.npy"])
    assert again.strip() == orjson.dumps(gate.classify(mixed))


def test_the_fifty_passes_differ_in_the_exported_graph(gate, clean):
    model = onnx.load_from_string(gate.bundle.files["gate.onnx"])
    mean = [node for node in model.graph.node if node.op_type == "MatMul"][-1]
    model.graph.output.append(onnx.ValueInfoProto(name=mean.input[0]))
    *_, averaged, passes = Graph(model.SerializeToString())(clean.pressure[:, None])
    assert passes.shape[1:] == (2, 50)
    assert passes.mean(2) == pytest.approx(averaged, abs=1e-6)
    hardest = passes[averaged.max(1).argmin(), 0]
    assert len(set(hardest)) == 50
    assert hardest.std() > 0.01


@pytest.mark.parametrize("reading", [np.inf, -np.inf, 1e39, 1e30, -1e15])
@pytest.mark.parametrize("explain", [False, True])
def test_an_impossible_field_is_rejected_and_disturbs_no_other(gate, clean, reading, explain):
    fields = clean.pressure[:3].astype(float)
    before = gate.classify(fields, explain)
    fields[1, 4, 7] = reading
    with np.errstate(all="raise"):
        first, broken, last = gate.classify(fields, explain)
    assert (first, last) == (before[0], before[2])
    assert (broken.decision, broken.label, broken.uncertainty) == ("physics violation", None, None)
    assert "row 4, col 7" in broken.detail
    if explain:
        assert (broken.suspects[0].row, broken.suspects[0].col) == (4, 7)


def test_the_graph_itself_passes_nan_on(gate, clean):
    fields = clean.pressure[:2, None].copy()
    fields[0, 0, 9, 9] = np.nan
    assert np.isnan(Graph(gate.bundle.files["gate.onnx"])(fields)[0]).tolist() == [True, False]


@pytest.mark.parametrize("level", [0, 0.04, -3])
def test_a_flat_field_is_a_violation(gate, level):
    assert gate.classify(np.full((32, 32), level)).decision == "physics violation"


def test_an_unfamiliar_field_names_its_suspects_unasked(gate, clean):
    field = clean.pressure[0].copy()
    field[20, 5] += 0.02
    verdict = gate.classify(field)
    assert (verdict.decision, verdict.physics.possible) == ("model uncertainty", True)
    assert (verdict.suspects[0].row, verdict.suspects[0].col) == (20, 5)


def test_a_missing_edge_makes_no_minimum(gate, clean):
    y, x = np.mgrid[:32, :32]
    fields = clean.pressure[:100] + 0.01 * np.exp(-((y - 16) ** 2 + (x - 16) ** 2) / 8)
    fields[:, 0] = fields[:, :, 0] = np.nan
    decisions = [verdict.decision for verdict in gate.classify(fields)]
    assert decisions.count("model uncertainty") > 80
    assert "physics violation" not in decisions


def test_calibration_on_fields_in_another_unit_is_refused(gate, clean):
    with pytest.raises(InputError, match="faults would pass"):
        recalibrate(gate, 1000 * clean.pressure)


def test_an_empty_batch_has_no_verdicts(gate):
    assert gate.classify(np.empty((0, 32, 32))) == []


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        (np.zeros((32, 31)), r"\(32, 31\).*\(32, 32\)"),
        (np.zeros(1024), "shape"),
        ([[1, 2], [3]], "ragged"),
        (np.zeros((32, 32), bool), "booleans"),
        (np.zeros((32, 32), complex), "complex"),
        (np.zeros((32, 32), object), "objects"),
        ("field", "text"),
    ],
)
def test_bad_input_names_its_cause(gate, field, cause):
    with pytest.raises(InputError, match=cause):
        gate.classify(field)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("gate.onnx", lambda content: content[:-1], "gate.onnx is damaged"),
        ("manifest.json", lambda content: content[:99], "not JSON"),
        ("manifest.json", lambda content: content.replace(b'"high"', b'"hi"'), "edited or damaged"),
        (
            "manifest.json",
            lambda content: re.sub(rb'n": \d,', b'n": 99,', content),
            "newer fieldgate",
        ),
    ],
)
def test_a_damaged_bundle_is_refused(tmp_path, name, damage, cause):
    folder = shutil.copytree(find_bundle("darcy"), tmp_path / "copy")
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(BundleError, match=cause):
        fieldgate.load(folder)


def test_a_device_that_computes_differently_is_refused(gate):
    model = onnx.load_from_string(gate.bundle.files["gate.onnx"])
    next(node for node in model.graph.node if node.op_type == "Exp").op_type = "Sigmoid"
    with pytest.raises(DeviceError, match="differ from the bundle's reference"):
        start(seal(gate.manifest, {**gate.bundle.files, "gate.onnx": model.SerializeToString()}))


def test_the_shipped_bundle_is_small_and_holds_no_path(gate):
    assert sum(file.stat().st_size for file in find_bundle("darcy").iterdir()) < 8e6
    assert not any(
        b".py" in content for name, content in gate.bundle.files.items() if "onnx" in name
    )
