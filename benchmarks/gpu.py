"""Check that a GPU gives the CPU's answers, and time inference and training on it.

Exits 1 if they differ. With `--device cpu` it compares the CPU with itself, which tries only this
script.
"""

import itertools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from numpy.typing import NDArray

import fieldgate
from benchmarks.tables import row, table
from fieldgate.bundle import SHIPPED, bundle_folders
from fieldgate.gate.reference import TOLERANCE
from fieldgate.loading import Model
from fieldgate.runtime import Device
from fieldgate_training.generate import generate
from fieldgate_training.problems import darcy, loop
from fieldgate_training.train import train

BATCHES = (1, 64, 4096)
FLEET = 1000  # sources
FLEET_STEPS = 12
MOST_FLIPPED = 0.001  # a score within rounding of a threshold may fall on either side


def inputs(model: Model, count: int = max(BATCHES)) -> NDArray:
    """Clean frames, or points spread over the readings' range."""
    rng = np.random.default_rng(1)
    if isinstance(model, fieldgate.Gate):
        named = model.manifest.sensors
        return loop.simulate(count, rng)[0] if named else darcy.sample(count, rng).pressure
    axes = model.manifest.coordinates.values()
    return np.column_stack([rng.uniform(*axis.readings, count) for axis in axes])


def answers(model: Model, batch: NDArray) -> tuple[NDArray, NDArray]:
    """What is decided for each input, and the numbers behind it on a scale of about 1."""
    if not isinstance(model, fieldgate.Gate):
        each = model.predict_each(batch).values()
        numbers = [np.stack([one.mean, one.sigma_p]) / np.mean(one.sigma_p) for one in each]
        return np.concatenate([one.extrapolated for one in each]), np.concatenate(numbers)
    # Faults and gaps take the paths through the other graphs.
    dead, gappy = batch[:512].copy(), batch[:512].copy()
    sensors = np.random.default_rng(2).integers(batch[0].size, size=len(dead))
    for frames, reading in ((dead, 0), (gappy, np.nan)):
        frames.reshape(len(frames), -1)[np.arange(len(frames)), sensors] = reading
    fields = np.concatenate([batch, dead, gappy])
    judged = model.judge(fields)
    verdicts = [f"{v.decision} {v.label}" for v in model.classify(fields)]
    return np.array(verdicts), np.column_stack([np.log1p(judged.score), judged.probabilities])


def fleet_answers(gate: fieldgate.Gate, frames: NDArray) -> tuple[NDArray, NDArray]:
    """Each source goes on from a frame of its own, and one in ten loses a sensor halfway."""
    histories: list[bytes] = [b""] * (len(frames) - FLEET_STEPS)
    verdicts = []
    for step in range(FLEET_STEPS):
        batch = frames[step : step + len(histories)].copy()
        batch[::10, 0] *= step < FLEET_STEPS // 2
        times = np.full(len(batch), step * gate.timing.step)
        histories, judged = gate.steps(histories, times, batch)
        verdicts += judged
    scores = np.array([each.physics.score for each in verdicts], float)
    return np.array([f"{each.decision} {each.label}" for each in verdicts]), np.log1p(scores)


def has_fleets(model: Model) -> bool:
    return isinstance(model, fieldgate.Gate) and bool(model.manifest.sensors)


def agrees(folder: Path, device: Device) -> bool:
    """Print the model's rows of the parity table."""
    models = fieldgate.load(folder), fieldgate.load(folder, device)
    batch = inputs(models[0])
    name = models[0].manifest.name
    passed = compare(name, *(answers(model, batch) for model in models))
    if has_fleets(models[0]):
        frames = batch[: FLEET + FLEET_STEPS]
        passed &= compare(f"{name}, a fleet", *(fleet_answers(model, frames) for model in models))
    return passed


def compare(name: str, ours: tuple[NDArray, NDArray], theirs: tuple[NDArray, NDArray]) -> bool:
    decided, numbers = ours
    other_decided, other_numbers = theirs
    same = decided == other_decided
    with np.errstate(invalid="ignore"):
        gaps = np.abs(numbers - other_numbers)
    # Stage 2 gives no number for a field that stage 1 stopped; any other lone NaN is a fault.
    lost = (np.isfinite(numbers) != np.isfinite(other_numbers)).mean()
    gap = gaps[np.isfinite(gaps)].max()
    passed = bool(max(1 - same.mean(), lost) <= MOST_FLIPPED and gap <= TOLERANCE)
    row(name, len(same), (~same).sum(), f"{gap:.1e}", "yes" if passed else "NO")
    return passed


def rate(call: Callable[[NDArray], object], batch: NDArray, seconds: float) -> float:
    """By the wall clock, which includes the copies to the device and back."""
    call(batch)
    start, runs = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        call(batch)
        runs += 1
    return runs * len(batch) / elapsed


def time_inference(folder: Path, device: Device, seconds: float) -> None:
    models = fieldgate.load(folder, threads=1), fieldgate.load(folder, device, threads=1)
    batch = inputs(models[0])
    calls = [m.classify if isinstance(m, fieldgate.Gate) else m.predict for m in models]
    for size in BATCHES:
        row(folder.name, size, *(f"{rate(call, batch[:size], seconds):,.0f}" for call in calls))
    if has_fleets(models[0]):
        rates = [fleet_rate(model, seconds) for model in models]
        row(f"{folder.name}, a fleet", FLEET, *(f"{each:,.0f}" for each in rates))


def fleet_rate(gate: fieldgate.Gate, seconds: float) -> float:
    """Frames a second, where each run takes the next frame of every source."""
    frames = inputs(gate, 20 * FLEET)
    histories: list[bytes] = [b""] * FLEET
    steps = itertools.cycle(range(len(frames) - FLEET))
    clock = itertools.count(0, gate.timing.step)

    def advance(_: NDArray) -> None:
        batch = frames[next(steps) :][:FLEET]
        histories[:] = gate.steps(histories, np.full(FLEET, next(clock)), batch)[0]

    return rate(advance, frames[:FLEET], seconds)


def time_training(name: str, folder: Path, device: Device, count: int | None) -> float:
    problem = generate(name, folder / name, count if name == "darcy" else None)
    start = time.perf_counter()
    train(problem, folder / name / "bundle", device)
    return time.perf_counter() - start


def main(
    device: Device = "cuda",
    training: Annotated[list[str] | None, typer.Option(help="Problems to train.")] = None,
    count: Annotated[int | None, typer.Option(help="Darcy fields to train on.")] = None,
    seconds: Annotated[float, typer.Option(help="Time for each rate.")] = 2.0,
) -> None:
    shipped = bundle_folders(SHIPPED)
    parity = "Inputs", "Decided otherwise", "Largest difference", "Agrees"
    table("Shipped model", *parity)
    passed = [agrees(folder, device) for folder in shipped]

    table("Model", "Batch", "A second, on one CPU core", f"On {device}")
    for folder in shipped:
        time_inference(folder, device, seconds)

    with tempfile.TemporaryDirectory() as scratch:
        names = training or [folder.name for folder in shipped]
        times = {name: time_training(name, Path(scratch), device, count) for name in names}
        table("Problem", f"Seconds to train on {device}")
        for name, elapsed in times.items():
            row(name, f"{elapsed:.0f}")
        table("Model just trained", *parity)
        passed += [agrees(Path(scratch, name, "bundle"), device) for name in names]
    raise typer.Exit(0 if all(passed) else 1)


if __name__ == "__main__":
    typer.run(main)
