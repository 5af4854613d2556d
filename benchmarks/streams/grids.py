"""Grids in a stream: faults that one Darcy field cannot show, and ERA5's later days."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from numpy.typing import NDArray

import fieldgate
from benchmarks.gate.outside_data import ERA5_TRAINING
from benchmarks.tables import row, table
from fieldgate import Gate, Verdict
from fieldgate_training.problems import darcy
from fieldgate_training.train import train

TRIALS, BEFORE, FAULTY, AFTER = 200, 3, 12, 5  # runs, and their frames
SEEDS = (0, 101, 102)
GAINS = (0.25, 0.5, 0.8, 1.2, 2)
PROBLEM = 'kind = "gate"\nname = "case"\n[data]\npath = "case.npz"\nfield = "u"\ntime = "t"\n'


def trained(seed: int, **arrays: NDArray) -> Gate:
    with tempfile.TemporaryDirectory() as name, contextlib.redirect_stdout(io.StringIO()):
        np.savez(Path(name, "case.npz"), **arrays)
        (problem := Path(name, "case.toml")).write_text(PROBLEM)
        train(problem, Path(name, "bundle"), seed=seed)
        return fieldgate.load(Path(name, "bundle"))


def followed(gate: Gate, fields: NDArray) -> list[Verdict]:
    return gate.run(None, np.arange(len(fields)), fields)[1]


def stopped(verdicts: list[Verdict]) -> float:
    return float(np.mean([verdict.decision != "accepted" for verdict in verdicts]))


def dead(fields: NDArray, row: int, col: int) -> NDArray:
    fields = fields.copy()
    fields[:, row, col] = 0
    return fields


def darcy_faults(rng: np.random.Generator) -> dict[str, Callable[[NDArray], NDArray]]:
    """Each takes the fields of a run from the start of its fault."""
    last = darcy.CELLS - 1
    creep = np.linspace(1, 0.8, FAULTY + 1)[1:, None, None]
    return {
        "None": lambda u: u,
        **{f"Every gain steps to {gain}": partial(np.multiply, gain) for gain in GAINS},
        f"Every gain falls to 0.8 over {FAULTY} frames": lambda u: creep * u,
        "Soft saturation, 0.1 tanh(u/0.1)": lambda u: 0.1 * np.tanh(u / 0.1),
        "A dead sensor on the edge": lambda u: dead(u, 0, rng.integers(1, last)),
        "A dead sensor in a corner": lambda u: dead(u, *rng.choice([0, last], 2)),
        "The feed freezes": lambda u: u[[0] * len(u)],
    }


def on_darcy(gate: Gate, rng: np.random.Generator) -> None:
    """Stopped frames are those that stage 1 rejects. Wrong labels are a share of all frames."""
    runs = (darcy.slow_run(BEFORE + FAULTY + AFTER, rng) for _ in range(TRIALS))
    sound, _, truth = map(np.array, zip(*runs, strict=True))
    lasting = np.s_[:, BEFORE : BEFORE + FAULTY]

    def outcomes(judged: Iterable[list[Verdict]]) -> tuple[NDArray, NDArray]:
        verdicts = list(judged)
        stops = np.array([[v.uncertainty is None for v in run] for run in verdicts])
        return stops, np.array([[v.label or "" for v in run] for run in verdicts])

    def wrong(labels: NDArray) -> float:
        return float(np.mean((labels != "") & (labels != truth[lasting])))

    table(
        "Darcy",
        *("Alone: stopped", "Alone: wrong labels", "Stream: first frame stopped"),
        *("Stream: later frames stopped", "Stream: wrong labels", "Stopped after the fault"),
    )
    for title, fault in darcy_faults(rng).items():
        fields = sound.copy()
        fields[lasting] = [fault(run) for run in sound[lasting]]
        stops, labels = outcomes(map(gate.classify, fields[lasting]))
        alone = float(stops.mean()), wrong(labels)
        stops, labels = outcomes(followed(gate, run) for run in fields)
        first, later = stops[:, BEFORE].mean(), stops[lasting][:, 1:].mean()
        after = stops[:, BEFORE + FAULTY + 1 :].mean()
        row(title, *alone, float(first), float(later), wrong(labels[lasting]), float(after))


def mishaps(gate: Gate, rng: np.random.Generator) -> None:
    """The gain is halved from frame 5 to 29, and something else befalls frames 10 to 19."""
    frames = np.arange(35)
    cases = {
        "Ten frames are lost": (np.delete(frames, np.s_[10:20]), 1),
        "The first five are sent again": (np.insert(frames, 20, frames[:5]), 1),
        "Ten frames are all gaps": (frames, np.nan),
        "Ten frames are all zeros": (frames, 0),
        "The gain halves again for ten frames": (frames, 0.5),
    }
    runs = [darcy.slow_run(len(frames), rng).pressure for _ in range(TRIALS // 2)]
    table("While the gain is halved", "Accepted", "Stopped after the fault")
    for title, (sent, factor) in cases.items():
        gains = np.repeat([1, 0.5, 0.5 * factor, 0.5, 1], [5, 5, 10, 10, 5])[:, None, None]
        judged = [gate.run(None, sent, (gains * run)[sent])[1] for run in runs]
        during = [verdict for run in judged for verdict in run[5:-5]]
        after = [verdict.uncertainty is None for run in judged for verdict in run[-5:]]
        row(title, 1 - stopped(during), float(np.mean(after)))


def on_era5(data: Path, seed: int, rng: np.random.Generator) -> None:
    frames = np.load(data / "streams" / "era5_uk_t2m.npz")["t2m"].astype(np.float64)
    gate = trained(seed, u=frames[:ERA5_TRAINING], t=np.arange(float(ERA5_TRAINING)))
    later, caught = frames[ERA5_TRAINING:], []
    for _ in range(20):
        start, cell = rng.integers(len(later) - 10), tuple(rng.integers(later.shape[1:]))
        run = later[start : start + 10].copy()
        run[(slice(5, None), *cell)] += 0.5
        caught += [
            bool(v.suspects) and (v.suspects[0].row, v.suspects[0].col) == cell
            for v in followed(gate, run)[5:]
        ]
    verdicts = followed(gate, later)
    violations = float(np.mean([verdict.decision == "physics violation" for verdict in verdicts]))
    row(seed, stopped(verdicts), violations, float(np.mean(caught)))


def main(
    model: str = "darcy",
    data: Annotated[Path | None, typer.Option(envvar="FIELDGATE_TEST_DATA")] = None,
) -> None:
    gate = fieldgate.load(model, threads=1)
    on_darcy(gate, np.random.default_rng(32))
    mishaps(gate, np.random.default_rng(33))
    if data:
        table("ERA5: training seed", "Stopped", "As violations", "A bias of 0.5 K named first")
        for seed in SEEDS:
            on_era5(data, seed, np.random.default_rng(31))


if __name__ == "__main__":
    typer.run(main)
