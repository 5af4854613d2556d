"""The permeability that a Darcy gate infers: its error, and its speed against a classical fit.

SPE10 is included where FIELDGATE_TEST_DATA names a folder with spe10_layers.npz.
"""

import contextlib
import io
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import typer
from numpy.typing import NDArray
from scipy.linalg import cho_solve_banded, cholesky_banded

import fieldgate
from benchmarks.gate import darcy_cases
from benchmarks.tables import row, table
from fieldgate import Gate
from fieldgate.gate.grids.graphs import COEFFICIENTS
from fieldgate.runtime import Graph
from fieldgate_training.gate.data.faults import Faults
from fieldgate_training.problems import darcy
from fieldgate_training.problems.darcy import CELLS, Sample
from fieldgate_training.problems.gaussian_fields import covariance_root
from fieldgate_training.train import train

MODES = 80  # of the prior, in the classical fit
FITTED = 30  # fields
ITERATIONS = 6


def from_the_equation_alone(count: int) -> Gate:
    physics = darcy.PROBLEM[darcy.PROBLEM.index("[physics]") : darcy.PROBLEM.index("[decision]")]
    with tempfile.TemporaryDirectory() as name, contextlib.redirect_stdout(io.StringIO()):
        fields = darcy.sample(count, np.random.default_rng(0), darcy.FINE_SHARE).pressure
        np.savez(Path(name, "u.npz"), u=fields)
        problem = Path(name, "u.toml")
        problem.write_text(f'kind = "gate"\nname = "u"\n[data]\npath = "u.npz"\n{physics}')
        train(problem, Path(name, "bundle"))
        return fieldgate.load(Path(name, "bundle"))


