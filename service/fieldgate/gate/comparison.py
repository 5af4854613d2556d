"""Two gates on one sound recording: their false alarms, and the smallest bias that each catches."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fieldgate.decision import Decision, Fault
from fieldgate.errors import InputError
from fieldgate.gate.model import Gate
from fieldgate.gate.verdict import Verdict
from fieldgate.readers.numbers import Array
from fieldgate.reports.faults import LASTING_FRAMES
from fieldgate.streams.log import Log
from fieldgate.streams.order import Action
from fieldgate.streams.source import Source

TRIALS = 7  # of each sensor, at places spread over the recording
SIZES = 2 ** np.linspace(-7, 3.5, 15)  # standard deviations; four bisections settle among them
FEWEST_FRAMES = 100
MOST_CELLS = 8  # of a grid, on which faults are tried
# A gate is clearly worse if it needs a fault so many times as large in most trials,
CLEARLY = 2.0
MOST = 0.75
ALARM_MARGIN = 0.02  # or stops so many times as many frames, and this share more


class Recording(NamedTuple):
    source: str | None
    times: Array | None  # None where frames are judged alone
    frames: Array


class Trial(NamedTuple):
    history: bytes | None
    times: Array | None
    frames: Array
    named: set[str]  # at its end, with no fault put in


@dataclass
class Figures:
    frames: int
    false_alarms: float
    # By sensor and trial, in its unit. It is infinite if none was caught, and NaN if not tried.
    smallest: dict[str, Array]

    def usual(self, sensor: str) -> float:
        sizes = self.smallest.get(sensor, np.array([math.inf]))
        tried = sizes[~np.isnan(sizes)]
        return float(np.quantile(tried, 0.5, method="higher")) if len(tried) else math.nan


@dataclass
class Comparison:
    old: Figures
    new: Figures

    @property
    def sensors(self) -> list[str]:
        return list(self.old.smallest | self.new.smallest)

    @property
    def cries_wolf(self) -> bool:
        return self.new.false_alarms > CLEARLY * self.old.false_alarms + ALARM_MARGIN

    def is_blinder(self, sensor: str) -> bool:
        never = np.full(TRIALS, math.inf)
        old = self.old.smallest.get(sensor, never)
        new = self.new.smallest.get(sensor, never)
        both = np.isfinite(old) & ~np.isnan(new)
        return bool(both.sum() > TRIALS / 3 and np.mean(new[both] > CLEARLY * old[both]) >= MOST)

    @property
    def is_worse(self) -> bool:
        return self.cries_wolf or any(map(self.is_blinder, self.sensors))


def compared(
    gates: Sequence[Gate],
    recordings: Sequence[Sequence[Recording]],
    logs: Sequence[Log],
    most_sensors: float = math.inf,
) -> Comparison:
    """Each is of the old gate and then of the new. Both meet faults of the same sizes."""
    spreads = _spreads(gates[1]) | _spreads(gates[0])
    tried = list(spreads)[:: max(1, math.ceil(len(spreads) / most_sensors))]
    figures = []
    for gate, own, log in zip(gates, recordings, logs, strict=True):
        stopped, trials = _sound_run(gate, own, log)
        smallest = {
            name: _smallest(gate, trials, name, index, spreads[name])
            for name, index in _sensors(gate).items()
            if name in tried
        }
        figures.append(Figures(len(stopped), float(np.mean(stopped)), smallest))
    return Comparison(*figures)


def _sensors(gate: Gate) -> dict[str, int]:
    """Those on which a bias means something, with their places in a flat frame."""
    layout = gate.manifest.layout
    if channels := gate.channels:
        indices = np.flatnonzero(~(channels.unlearned | channels.settings | channels.counters))
    else:
        size = math.prod(layout.shape)
        indices = np.sort(np.random.default_rng(0).permutation(size)[:MOST_CELLS])
    return {layout.sensor(index): index for index in indices.tolist()}


def _spreads(gate: Gate) -> dict[str, float]:
    spread = gate.manifest.spread
    cells = math.prod(gate.manifest.layout.shape) // len(spread)
    return {name: spread[index // cells] for name, index in _sensors(gate).items()}


def _sound_run(
    gate: Gate, recordings: Sequence[Recording], log: Log
) -> tuple[list[bool], list[Trial]]:
    """Whether each frame that could be judged was stopped, and the places to try faults at."""
    total = sum(len(each.frames) for each in recordings)
    places = (np.arange(1, TRIALS + 1) * total) // (TRIALS + 1)
    stopped = []
    trials = []
    for name, times, frames in recordings:
        length = 1 if times is None else LASTING_FRAMES
        own = places[(places >= 0) & (places < len(frames))]
        starts = own.clip(0, max(0, len(frames) - length)).tolist()
        places = places - len(frames)
        source = Source(gate, log.of(name))
        for number, (start, stop) in enumerate(pairwise([0, *starts, len(frames)])):
            if number:
                part = slice(start, start + length)
                trials.append(_trial(gate, source.history, _cut(times, part), frames[part]))
            for part in _slices(start, stop):
                if times is None:
                    verdicts = gate.verdicts(frames[part])
                else:
                    verdicts = source.run(times[part], frames[part], False, False)
                stopped += _stopped(verdicts)
    if len(stopped) < FEWEST_FRAMES:
        raise InputError(
            f"a comparison needs {FEWEST_FRAMES} frames that can be judged; "
            f"{gate.manifest.name} found {len(stopped)}"
        )
    return stopped, trials


def _slices(start: int, stop: int) -> Iterator[slice]:
    return (slice(*ends) for ends in pairwise([*range(start, stop, 1024), stop]))


def _cut(times: Array | None, part: slice) -> Array | None:
    return None if times is None else times[part]


def _stopped(verdicts: Iterable[Verdict]) -> list[bool]:
    """A frame whose label is unsure has passed, and one that has no score was not judged."""
    judged = (each for each in verdicts if each.physics.score is not None)
    return [each.decision is not Decision.ACCEPTED and not each.uncertainty for each in judged]


def _trial(gate: Gate, history: bytes | None, times: Array | None, frames: Array) -> Trial:
    """The recording is sound, so an operator would have accepted whatever the gate holds."""
    if history and any(status.held for status in gate.status(history, sound=False)):
        history = gate.act(history, Action.ACCEPT)
    trial = Trial(history, times, frames, set())
    return trial._replace(named=_named(gate, trial, frames))


def _named(gate: Gate, trial: Trial, frames: Array) -> set[str]:
    explain = bool(gate.manifest.grid)  # or it names nobody
    if trial.times is None:
        verdicts = gate.verdicts(frames, explain)
    else:
        verdicts = gate.run(trial.history, trial.times, frames, explain)[1]
    suspects = verdicts[-1].suspects if verdicts[-1].decision is not Decision.ACCEPTED else []
    return {each.sensor for each in suspects if each.fault is not Fault.UNFAMILIAR}


def _smallest(gate: Gate, trials: list[Trial], name: str, index: int, spread: float) -> Array:
    """A bias is caught if its sensor is still named at its last frame."""
    sizes = np.append(SIZES * spread, math.inf)
    found = np.full(TRIALS, math.nan)
    holds = gate.channels and gate.channels.carried[index]
    for number, trial in enumerate(trials):
        readings = trial.frames.reshape(len(trial.frames), -1)[:, index]
        if name in trial.named or np.isnan(readings if holds else readings[-1]).all():
            continue
        low = 0
        high = len(SIZES)
        while low < high:
            middle = (low + high) // 2
            faulty = trial.frames.copy()
            faulty.reshape(len(faulty), -1)[:, index] += (-1) ** number * sizes[middle]
            if name in _named(gate, trial, faulty):
                high = middle
            else:
                low = middle + 1
        found[number] = sizes[low]
    return found
