"""Writes `grids_of_format_2/`: two small gates and their verdicts, made by the commit 3563575.

Run it with that commit first on PYTHONPATH, never with today's code.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import orjson
from scipy.ndimage import gaussian_filter

import fieldgate
from fieldgate_training.train import train
from tests.gate.problems import LAPLACE, harmonic, write_problem
from tests.released.record import faulty

WRITTEN = Path(__file__).with_name("grids_of_format_2")


def record(name, text, clean, **arrays):
    """The last dozen clean fields are damaged, and are not trained on."""
    with tempfile.TemporaryDirectory() as scratch:
        seen = {key: values[:-12] for key, values in {"p": clean, **arrays}.items()}
        train(write_problem(Path(scratch), text, **seen), WRITTEN / name)
    (WRITTEN / name / "report.html").unlink()
    fields = faulty(clean[-12:])
    fields[6, 2:4, 5:7] += clean.std()
    fields[7] += clean.std() * np.random.default_rng(1).normal(size=fields[7].shape)
    fields[8] = clean.mean()
    np.save(WRITTEN / f"{name}.npy", fields)
    verdicts = fieldgate.load(WRITTEN / name).classify(fields, explain=True, repair=True)
    (WRITTEN / f"{name}.json").write_bytes(orjson.dumps(verdicts))


if __name__ == "__main__":
    shutil.rmtree(WRITTEN, ignore_errors=True)
    rng = np.random.default_rng(0)
    plates, sides = harmonic(612, rng, rows=8, cols=12)
    record("smooth", 'field = "p"\nlabel = "side"\n' + LAPLACE, plates, side=sides)
    weather = gaussian_filter(rng.normal(size=(412, 26, 28)), 1.2, axes=(1, 2))[:, 8:-8, 8:-8]
    record("detailed", "", 280 + 10 * weather + rng.normal(0, 0.003, weather.shape))
