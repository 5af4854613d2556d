"""The field trial: train on the start of a measured recording, and then run for months.

Each other method's margin is set on the judged frames themselves, so that it stops no more sound
frames than the attended gate did. A fault counts as named by it if its sensor is flagged at all.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
import typer
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.streams.cases import Case
from benchmarks.streams.peers import PEERS, Peer
from benchmarks.tables import row, table
from fieldgate import Gate

LENGTH = 48  # frames of a passing fault
SPACING = 200
SET_ASIDE = ("etth1", "turbine")  # until the design was fixed
RIVER = ["temp", "cond", "ph", "do"]

# Each takes the true readings, and the sensor's standard deviation in training with a random sign.
Faults = dict[str, Callable[[NDArray, float, Generator], NDArray]]
FAULTS: Faults = {
    "spike": lambda true, size, rng: true[:1] + 2 * size,
    "bias": lambda true, size, rng: true + size,
    "drift": lambda true, size, rng: true + 2 * size * np.arange(1, LENGTH + 1) / LENGTH,
    "frozen": lambda true, size, rng: np.full(LENGTH, true[0]),
    "noise": lambda true, size, rng: true + size / 2 * rng.normal(size=LENGTH),
}
UNTRAINED_FAULTS: Faults = {
    "intermittent": lambda true, size, rng: true + 2 * size * (rng.random(LENGTH) < 0.5),
    "slow wave": lambda true, size, rng: true + 1.5 * size * np.sin(np.arange(LENGTH) / 4),
    "coarse": lambda true, size, rng: size * np.round(true / size),
    "reversed": lambda true, size, rng: true[::-1],
    "staircase": lambda true, size, rng: true + size / 2 * (1 + np.arange(LENGTH) // 12),
}


class Watched(NamedTuple):
    stopped: NDArray  # frames
    blamed: NDArray  # (frames, sensors)
    actions: int = 0


Watch = Callable[[pd.DataFrame, bool], Watched]


def recordings(data: Path) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Each has its times in column t, and then its sensors."""
    air = _read(data, "changping")
    river = _sound(_read(data, "logan").query("site == 'MainStreet'"))
    for name, whole, cut, end in [
        ("changping", air, 8760, None),
        ("changping-spring", air, 2200, 11_000),
        ("etth1", _read(data, "ETTh1"), 8760, None),
        ("turbine", _read(data, "turbine"), 7411, None),
        ("logan", river[35_019:], 35_029, None),
        ("logan-winter", river[70_048:], 8000, None),
    ]:
        yield name, whole[:cut].reset_index(drop=True), whole[cut:end].reset_index(drop=True)


