"""Point readings as a table."""

from pathlib import Path

import numpy as np

from fieldgate.epinn.answers import Array


def write_readings(path: Path, points: Array, values: Array) -> None:
    header = ",".join([*"xyz"[: points.shape[1]], "u"])
    np.savetxt(path, np.c_[points, values], "%.9g", ",", header=header, comments="")
