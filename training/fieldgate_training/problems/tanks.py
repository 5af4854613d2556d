"""Two tanks in series: a pump fills the upper one, which drains into the lower one.

    h1′ = g·u − a√h1,   h2′ = a√h1 − b√h2,   q = b√h2,   from h1 = 2 and h2 = 1.

The pump's voltage u is logged. The lower level h2 and the outflow q are measured, q only at every
third row, and the upper level h1 is hidden. The unknowns are g = 0.03, a = 0.1 and b = 0.08.
"""

from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp

from fieldgate.epinn.answers import Array

TRUTH = {"g": 0.03, "a": 0.1, "b": 0.08}
NOISE = {"h2": 0.02, "q": 0.002}
COUNT = 151
DATA_FILE = "readings.csv"
PROBLEM = """\
kind = "epinn"
name = "tanks"

[data]
path = "readings.csv"
field = { h2 = "level", q = "outflow" }
inputs = { u = "volts" }

[physics]
solution = ["h1", "h2", "q"]
equation = [
  "diff(h1, t) = g*u - a*sqrt(h1)",
  "diff(h2, t) = a*sqrt(h1) - q",
  "q = b*sqrt(h2)",
]
coordinates = { t = { range = [0, 300], unit = "s" } }
conditions = [
  { at = { t = 0 }, equation = "h1 = 2" },
  { at = { t = 0 }, equation = "h2 = 1" },
]
unknowns = { g = {}, a = { guess = 0.3, positive = true }, b = { range = [0, 1] } }
derived = { ratio = "a/b" }

[sensor.named]
h1 = { unit = "m" }
h2 = { unit = "m" }
q = { unit = "m/s" }
"""


def volts(t: Array) -> Array:
    return np.asarray(np.interp(t, [0, 80, 84, 170, 174, 300], [6, 6, 2, 2, 5, 5]))


def solution(t: Array) -> dict[str, Array]:
    g, a, b = TRUTH.values()

    def slope(time: Array, h: Array) -> list[Array]:
        return [g * volts(time) - a * np.sqrt(h[0]), a * np.sqrt(h[0]) - b * np.sqrt(h[1])]

    h1, h2 = solve_ivp(slope, (0, 300), [2, 1], rtol=1e-9, max_step=2, dense_output=True).sol(t)
    return {"h1": h1, "h2": h2, "q": b * np.sqrt(h2)}


def write_data(path: Path, count: int, seed: int) -> None:
    rng, t = np.random.default_rng(seed), np.linspace(0, 300, count)
    level, outflow = (
        solution(t)[name] + rng.normal(0, size, count) for name, size in NOISE.items()
    )
    rows = (
        f"{t[n]:.6g},{volts(t[n]):.6g},{level[n]:.4f},{'' if n % 3 else f'{outflow[n]:.5f}'}\n"
        for n in range(count)
    )
    path.write_text("t,volts,level,outflow\n" + "".join(rows))
