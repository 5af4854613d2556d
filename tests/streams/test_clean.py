"""`gate.clean` and `fieldgate clean`: a flag and an estimate for each reading."""

import csv
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray

from fieldgate.cleaning import spool
from fieldgate_training.problems import darcy
from tests.streams.plants import HEAD, followed, historian, trained

SENSOR = "FT-203"
ROWS = slice(300, 347)


def others_kept(cleaned):
    flags = cleaned.filter(regex="_flag$").drop(columns=f"{SENSOR}_flag")
    return (flags == 1).to_numpy().mean()


@pytest.fixture(scope="module")
def sound():
    return historian(600, np.random.default_rng(3))


def test_sound_readings_are_kept_as_they_are(gate, sound):
    table = sound[100:400]
    cleaned = gate.clean(table)
    assert list(cleaned)[:7] == [
        *("time", "source", "decision", "label"),
        *("FT-201", "FT-201_flag", "FT-201_estimate"),
    ]
    shared = list(table)[:-2]
    pd.testing.assert_frame_equal(cleaned[shared], table[shared], check_dtype=False)
    assert cleaned["decision"].tolist() == [verdict.decision for verdict in followed(gate, table)]
    assert others_kept(cleaned) > 0.99
    good = cleaned[cleaned[f"{SENSOR}_flag"] == 1]
    assert good[f"{SENSOR}_estimate"].equals(good[SENSOR])
    assert list(gate.clean(table[:0])) == list(cleaned)


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x + 2,
        lambda x: x + np.linspace(0.1, 4, len(x)),
        lambda x: 0 * x + x.iloc[0],
        lambda x: x + np.random.default_rng(0).normal(0, 2, len(x)),
        lambda x: 0 * x + 1e30,
    ],
    ids=["bias", "drift", "frozen", "noise", "wild"],
)
def test_a_passing_fault_costs_its_own_readings_and_is_estimated(gate, sound, fault):
    faulty = sound.copy()
    faulty.loc[ROWS, SENSOR] = fault(sound.loc[ROWS, SENSOR])
    cleaned = gate.clean(faulty)
    assert cleaned.loc[ROWS, f"{SENSOR}_flag"].isin([3, 4]).all()
    assert (cleaned[f"{SENSOR}_flag"] == 1).sum() > 600 - 48 - 30
    assert others_kept(cleaned) > 0.98
    assert cleaned[SENSOR].equals(faulty[SENSOR])
    true = sound[SENSOR]
    line = true.mask(faulty[SENSOR] != true).interpolate()
    errors = [
        (each - true).loc[ROWS].abs().mean() for each in (cleaned[f"{SENSOR}_estimate"], line)
    ]
    assert errors[0] < errors[1] / 4


def test_a_lasting_fault_is_flagged_from_when_it_began(gate, sound, monkeypatch):
    monkeypatch.setattr(spool, "MOST_FRAMES", 302)  # it shows only in the next block
    faulty = sound.copy()
    faulty.loc[300:, SENSOR] = sound.loc[300, SENSOR]
    cleaned = gate.clean(faulty)
    assert cleaned.loc[300, "decision"] == "accepted"
    assert (cleaned.loc[300:, f"{SENSOR}_flag"] == 4).all()
    assert (cleaned.loc[:299, f"{SENSOR}_flag"] == 1).mean() > 0.97
    assert others_kept(cleaned) > 0.98
    assert (cleaned[f"{SENSOR}_estimate"] - sound[SENSOR]).abs().max(skipna=False) < 0.5


def test_gaps_and_frames_that_cannot_be_judged(gate, sound):
    table = sound[:100].copy()
    table.loc[20:29, SENSOR] = np.nan
    table.iloc[50, 2:-2] = np.nan
    table.loc[70, "time"] = table.loc[65, "time"] + pd.Timedelta("1s")
    cleaned = gate.clean(table)
    assert (cleaned.loc[20:29, f"{SENSOR}_flag"] == 9).all()
    assert (cleaned[f"{SENSOR}_estimate"] - sound[SENSOR]).loc[20:29].abs().max(skipna=False) < 0.3
    assert cleaned.loc[50, ["FT-201_flag", f"{SENSOR}_flag"]].tolist() == [2, 9]
    assert cleaned.loc[70, f"{SENSOR}_flag"] == 2
    assert cleaned.loc[[50, 70]].filter(regex="_estimate$").isna().all(axis=None)


def test_a_label_is_withdrawn_from_the_first_frames_of_a_fault(loop):
    cleaned = loop.clean(pd.read_csv("examples/loop.csv")).set_index("time")
    frozen = cleaned.loc["2026-03-02 14:05:00":"2026-03-02 14:10:00"]
    assert frozen["decision"].iloc[0] == "accepted"
    assert (frozen["q1_flag"] == 4).all()
    assert frozen["label"].isna().all()
    assert cleaned["label"].notna().mean() > 0.6