def cases(count: int, rng: np.random.Generator) -> Iterator[tuple[str, NDArray, NDArray]]:
    u, a, _ = darcy.sample(count, rng)
    faults = Faults(darcy.MEAN, darcy.SPREAD, rng)
    yield "Fresh fields", u, a
    yield "5% of sensors missing", faults.gaps(u), a
    yield "A dead sensor", faults.dead(u), a
    kinds = ("rougher, length 0.05", "contrast 1", "two-valued, ratio 4")
    grounds = {name: map(darcy_cases.UNFAMILIAR[name], [rng] * (count // 4)) for name in kinds}
    if "FIELDGATE_TEST_DATA" in os.environ:
        tiles = partial(darcy_cases.spe10_tiles, Path(os.environ["FIELDGATE_TEST_DATA"]))
        grounds["SPE10, smooth"] = tiles(False, count // 4, rng)
        grounds["SPE10, channelled"] = tiles(True, count // 4, rng)
    for name, each in grounds.items():
        yield name, *darcy_cases.solved(each, rng)[:2]


def accuracy(title: str, gate: Gate, count: int, seed: int) -> None:
    """The correlation is within a field, and the median of the fields'."""
    table(title, "Given", "Error of log a", "Spread of log a", "Correlation", "Within two errors")
    for name, fields, truth in cases(count, np.random.default_rng(seed)):
        verdicts = gate.classify(fields, explain=True)
        given = np.array([each.coefficients is not None for each in verdicts])
        a = np.array([each.coefficients["a"] for each in verdicts if each.coefficients])
        stated = np.array([each.coefficient_errors["a"] for each in verdicts if each.coefficients])
        ours = np.log(a).reshape(len(a), -1)
        true = np.log(truth[given]).reshape(len(a), -1)
        correlation = np.median([np.corrcoef(*pair)[0, 1] for pair in zip(ours, true, strict=True)])
        covered = np.abs(ours - true) <= 2 * (stated / a).reshape(len(a), -1)
        figures = rms(ours - true), true.std(), correlation
        row(name, given.mean(), *(f"{each:.3f}" for each in figures), covered.mean())


def rms(values: NDArray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def prior_modes() -> NDArray:
    """The leading Karhunen–Loève modes of log a, with its mean first."""
    root = covariance_root(CELLS, 0.15)
    modes = 0.5 * np.einsum("ri,cj->ijrc", root, root).reshape(-1, CELLS, CELLS)
    leading = np.linalg.svd(modes.reshape(len(modes), -1), full_matrices=False)
    scaled = (leading.S[:MODES, None] * leading.Vh[:MODES]).reshape(-1, CELLS, CELLS)
    return np.concatenate([np.full((1, CELLS, CELLS), 0.5), scaled])


def gauss_newton(observed: NDArray, modes: NDArray) -> Iterator[NDArray]:
    """Each iterate of log a. It is given the true prior, and a start from the field's size."""
    weights = np.zeros(len(modes))
    weights[0] = 2 * np.log(0.035 / observed.mean())  # uniform rock of 1 gives a mean of 0.035
    for noise in np.maximum(darcy.NOISE, 0.03 * observed.mean() / 4.0 ** np.arange(ITERATIONS)):
        a = np.exp(np.tensordot(weights, modes, 1))
        factor = cholesky_banded(darcy.stiffness(a), lower=True, check_finite=False), True
        u = cho_solve_banded(factor, np.full(a.size, CELLS**-2.0), check_finite=False)
        loads = _outflow_changes(a, u.reshape(a.shape), modes).reshape(len(modes), -1)
        slopes = -cho_solve_banded(factor, loads.T, check_finite=False) / noise
        gradient = slopes.T @ (observed.ravel() - u) / noise - weights
        weights = weights + np.linalg.solve(slopes.T @ slopes + np.eye(len(modes)), gradient)
        yield np.tensordot(weights, modes, 1)


def _outflow_changes(a: NDArray, u: NDArray, modes: NDArray) -> NDArray:
    """How each cell's outflow changes with each mode of log a, at a fixed pressure."""
    total = np.zeros(modes.shape)
    for turn in (lambda x: x, np.matrix_transpose):
        k, p, change, into = map(turn, (1 / a, u, modes, total))
        weighted = k * change
        flux = 2 * (p[:-1] - p[1:]) / (k[:-1] + k[1:]) ** 2 * (weighted[:, :-1] + weighted[:, 1:])
        into[:, :-1] += flux
        into[:, 1:] -= flux
        into[:, [0, -1]] += (2 * p / k)[[0, -1]] * change[:, [0, -1]]
    return total


def seconds(work: Callable[[], object], fields: int) -> float:
    times = []
    for _ in range(5):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) / fields


def speed(gate: Gate, fresh: Sample) -> None:
    u = fresh.pressure
    truth = np.log(fresh.permeability[:FITTED])
    graph = Graph(gate.bundle.files[COEFFICIENTS], threads=1)
    target = rms(np.log(graph(u[:FITTED, None])[0]) - truth)
    modes = prior_modes()
    iterates = np.array([list(gauss_newton(each, modes)) for each in u[:FITTED]])
    errors = [rms(iterates[:, k] - truth) for k in range(ITERATIONS)]
    needed = 1 + next(k for k, error in enumerate(errors) if error <= target)
    print(
        f"\nOn {FITTED} fields the gate's error is {target:.3f}. Gauss–Newton passes that in "
        f"{needed} iterations, and ends at {errors[-1]:.3f}."
    )
    classical = seconds(
        lambda: [list(islice(gauss_newton(each, modes), needed)) for each in u[:FITTED]], FITTED
    )
    ways = {
        "The graph, in batches of 64": lambda: [graph(b) for b in u.reshape(-1, 64, 1, 32, 32)],
        "The graph, one field": lambda: [graph(each) for each in u[:, None, None]],
        "classify with explain, one field": lambda: [gate.classify(each, True) for each in u],
    }
    table("Inversion", "µs a field", f"Against Gauss–Newton's {1e3 * classical:.1f} ms")
    for name, work in ways.items():
        ours = seconds(work, len(u))
        row(name, f"{1e6 * ours:.0f}", f"{classical / ours:,.0f}×")


def main(model: str = "darcy", count: int = 2000, training: int = 8000, seed: int = 2028) -> None:
    gate = fieldgate.load(model, threads=1)
    accuracy(model, gate, count, seed)
    accuracy("From the equation alone", from_the_equation_alone(training), count, seed)
    speed(gate, darcy.sample(256, np.random.default_rng(seed)))


if __name__ == "__main__":
    typer.run(main)
