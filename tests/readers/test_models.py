"""What the readers find reaches both kinds of model, in training and afterwards."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fieldgate
from fieldgate.bundle import seal
from fieldgate.epinn.inputs import read_points
from fieldgate.errors import InputError, InputNote, ProblemError
from fieldgate.gate.recalibration import recalibrate
from fieldgate.readers.cleaning import likely_sentinel
from fieldgate_training.epinn.problem.columns import read_data_columns
from fieldgate_training.gate.data.dataset import in_data_order, read_dataset
from fieldgate_training.gate.schema import GateProblem
from fieldgate_training.problem import Coordinate, DataFile
from fieldgate_training.problems import darcy
from fieldgate_training.train import train

MINUTES = np.arange(40) * 1.5
CELSIUS = (20 + 70 * np.exp(-0.08 * MINUTES) + np.random.default_rng(0).normal(0, 0.3, 40)).round(2)
DATES = pd.Timestamp("2024-03-05 10:00+01:00") + pd.to_timedelta(MINUTES, "min")
COOLING = """
kind = "epinn"
name = "cooling"
[data]
path = "log.csv"
field = "celsius"
variables = { t = "time" }
[physics]
solution = "T"
equation = "diff(T, t) = -k*(T - room)"
coordinates = { t = { range = [0, 60], unit = "minutes" } }
unknowns = { k = { positive = true }, room = {} }
[sensor]
missing = [-9999]
"""


def fit(folder, problem, table):
    table.to_csv(folder / "log.csv", index=False)
    (folder / "fit.toml").write_text(problem)
    train(folder / "fit.toml", folder / "model")
    return fieldgate.load(folder / "model")


@pytest.fixture(scope="module")
def cooling(tmp_path_factory):
    log = pd.DataFrame({"time": DATES, "celsius": np.where(MINUTES == 9, -9999, CELSIUS)})
    with pytest.warns(InputNote, match="left out: 20, the first at line 42"):
        return fit(tmp_path_factory.mktemp("cooling"), COOLING, pd.concat([log, log[20:]]))


def test_dates_copies_and_sentinels_give_the_fit_of_the_clean_rows(cooling, tmp_path):
    clean = pd.DataFrame({"time": MINUTES, "celsius": np.where(MINUTES == 9, np.nan, CELSIUS)})
    assert fit(tmp_path, COOLING, clean).manifest.parameters == cooling.manifest.parameters
    axis = cooling.manifest.coordinates["t"]
    assert (axis.unit, axis.origin) == ("minutes", "2024-03-05T10:00:00+01:00")


def test_later_times_count_from_the_models_origin(cooling):
    expected = cooling.predict(MINUTES[20:]).mean
    seconds = ("t", (MINUTES[20:] - 30) * 60, {"units": "seconds since 2024-03-05 09:30:00"})
    for points in (
        {"time": DATES[20:].tz_convert("UTC")},
        [{"t": each.isoformat()} for each in DATES[20:]],
        {"t": pd.to_timedelta(MINUTES[20:], "min")},
        xr.Dataset({"time": seconds}),
    ):
        np.testing.assert_array_equal(cooling.predict(points).mean, expected)
    with pytest.raises(InputError, match="has no time zone"):
        cooling.predict({"time": DATES.tz_localize(None)})


def test_a_model_with_no_origin_refuses_a_file_that_has_its_own(cooling):
    axis = cooling.manifest.coordinates["t"].model_copy(update={"unit": None, "origin": None})
    manifest = cooling.manifest.model_copy(update={"coordinates": {"t": axis}})
    bundle = seal(manifest, cooling.bundle.files)
    data = xr.Dataset({"time": ("t", MINUTES, {"units": "minutes since 2024-03-05 10:00"})})
    with pytest.warns(InputNote, match="as it is stored"):
        np.testing.assert_array_equal(read_points(data, bundle)[0][:, 0], MINUTES)
    with pytest.raises(InputError, match="own first time"):
        read_points(data.isel(t=slice(5)), bundle)


def test_readings_are_checked_by_name_with_their_sentinels(cooling):
    table = pd.DataFrame({"T": [CELSIUS[9], -9999, 5], "time": DATES[9:12]})
    decisions = [each.decision for each in cooling.check(table)]
    assert decisions == ["accepted", "model uncertainty", "physics violation"]
    assert cooling.check(table, table["T"]) == cooling.check(table)
    with pytest.raises(InputError, match="no column is named 'time'"):
        cooling.predict(table[["T"]])


@pytest.mark.parametrize(
    ("omitted", "cause"),
    [(', unit = "minutes"', "holds dates.*unit"), ("missing = [-9999]", r"missing = \[-9999\]")],
)
def test_what_the_problem_must_say_is_asked_for(tmp_path, omitted, cause):
    log = pd.DataFrame({"time": DATES, "celsius": np.where(MINUTES % 9, CELSIUS, -9999)})
    with pytest.raises(ProblemError, match=cause):
        fit(tmp_path, COOLING.replace(omitted, ""), log)


def test_points_go_by_name():
    model = fieldgate.load("diffusion-reaction-2d")
    points = np.array([[0.1, 0.7], [-0.4, 0.2]])
    table = pd.DataFrame(points, columns=["x", "y"])[["y", "x"]]
    named = (table, table.to_dict("list"), table.to_dict("records"), [table[:1], table[1:]])
    for value in (*named, table.to_records(), pd.DataFrame(points)):
        np.testing.assert_array_equal(model.predict(value).mean, model.predict(points).mean)
    assert model.predict(table.iloc[1]).mean == model.predict(points[1]).mean


def test_replicates_that_agree_by_chance_are_kept(tmp_path):
    rows = [f"{t},{u}\n" for t in range(6) for u in (7 + t, 8 + t, 7 + t, 9 + t)]
    data, axis = DataFile(path=tmp_path / "a.csv"), {"t": Coordinate(range=(0, 9))}
    data.path.write_text("t,u\n" + "".join(rows))
    assert len(read_data_columns(data, {"t": "t", "u": "u"}, axis).values["u"]) == 24
    data.path.write_text("t,u\n" + "".join(rows + rows[:5]))
    with pytest.warns(InputNote, match="left out: 5"):
        assert len(read_data_columns(data, {"t": "t", "u": "u"}, axis).values["u"]) == 24


@pytest.mark.parametrize(
    ("values", "sentinel"),
    [
        ([20.1, 21, -9999], -9999),
        ([1013, 1009, np.float32(9999.9)], 9999.9),
        ([0.1, 0.2, -1234, -1234], -1234),
        ([100.1, 100.2, 0, 0], None),  # a pump that stops
        ([0, 1, 1, 0], None),
        ([12, 40000, 65535], None),  # a sensor that saturates
    ],
)
def test_a_likely_sentinel(values, sentinel):
    assert likely_sentinel(np.array(values, float)) == sentinel


def test_copies_of_a_frame_are_no_calibration():
    gate, fields = fieldgate.load("darcy"), darcy.sample(120, np.random.default_rng(5)).pressure
    with pytest.raises(InputError, match="199 of the 200 fields are exact copies"):
        recalibrate(gate, fields[[0] * 200])
    with pytest.warns(InputNote, match="left out: 200"):
        padded = recalibrate(gate, fields[[*range(120), *[0] * 200]])[0].manifest
    assert padded.thresholds == recalibrate(gate, fields)[0].manifest.thresholds


@pytest.fixture
def plate(tmp_path):
    values = np.random.default_rng(0).normal(size=(8, 9, 30))
    data = xr.Dataset({"p": (("x", "y", "time"), values, {"units": "Pa"})}, {"x": np.arange(8.0)})
    data["a"] = data.p.transpose("y", "time", "x") * 2

    def read(**sensor):
        data.to_netcdf(tmp_path / "a.nc")
        axes = {"y": {"range": [0, 1]}, "x": {"range": [0, 7]}}
        keys = {
            "data": {"path": tmp_path / "a.nc", "field": "p", "variables": {"a": "a"}},
            "physics": {"solution": "p", "equation": "laplacian(p) = a", "coordinates": axes},
        }
        problem = GateProblem(kind="gate", name="plate", sensor=sensor, **keys)
        return problem, read_dataset(problem)

    return values, read


def test_training_data_keeps_its_axes_and_the_equation_follows_them(plate):
    values, read = plate
    problem, data = read()
    np.testing.assert_array_equal(data.readings[:, 0], np.moveaxis(values, -1, 0))
    np.testing.assert_array_equal(data.coefficients["a"], 2 * data.readings[:, 0])
    assert ([each.name for each in data.dimensions], data.units) == (["x", "y"], {"p": "Pa"})
    assert list(in_data_order(problem, data).physics.coordinates) == ["x", "y"]


def test_a_sentinel_in_training_frames_is_named_and_can_be_declared(plate):
    values, read = plate
    values[2, 3, ::6] = -9999
    with pytest.raises(ProblemError, match=r"sensor.missing = \[-9999\]"):
        read()
    assert np.isnan(read(missing=-9999)[1].readings).sum() == 5
