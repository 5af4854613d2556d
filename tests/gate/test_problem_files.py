"""Mistakes in a gate's problem file or data, and how the data is split."""

import numpy as np
import pytest

from fieldgate.errors import FieldgateError
from fieldgate_training.gate.data.dataset import read_dataset
from fieldgate_training.gate.data.splits import split
from fieldgate_training.gate.schema import GateProblem
from fieldgate_training.problem import read_problem
from fieldgate_training.train import train
from tests.gate.problems import LAPLACE, harmonic, write_problem

FIELD = 'field = "p"\n'


@pytest.fixture
def arrays(rng):
    fields, labels = harmonic(600, rng)
    return {
        "p": fields,
        "side": labels,
        "site": rng.integers(12, size=600),
        "two": np.arange(600) % 2,
        "short": labels[:9],
        "few": fields[:100],
        "narrow": fields[:, :7],
        "same": np.ones_like(fields),
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FIELD + "lable = 'side'", "data.lable: unknown key"),
        ("field = 'q'", "'q'"),
        ("field = 'narrow'", "7×16; each side must be 8 to 256"),
        ("field = 'few'", "needs at least 193 clean fields"),
        ("field = 'same'", "all the training fields are the same"),
        (FIELD + "label = 'short'", "data.label: 'short' has shape"),
        (FIELD + "group = 'two'", "three groups or more"),
        (FIELD + "[sensor]\nrange = [0, 1]", "outside sensor.range"),
        (FIELD + "[sensor]\nnoise = 5", "sensor.noise is above the standard deviation of p"),
        (FIELD + "[sensor]\nnoise = [0.1, 0.1]", "a list of 1"),
        (FIELD + "[decision]\nfalse_alarm = 1", "decision.false_alarm"),
        (FIELD + "[decision]\npolicy = 'min-risk'", "needs data.label"),
        (FIELD + LAPLACE.replace("= 0", "= f"), "'f' is not declared"),
        (FIELD + LAPLACE.replace("laplacian(p)", "x"), "does not hold p"),
        (FIELD + LAPLACE.replace("laplacian(p)", "__import__('os')"), "not a function"),
        (FIELD + LAPLACE + "unknowns = { k = {} }", "k is declared, but stands in no equation"),
        (FIELD + LAPLACE + "symmetries = ['transpose']", "needs a square grid"),
        (FIELD + LAPLACE + "symmetries = ['spin']", "'spin' is not among"),
        (
            FIELD + LAPLACE + "conditions = [{ at = { x = 9 }, equation = 'p = 0' }]",
            "outside its range",
        ),
        (
            FIELD + "[classifier]\npath = 'fields.npz'\nlabels = ['a', 'b']\noutput = 'logits'",
            "as ONNX",
        ),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, arrays, text, cause):
    with pytest.raises(FieldgateError, match=cause):
        train(write_problem(tmp_path, text, **arrays), tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()


def test_training_never_writes_over_other_files(tmp_path, arrays):
    with pytest.raises(FieldgateError, match="not part of a bundle"):
        train(write_problem(tmp_path, FIELD, **arrays), tmp_path)


@pytest.mark.parametrize("group", ["", "group = 'site'"])
def test_splits_share_no_field_and_keep_groups_or_blocks_whole(tmp_path, arrays, rng, group):
    data = read_dataset(read_problem(write_problem(tmp_path, FIELD + group, **arrays), GateProblem))
    splits = split(data, 0.01, rng)
    learning = np.concatenate([splits.train.positions, splits.validation.positions])
    parts = [learning, splits.calibration.positions, splits.test.positions]
    assert sorted(np.concatenate(parts)) == list(range(600))
    units = arrays["site"] if group else np.arange(600) // 6
    assert sum(len(set(units[part])) for part in parts) == len(set(units))
    assert len(splits.calibration) >= 99
