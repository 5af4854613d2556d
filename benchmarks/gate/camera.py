"""A simulated thermal camera of 512×640 pixels: training time and memory, speed, and hot pixels."""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import typer
from numpy.typing import NDArray

import fieldgate
from benchmarks.tables import row, table
from fieldgate_training.train import train

NOISE = 0.05  # °C
PROBLEM = 'kind = "gate"\nname = "camera"\n[data]\npath = "frames.npz"\nfield = "frames"\n'


def frames(
    count: int, shape: tuple[int, int], rng: np.random.Generator
) -> tuple[NDArray[np.float32], NDArray[np.str_]]:
    """A machine with sharp edges warms and cools, and three warm spots move. Each pixel has a
    gain and an offset of its own. The label is the side of the largest spot.
    """
    y, x = (np.linspace(0, 1, side, dtype=np.float32) for side in shape)
    fixed = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    machine = np.outer(abs(y - 0.6) < 0.15, abs(x - 0.5) < 0.3)
    made, sides = np.empty((count, *shape), np.float32), rng.choice(["left", "right"], count)
    for frame, side in zip(made, sides, strict=True):
        frame[:] = rng.normal(22, 2) + rng.uniform(5, 25) * machine
        across = [rng.uniform(0.1, 0.4) + 0.5 * (side == "right"), *rng.random(2)]
        for col, width in zip(across, (0.1, 0.03, 0.02), strict=True):
            spot = np.exp(-(((y - rng.random()) / width) ** 2)), np.exp(-(((x - col) / width) ** 2))
            frame += rng.uniform(4, 10) * np.outer(*spot)
        frame *= 1 + 0.005 * fixed[0]
        frame += 0.2 * fixed[1] + NOISE * rng.standard_normal(shape, np.float32)
    return made, sides


def main(rows: int = 512, cols: int = 640, count: int = 600, labels: bool = True) -> None:
    rng = np.random.default_rng(7)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        np.savez(
            folder / "frames.npz",
            **dict(zip(("frames", "side"), frames(count, (rows, cols), rng), strict=True)),
        )
        (folder / "camera.toml").write_text(PROBLEM + 'label = "side"' * labels)
        start = time.process_time()
        train(folder / "camera.toml", folder / "bundle")
        seconds = time.process_time() - start
        gate = fieldgate.load(folder / "bundle", threads=1)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    size = sum(map(len, gate.bundle.files.values())) / 1e6
    print(
        f"Trained in {seconds:.0f} s of CPU time and {memory:.1f} GiB; the bundle is {size:.0f} MB."
    )

    clean = frames(50, (rows, cols), rng)[0]
    hot, pixels = clean.copy(), rng.integers((rows, cols), size=(len(clean), 2))
    hot[(range(len(clean)), *pixels.T)] += 20 * NOISE
    gappy = np.where(rng.random((rows, cols)) < 0.001, np.nan, clean)
    table("Frames", "Accepted", "The hot pixel alone is named", "ms a frame")
    for name, case in {"Clean": clean, "One hot pixel": hot, "0.1% missing": gappy}.items():
        verdicts, times = [], []
        for frame in case:
            start = time.process_time()
            verdicts.append(gate.classify(frame))
            times.append(time.process_time() - start)
        named = [[[s.row, s.col] for s in verdict.suspects] for verdict in verdicts]
        right = np.mean(
            [each == [pixel] for each, pixel in zip(named, pixels.tolist(), strict=True)]
        )
        accepted = np.mean([verdict.decision == "accepted" for verdict in verdicts])
        row(name, accepted, right if case is hot else "-", f"{1e3 * np.median(times):.1f}")


if __name__ == "__main__":
    typer.run(main)
