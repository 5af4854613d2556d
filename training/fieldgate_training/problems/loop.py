"""A pump that draws from a tank and feeds two lines, with nine sensors, every 30 seconds.

With the speed n, the pump raises the pressure by dp = a·n² − b·q². Line i passes
qᵢ = kᵢ·√(dp − lift), where the opening kᵢ of its valve is not measured. The mode is the line that
takes most of the flow. A controller refills the tank.
"""

import csv
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

Array = NDArray[np.float64]

DATA_FILE, COUNT = "loop.csv", 20_000
PROBLEM = """\
kind = "gate"
name = "loop"

[data]
path = "loop.csv"
sensors = ["*"]
time = "timestamp"
label = "mode"
group = "run"

[physics]
equation = [
  "q = q1 + q2",
  "1000*area*diff(level, t) = q_in - q",
  "dp = a*n^2 - b*q^2",
  "p_in = 9.81*level - c*q^2",
  "power = q*dp/(1000*efficiency) + d*n^3",
]
constants = { area = 2.0 }
unknowns = { a = {}, b = {}, c = {}, d = {}, efficiency = { positive = true } }

[sensor.named]
n = { unit = "Hz", range = [0, 70] }
q = { unit = "l/s" }
q1 = { unit = "l/s" }
q2 = { unit = "l/s" }
q_in = { unit = "l/s" }
level = { unit = "m", range = [0, 6.5] }
p_in = { unit = "kPa" }
dp = { unit = "kPa" }
power = { unit = "kW" }
"""

NOISE = {"n": 0.02, "q": 0.06, "q1": 0.04, "q2": 0.04, "q_in": 0.06, "level": 0.001}
NOISE |= {"p_in": 0.05, "dp": 0.5, "power": 0.02}
DECIMALS = 3
SPEEDS = (30.0, 45.0)
STEP, RUN, START = 30.0, 100, datetime(2026, 1, 5)
AREA, A, B, C, D, EFFICIENCY, LIFT = 2.0, 0.2, 0.08, 0.004, 2e-5, 0.75, 40.0
SHARES = (0.25, 0.5, 0.75)  # of line 1, in each mode
MODES = np.array(["line 2", "both", "line 1"])


def simulate(
    count: int, rng: np.random.Generator, speeds: tuple[float, float] = SPEEDS
) -> tuple[Array, NDArray[np.str_]]:
    """One run: its readings, in the order of NOISE, and its modes."""
    n = _between(*speeds, _wandering(count, 25, rng))
    opening = _between(1.3, 2.3, _wandering(count, 20, rng))
    settings = np.repeat(rng.choice(SHARES, count // 80 + 1), 80)[:count]
    share = gaussian_filter1d(settings, 2.0, mode="nearest") + 0.02 * _wandering(count, 10, rng)
    q = np.sqrt((A * n**2 - LIFT) / (B + opening**-2))
    dp, wanted = A * n**2 - B * q**2, _between(2.5, 5.0, _wandering(count, 40, rng))
    level, q_in = np.full(count, wanted[0]), q + _wandering(count, 4, rng)
    for row in range(1, count):
        q_in[row] += 5 * (wanted[row] - level[row - 1])
        surplus = (q_in[row - 1 : row + 1] - q[row - 1 : row + 1]).mean()
        level[row] = level[row - 1] + STEP * surplus / (1000 * AREA)
    p_in, power = 9.81 * level - C * q**2, q * dp / (1000 * EFFICIENCY) + D * n**3
    true = np.column_stack([n, q, share * q, (1 - share) * q, q_in, level, p_in, dp, power])
    readings = true + np.array(list(NOISE.values())) * rng.standard_normal(true.shape)
    return readings.round(DECIMALS), MODES[np.digitize(share, (0.375, 0.625))]


def write_data(path: Path, count: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["timestamp", "run", *NOISE, "mode"])
        for run, first in enumerate(range(0, count, RUN)):
            readings, modes = simulate(min(RUN, count - first), rng)
            for row, (frame, mode) in enumerate(zip(readings.tolist(), modes, strict=True)):
                time = START + timedelta(days=run, seconds=STEP * row)
                writer.writerow([time.isoformat(" "), run + 1, *frame, mode])


def _wandering(count: int, smoothness: float, rng: np.random.Generator) -> Array:
    """A smooth Gaussian process of unit variance."""
    margin = int(4 * smoothness)
    smooth: Array = gaussian_filter1d(rng.standard_normal(count + 2 * margin), smoothness)
    process: Array = smooth[margin:-margin] * (2 * smoothness * np.pi**0.5) ** 0.5
    return process


def _between(low: float, high: float, process: Array) -> Array:
    values: Array = low + (high - low) * (1 + np.tanh(process)) / 2
    return values
