"""A small historian's file, and ways to train on it and to look at verdicts."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import fieldgate
from fieldgate_training.train import train

HEAD = 'kind = "gate"\nname = "plant"\n[data]\npath = "plant.csv"\nsensors = ["*"]\n'
TIMED = HEAD + 'time = "time"\n'
START, STEP = pd.Timestamp("2026-03-02 08:00"), 60.0
NOISE = 0.02


def slow(count, rng, columns=None, memory=0.95):
    shape = (count + 200,) if columns is None else (count + 200, columns)
    return lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.standard_normal(shape), 0)[200:]


def historian(count, rng):
    """Twelve sensors of three causes, one in pascals, and a spare pump that seldom runs."""
    mixing = np.random.default_rng(0).standard_normal((3, 12))
    values = slow(count, rng, 3) @ mixing + NOISE * rng.standard_normal((count, 12))
    table = pd.DataFrame((10 + values).round(4), columns=[f"FT-{201 + k}" for k in range(12)])
    table["FT-212"] = (101325 + 100 * values[:, -1]).round(2)
    running = np.arange(count) % 1500 // 8 == 100
    table["spare"] = np.where(running, "ON", "OFF")
    table["spare flow"] = (running * rng.normal(30, 0.2, count)).round(2) + 0.0
    table.insert(0, "time", START + pd.to_timedelta(STEP * np.arange(count), "s"))
    return table


def trained(folder, table, text=TIMED):
    table.to_csv(folder / "plant.csv", index=False)
    (folder / "plant.toml").write_text(text)
    train(folder / "plant.toml", folder / "bundle")
    return fieldgate.load(folder / "bundle")


def followed(gate, table, **options):
    return gate.stream().extend(table, table["time"], **options)


def stopped(verdicts):
    return np.array([bool(verdict.suspects) for verdict in verdicts])


def accused(verdicts):
    return {s.sensor for verdict in verdicts for s in verdict.suspects if s.fault != "unfamiliar"}
