"""What a grid's stage 1 owes to its linear model, its network, its physics and each term.

Other people's data is included where FIELDGATE_TEST_DATA names its folder.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import typer
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from benchmarks.gate.outside_data import ERA5_TRAINING, EXAMPLES
from benchmarks.tables import row, table
from fieldgate_training.gate.autoencoder import network as autoencoder
from fieldgate_training.gate.autoencoder.fit import make_stage_1
from fieldgate_training.gate.autoencoder.score import TWO_SIDED
from fieldgate_training.gate.data.dataset import read_dataset
from fieldgate_training.gate.data.faults import Faults
from fieldgate_training.gate.data.gaps import Filling
from fieldgate_training.gate.data.preparation import Prepared, prepare
from fieldgate_training.gate.data.sampling import in_chunks
from fieldgate_training.gate.schema import GateProblem
from fieldgate_training.generate import generate
from fieldgate_training.problem import read_problem

FAULTS = ("Noise", "Spike", "Patch", "Offset", "Tilt", "Low gain", "Saturation")
SIZES = 2.0 ** np.arange(-9, 5.1, 0.5)  # in standard deviations of the data
FALSE_ALARM = 0.01
CAUGHT = 0.9
TRIED = 100  # fields


def problems(folder: Path) -> Iterator[tuple[str, Path]]:
    yield "Darcy", generate("darcy", folder / "darcy", 4000)
    yield "flow", generate("flow", folder / "flow", 1000)
    if data := os.environ.get("FIELDGATE_TEST_DATA"):
        era5 = np.load(Path(data, "streams", "era5_uk_t2m.npz"))["t2m"]
        np.savez(folder / "era5_uk_t2m.npz", t2m=era5[:ERA5_TRAINING])
        for name in ("thermal_camera.npz", "pressure_mat.npz"):
            (folder / name).symlink_to(Path(data, name).resolve())
        for name in ("era5", "thermal-camera", "pressure-mat"):
            (folder / f"{name}.toml").write_bytes((EXAMPLES / f"{name}.toml").read_bytes())
            yield name, folder / f"{name}.toml"


def damages_of(faults: Faults) -> list[Callable[[NDArray, float], NDArray]]:
    """In the order of FAULTS. A low gain divides each departure from the mean by 1 + size."""

    def patch(fields: NDArray, size: float) -> NDArray:
        corners = faults.spike(np.zeros(fields.shape), size)
        return fields + 16 * uniform_filter(corners, 4, mode="constant", axes=(-2, -1))

    def low_gain(fields: NDArray, size: float) -> NDArray:
        return faults.mean + (fields - faults.mean) / (1 + size)

    sized = faults.gaussian, faults.spike, patch, faults.offset, faults.tilt
    return [*sized, low_gain, faults.saturation]


def scaled_terms(prepared: Prepared, cases: NDArray, network: bool) -> tuple[list[str], list]:
    """The terms' names, and their scaled values on the calibration fields and on the `cases`."""
    torch.manual_seed(0)
    with nullcontext() if network else patch.object(autoencoder, "optimise"):
        score = make_stage_1(prepared).score
    names = score.terms.names + [name for name in score.terms.names if name in TWO_SIDED]
    clean = prepared.splits.calibration.readings
    values = []
    for fields in (Filling.rough(clean)(clean), cases.reshape(-1, *clean.shape[1:])):
        centred = torch.tensor(fields - prepared.offset[:, None, None]).float()
        values.append(in_chunks(lambda u: score.scale(score.terms(u)[0])[:, :-1], centred).numpy())
    return names, [values[0], values[1].reshape(*cases.shape[:3], -1)]


def caught(clean: NDArray, faulty: NDArray, kept: NDArray | slice = slice(None)) -> NDArray:
    """The share stopped, for each fault and size, at equal false alarms."""
    threshold = np.quantile(clean[:, kept].max(1), 1 - FALSE_ALARM)
    return (faulty[..., kept].max(-1) > threshold).mean(-1)


def smallest(shares: NDArray) -> str:
    return f"{SIZES[np.argmax(shares >= CAUGHT)]:.2g}" if shares.max() >= CAUGHT else "none"


def main() -> None:
    torch.set_num_threads(1)
    gains: dict[str, dict[str, float]] = {}
    table("Smallest fault caught, in standard deviations", "Stage 1", *FAULTS)
    with tempfile.TemporaryDirectory() as scratch:
        for name, path in problems(Path(scratch)):
            problem = read_problem(path, GateProblem)
            prepared = prepare(problem, read_dataset(problem), "cpu", np.random.default_rng(0))
            test = prepared.splits.test.readings
            test = Filling.rough(test)(test[:: 1 + len(test) // TRIED])
            damages = damages_of(prepared.faults)
            cases = np.float32([[damage(test, size) for size in SIZES] for damage in damages])
            bare = replace(prepared, physics=None)
            variants = {"linear part alone": (bare, False), "with the network": (bare, True)}
            if prepared.physics:
                variants["with the physics too"] = prepared, True
            for variant, (given, network) in variants.items():
                terms, values = scaled_terms(given, cases, network)
                row(name, variant, *map(smallest, caught(*values)))
            for term in dict.fromkeys(terms):
                lost = caught(*values) - caught(*values, np.array(terms) != term)
                gains.setdefault(term, {})[name] = lost.max()
    sets = list(gains["misfit"])
    table("Most points of detection lost without the term", *sets)
    for term, by_set in gains.items():
        row(term, *(f"{100 * by_set[name]:.0f}" if name in by_set else "-" for name in sets))


if __name__ == "__main__":
    typer.run(main)
