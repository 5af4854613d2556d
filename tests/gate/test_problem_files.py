"""Mistakes in a gate's problem file or data, and how the data is split."""

import numpy as np
import pytest

from fieldgate.errors import FieldgateError
from fieldgate_training.gate.data.dataset import read_dataset
from fieldgate_training.gate.data.splits import correlation_time, split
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
        ("field = 'narrow'", "7×16; each side must be 8 to 1024"),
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
    parts = [part.positions for part in vars(splits).values()]
    assert sorted(np.concatenate(parts)) == list(range(600))
    units = arrays["site"] if group else np.arange(600) // 6
    assert sum(len(set(units[part])) for part in parts) == len(set(units))
    assert len(splits.calibration) >= 99


def splits_of(tmp_path, text, seed, **arrays):
    problem = read_problem(write_problem(tmp_path, FIELD + text, **arrays), GateProblem)
    return split(read_dataset(problem), 0.01, np.random.default_rng(seed))


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_class_reaches_calibration_where_it_can(tmp_path, arrays, seed):
    arrays["side"] = np.where(arrays["site"] < 2, "rare", arrays["side"])
    splits = splits_of(tmp_path, "label = 'side'\ngroup = 'site'", seed, **arrays)
    assert set(splits.calibration.classes) == set(splits.train.classes) == {0, 1, 2}


def test_a_timed_recording_is_tested_on_its_last_part(tmp_path, arrays):
    splits = splits_of(tmp_path, "time = 't'", 0, **arrays, t=np.arange(600.0))
    assert splits.test.positions.tolist() == list(range(540, 600))


def test_near_copies_are_counted_as_one_and_sorted_classes_are_not(tmp_path, arrays, rng):
    copies = np.repeat(arrays["p"][:60], 10, 0) + rng.normal(0, 0.01, arrays["p"].shape)
    order = np.argsort(arrays["side"])
    times = []
    for fields, labels in (
        (copies, np.repeat(arrays["side"][:60], 10)),
        (arrays["p"][order], arrays["side"][order]),
    ):
        path = write_problem(tmp_path, FIELD + "label = 'side'", p=fields, side=labels)
        times.append(correlation_time(read_dataset(read_problem(path, GateProblem))))
    assert times == [pytest.approx(10, abs=2), 1]