def test_each_format_holds_what_python_gives(gate, folder, sound, command):
    wells = [sound[:40].assign(well="=cmd|x"), sound[200:240].assign(well="Öl 2")]
    wells[1]["time"] = wells[0]["time"].to_numpy()
    wells[1].loc[220:, SENSOR] += 5
    mixed = pd.concat(wells).sort_values("time", kind="stable", ignore_index=True)
    mixed["time"] = mixed["time"].dt.tz_localize("UTC")
    mixed[:30].to_csv("1.csv", index=False)
    mixed[30:].to_csv("2.csv", index=False)
    expected = gate.clean(mixed, source="well")
    alone = gate.clean(mixed[mixed["well"] == "Öl 2"], source="well")
    pd.testing.assert_frame_equal(expected.loc[alone.index], alone)
    assert (alone[f"{SENSOR}_flag"][20:] == 4).all()
    for out in ("t.csv", "t.parquet", "t.nc"):
        done = command(
            "clean", folder / "bundle", "1.csv", "2.csv", "--source", "well", "--out", out
        )
        assert f"Wrote 80 frames to {out}" in done.out
    pd.testing.assert_frame_equal(pd.read_parquet("t.parquet"), expected)

    with open("t.csv", encoding="utf-8") as file:  # noqa: PTH123
        assert {row["source"] for row in csv.DictReader(file)} == {"'=cmd|x", "Öl 2"}
    plain = expected.drop(columns=["source", "label"])
    text = pd.read_csv("t.csv", parse_dates=["time"])
    pd.testing.assert_frame_equal(text[list(plain)], plain, check_dtype=False)

    with xarray.open_dataset("t.nc") as stored:
        flags = stored[stored[SENSOR].attrs["ancillary_variables"]]
        meanings = flags.attrs["flag_meanings"].split()
        assert dict(zip(flags.attrs["flag_values"], meanings, strict=True))[4] == "bad"
        assert flags.attrs["flag_values"].dtype == flags.dtype
        assert stored["spare_flow"].attrs["long_name"] == "spare flow"
        assert (stored["time"].values == expected["time"].dt.tz_localize(None)).all()
        for name in ("source", "decision", SENSOR, flags.name, f"{SENSOR}_estimate"):
            np.testing.assert_array_equal(stored[name].values, expected[name])


def test_it_never_overwrites_its_input_or_leaves_half_a_table(folder, sound, command, tmp_path):
    (tmp_path / "days").mkdir()
    sound[:20].to_csv("days/1.csv", index=False)
    (tmp_path / "link.csv").symlink_to("days/1.csv")
    before = (tmp_path / "link.csv").read_bytes()
    for given, out in (("days/1.csv", "link.csv"), ("days", "days/1.csv"), ("d*/*", "link.csv")):
        assert (
            "is one of the files to read"
            in command("clean", folder / "bundle", given, "--out", out).err
        )
    assert "ends in .csv or" in command("clean", folder / "bundle", "days", "--out", "t.xlsx").err
    (tmp_path / "bad.csv").write_text("a,b\n1,2\n")
    assert command("clean", folder / "bundle", "bad.csv", "--out", "link.csv").status == 2
    assert (tmp_path / "link.csv").read_bytes() == before


def test_a_gate_without_time_judges_each_row_alone(tmp_path, rng):
    names = {"FT-201": "label", "FT-202": "+a", "FT-203": "+a_estimate"}
    table = historian(700, rng).iloc[:, 1:9].rename(columns=names)
    gate = pickle.loads(pickle.dumps(trained(tmp_path, table[:600], HEAD)))
    faulty = table[600:].copy()
    faulty.loc[650, "FT-205"] += 5
    cleaned = gate.clean(faulty)
    assert list(cleaned)[:4] == ["source", "decision", "label_", "label"]
    assert cleaned["+a_estimate"].equals(faulty["+a_estimate"])
    assert cleaned.loc[650, "FT-205_flag"] == 4
    assert cleaned.loc[650, "FT-205_estimate"] == pytest.approx(table.loc[650, "FT-205"], abs=0.2)


def test_a_grid_is_written_as_fields(command):
    fields = darcy.sample(4, np.random.default_rng(0)).pressure
    faulty = fields.copy()
    faulty[2, 5, 9] += 3 * fields.std()
    np.save("fields.npy", faulty)
    assert "ends in .nc" in command("clean", "darcy", "fields.npy", "--out", "t.csv").err
    assert command("clean", "darcy", "fields.npy", "--out", "t.nc").status == 0
    with xarray.open_dataset("t.nc") as stored:
        reading, flag, estimate = (stored[name].values for name in list(stored)[-3:])
    np.testing.assert_array_equal(reading, faulty)
    assert np.argwhere(flag != 1).tolist() == [[2, 5, 9]]
    np.testing.assert_allclose(estimate, fields, atol=0.1 * fields.std())