def _read(data: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(data / f"months/{name}.csv.gz").rename(columns={"time": "t", "date": "t"})


def _sound(river: pd.DataFrame) -> pd.DataFrame:
    return river[["t"]].assign(**{k: river[k].mask(river[f"{k}_bad"] > 0) for k in RIVER})


def _live(frames: pd.DataFrame) -> NDArray:
    return frames.iloc[:, 1:].notna().mean(axis=1).to_numpy() >= 0.5


def with_gate(gate: Gate) -> Watch:
    """An operator who attends accepts the plant once 80 of the last 100 frames were stopped."""

    def watch(frames: pd.DataFrame, attended: bool) -> Watched:
        stream = gate.stream()
        live = _live(frames)
        stopped = np.zeros(len(frames), bool)
        first = np.full(len(frames), None)
        actions = 0
        since = 0
        for start in range(0, len(frames), 50):
            part = frames[start : start + 50]
            for k, verdict in enumerate(stream.extend(part.iloc[:, 1:], part.t.tolist()), start):
                stopped[k] = verdict.decision != "accepted" and live[k]
                if verdict.decision == "physics violation" and verdict.suspects:
                    first[k] = verdict.suspects[0].sensor
            end = start + len(part)
            if attended and stopped[max(since, end - 100) : end].sum() >= 80:
                stream.accept()
                actions += 1
                since = end
        return Watched(stopped, first[:, None] == frames.columns[1:].to_numpy(), actions)

    return watch


def with_peer(peer: Peer, later: pd.DataFrame, rate: float) -> Watch:
    def watch(frames: pd.DataFrame, attended: bool) -> Watched:
        flags = peer.flags(frames, high)
        return Watched(flags.any(1) & _live(frames), flags)

    low = 0.25
    high = 16.0
    for _ in range(7):
        margin = (low * high) ** 0.5
        if (peer.flags(later, margin).any(1) & _live(later)).mean() > rate:
            low = margin
        else:
            high = margin
    return watch


def with_faults(
    past: pd.DataFrame, later: pd.DataFrame, faults: Faults, rng: Generator
) -> tuple[pd.DataFrame, list[tuple[slice, int]]]:
    """The faulty frames, and each fault's rows and sensor."""
    names = list(past.columns[1:])
    faulty = later.astype(dict.fromkeys(names, float))
    placed = []
    for number, start in enumerate(range(100, len(later) - LENGTH, SPACING)):
        name = rng.choice(names)
        true = faulty[name].to_numpy()[start : start + LENGTH]
        if np.isnan(true).any() or len(np.unique(true)) < 6:
            continue
        damage = list(faults.values())[number % len(faults)]
        wrong = damage(true, rng.choice([-1, 1]) * past[name].std(), rng)
        faulty.loc[start : start + len(wrong) - 1, name] = wrong
        placed.append((slice(start, start + len(wrong)), names.index(name)))
    return faulty, placed


def passing_faults(
    watch: Watch, past: pd.DataFrame, later: pd.DataFrame, faults: Faults, rng: Generator
) -> tuple[float, float]:
    """The share of faults whose sensor was blamed, and of their frames in which it was."""
    faulty, placed = with_faults(past, later, faults, rng)
    blamed = watch(faulty, True).blamed
    hits = [blamed[place] for place in placed]
    lasting = [hit.mean() for hit in hits if len(hit) > 1]
    return float(np.mean([hit.any() for hit in hits])), float(np.mean(lasting))


def lasting_faults(watch: Watch, past: pd.DataFrame, later: pd.DataFrame, rng: Generator) -> float:
    """The share of frames accepted while a sensor is off by five standard deviations.

    Nobody attends, and every second fault begins during an outage.
    """
    accepted = []
    for number, name in enumerate(rng.choice(past.columns[1:], 4, replace=False)):
        faulty = later[:1500].astype({name: float})
        faulty.loc[300:, name] += rng.choice([-5, 5]) * past[name].std()
        faulty = faulty.drop(range(280, 300) if number % 2 else [])
        judged = (faulty.index >= 310) & faulty[name].notna() & _live(faulty)
        accepted.append(np.mean(~watch(faulty, False).stopped[judged]))
    return float(np.mean(accepted))


def figures(watch: Watch, past: pd.DataFrame, later: pd.DataFrame) -> dict[str, float]:
    rng = np.random.default_rng(0)
    attended = watch(later, True)
    named, frames = passing_faults(watch, past, later, FAULTS, rng)
    lasting = lasting_faults(watch, past, later, rng)
    return {
        "Stopped, alone": watch(later, False).stopped.mean(),
        "Stopped, attended": attended.stopped.mean(),
        "Actions in 10,000": 1e4 * attended.actions / len(later),
        "Faults named": named,
        "Their frames named": frames,
        "Lasting fault accepted": lasting,
        "Untrained kinds named": passing_faults(watch, past, later, UNTRAINED_FAULTS, rng)[0],
    }


def condemned(gate: Gate, data: Path) -> None:
    """Logan's own faults, which its technicians marked, in the years after the training year."""
    table("Logan site", "Condemned frames", "Stopped", "Other frames stopped")
    river = _read(data, "logan")
    start = river.query("site == 'MainStreet'").t.iloc[70_048]
    for site, frames in river[river.t >= start].groupby("site"):
        live = _live(frames[["t", *RIVER]])
        bad = (frames[[f"{name}_bad" for name in RIVER]] > 0).any(axis=1).to_numpy()
        stopped = with_gate(gate)(frames[["t", *RIVER]], False).stopped
        row(
            site, f"{(bad & live).sum():,}", stopped[bad & live].mean(), stopped[~bad & live].mean()
        )


def _print(title: str, rows: pd.DataFrame) -> None:
    table(title, *rows.columns)
    for name, cells in rows.iterrows():
        row(name, *(f"{v:.1f}" if k.startswith("Actions") else v for k, v in cells.items()))


def main(
    data: Annotated[Path, typer.Option(envvar="FIELDGATE_TEST_DATA")], peers: bool = True
) -> None:
    found = {}
    for name, past, later in recordings(data):
        gate = Case(past, []).gate()
        found["fieldgate", name] = figures(with_gate(gate), past, later)
        rate = found["fieldgate", name]["Stopped, attended"]
        for title, method in PEERS.items() if peers else ():
            found[title, name] = figures(with_peer(method(past), later, rate), past, later)
        if name == "logan":
            condemned(gate, data)
    results = pd.DataFrame(found).T
    ours = results.loc["fieldgate"]
    _print("Recording", ours)
    _print(
        "Mean", ours.groupby(ours.index.isin(SET_ASIDE)).mean().set_axis(["Design", "Set aside"])
    )
    _print("Mean of all", results.groupby(level=0, sort=False).mean())


if __name__ == "__main__":
    typer.run(main)
