"""Writes loop.csv: four hours of the simulated pump loop, with a spike, a freeze and a bias."""

import csv
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from fieldgate_training.problems.loop import NOISE, STEP, simulate

readings, _ = simulate(480, np.random.default_rng(2026))
column = dict(zip(NOISE, readings.T, strict=True))
column["dp"][120] += 40
column["q1"][250:310] = column["q1"][250]
column["power"][390:430] += 0.3

with Path("loop.csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["timestamp", *NOISE])
    for row, frame in enumerate(readings.round(3).tolist()):
        writer.writerow([datetime(2026, 3, 2, 12) + timedelta(seconds=STEP * row), *frame])
