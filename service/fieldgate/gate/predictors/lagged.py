"""What each sensor should read, given its past and the other sensors.

The arithmetic is a graph. This has its parameters, the rows of its memory, and the inputs that
depend on which sensors are set aside.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Generic, NamedTuple

import numpy as np

from fieldgate.gate.predictors.level import Level, T, singles
from fieldgate.gate.predictors.precision import Precision
from fieldgate.readers.numbers import Array
from fieldgate.streams.order import OUTAGE


class Row(IntEnum):
    """Of a source's memory, which has a column for each channel."""

    OWN_FORECAST = 0  # from the channel's own past
    FORECAST = 1  # from that of all channels
    BASELINE = 2
    LAST = 3
    FAST = 4
    SLOW = 5
    LAST_MISFIT = 6
    FAST_MISFIT = 7
    SLOW_MISFIT = 8
    NETWORK_BASELINE = 9  # of the error of the channel's own small network
    BIAS = 10
    NOISE = 11
    OWN_ACTIVITY = 12
    ACTIVITY = 13
    ERROR = 14  # as the recurrent autoencoder last estimated it


BASELINE_FRAMES = 300
YOUNG_FRAMES = 60  # a new source's baseline starts as if it had seen so many at the training mean
RATES = np.array([1 / BASELINE_FRAMES, 1, 0.2, 0.03, 1, 0.2, 0.03, 0, 0.1, 0.1, 0, 0])
BASELINES = [Row.BASELINE, Row.NETWORK_BASELINE]
SLOW_ROWS = [*BASELINES, Row.OWN_ACTIVITY, Row.ACTIVITY]
REGULAR = (0.75, 1.34)  # usual steps; the forecasts hold between these
KNEE = 4.0  # standard deviations, at which a feature is half saturated
USUAL_ACTIVITY = 0.034  # the mean square of such a feature, on normal noise
SLOW_ERRORS = 3.0  # how much more an average must show, where its errors are slow
FREE_TRAITS = 6


class View(NamedTuple, Generic[T]):
    """The inputs that follow from a frame's gaps and timing. The batch comes first."""

    directions: T
    corrections: T
    weights: T
    nonlinear: T
    rows: T
    scales: T
    rates: T
    traits: T


class Circumstances(NamedTuple):
    aside: bytes  # a mask of channels
    were_aside: bytes
    steps: float  # since the last frame
    age: int  # frames that the source has sent

    @classmethod
    def of(cls, aside: bytes, were_aside: bytes, steps: float, age: int) -> "Circumstances":
        """Rounded, so that few of them occur."""
        if REGULAR[0] <= steps <= REGULAR[1]:
            steps = 1.0
        elif steps > OUTAGE:
            steps = 2.0 * OUTAGE
        else:
            steps = 2 ** (round(2 * math.log2(max(steps, 0.25))) / 2)
        return cls(aside, were_aside, steps, 1 << min(age, BASELINE_FRAMES).bit_length())


@dataclass(frozen=True)
class Lagged:
    innovations: Precision  # of the errors of the forecast
    own: Array  # (2, 4, channels): both forecasts' weights on a channel's own departures
    basis: Array  # (channels, rank)
    cross: Array  # (4·rank, channels): the weights on all channels' departures, in that basis
    scales: Array  # (10, channels): the usual size of the departures, innovation and misfit changes
    spread: Array  # of each error given the others, measured from the baseline
    anchors: Array  # (3, channels): a reading of zero, and the least and greatest in training
    longest: Array  # run of repeats in training, or infinite for a channel that is not judged
    traits: Array  # (channels, n): what the recurrent autoencoder knows of each channel

    def constants(self, level: Level) -> dict[str, Array]:
        """The inputs of the graph for streams, by name."""
        both = [self.innovations, level.precision]
        rank = max(len(each.right) for each in both)
        padding = [(0, rank - len(each.right)) for each in both]
        pairs = list(zip(both, padding, strict=True))
        arrays = {
            "diagonal": np.stack([each.diagonal[None] for each in both]),
            "left": np.stack([np.pad(each.left, ((0, 0), pad)) for each, pad in pairs]),
            "right": np.stack([np.pad(each.right, (pad, (0, 0))) for each, pad in pairs]),
            "own": self.own,
            "basis": self.basis,
            "cross": self.cross,
            "anchors": self.anchors,
        }
        return singles(arrays) | level.relations._asdict()


def describe(scales: Array, tails: Array, repeats: Array, shape: Array, frames: int) -> Array:
    """Each channel's traits. The last few are free, for training to learn.

    `tails` are three 99.8th percentiles, in usual sizes. `repeats` are the share of readings that
    repeat and their longest run. `shape` is the skewness, and the gap from zero to the least value.
    """
    own = scales[Row.OWN_FORECAST]
    last = scales[Row.LAST]
    columns = [
        np.log(last) / 2 + 1,
        np.log(own / last),
        np.log(scales[6] / own),
        np.log(scales[Row.SLOW]),
        *np.log(tails / 3 + 0.3),
        2 * repeats[0],
        np.log(repeats[1]) / 2,
        np.arcsinh(shape[0]) / 2,
        1 / (1 + np.abs(shape[1])),
        np.full(len(last), np.log(min(frames, 10_000) / 3000)),
        *np.zeros((FREE_TRAITS, len(last))),
    ]
    return np.array(columns).T


def new_memory(count: int) -> Array:
    memory = np.zeros((len(Row), count), np.float32)
    memory[Row.NOISE : Row.ERROR] = USUAL_ACTIVITY
    return memory


def restart(memory: Array, readings: Array, channels: Array | slice = slice(None)) -> None:
    """Forget the recent past, as after an outage. The baseline stays, and stands in for gaps."""
    start = np.where(np.isnan(readings), memory[Row.BASELINE], readings)[channels]
    for row in (Row.OWN_FORECAST, Row.FORECAST, Row.LAST, Row.FAST, Row.SLOW):
        memory[row, channels] = start
    memory[Row.LAST_MISFIT : Row.NETWORK_BASELINE, channels] = 0


class Views:
    """Sensors that are set aside are marginalised out exactly, as is the doubt that they left."""

    def __init__(self, lagged: Lagged, level: Level) -> None:
        self._lagged = lagged
        self._level = level
        kept = 4 + 2**16 // len(lagged.spread)
        self._one = lru_cache(min(kept, 2048))(self._view)

    def __call__(self, batch: Sequence[Circumstances]) -> View[Array]:
        """Where all are alike, the batch has a length of 1."""
        places = {each: place for place, each in enumerate(dict.fromkeys(batch))}
        if len(places) == 1:
            return self._one(batch[0])
        views = list(map(self._one, places))
        width = max(view.corrections.shape[2] for view in views)
        order = [places[each] for each in batch]
        parts = zip(*(_widened(view, width) for view in views), strict=True)
        return View(*(np.concatenate(part)[order] for part in parts))

    def restart(self, memory: Array, readings: Array) -> None:
        """After an outage. Gaps start where the other sensors put them."""
        baseline = memory[Row.BASELINE]
        restart(memory, baseline + self._level.precision.filled(readings - baseline))

    def _view(self, circumstances: Circumstances) -> View[Array]:
        lagged = self._lagged
        aside = np.frombuffer(circumstances.aside, bool)
        were_aside = np.frombuffer(circumstances.were_aside, bool)
        directions, corrections, weights, loosening = self._marginals(aside, were_aside)
        nonlinear = self._level.usable(aside)
        spread = lagged.spread * loosening[1]
        # A gap is filled mostly from the surer estimate: the forecast's, or the baseline's.
        share = lagged.scales[6] / (lagged.scales[6] + spread)
        fills = [aside * (1 - share), aside * share]

        rates = RATES[:, None] * np.ones(len(aside))
        rates[np.subtract(SLOW_ROWS, Row.BASELINE)] = 1 / BASELINE_FRAMES
        young = max(1 / BASELINE_FRAMES, 1 / (circumstances.age + YOUNG_FRAMES))
        rates[0] = young
        rates[Row.NETWORK_BASELINE - Row.BASELINE] = young * (nonlinear & ~aside)
        rates[Row.OWN_ACTIVITY - Row.BASELINE :] *= ~aside

        pace = [math.log(circumstances.steps), YOUNG_FRAMES / (YOUNG_FRAMES + circumstances.age)]
        judged = ~aside & np.isfinite(lagged.longest)
        flags = [~judged, were_aside, np.log(loosening[0]), np.log(spread), nonlinear]
        traits = np.column_stack([*flags, np.tile(pace, (len(aside), 1)), lagged.traits])
        scales = judged * self._scales(circumstances.steps, loosening[0])
        floats = [directions.mT, corrections, weights[:, None]]
        # What the missing neighbours would have explained is slow, and does not average out.
        unexplained = np.sqrt(1 - loosening.max(0).clip(1) ** -2)
        unexplained[self._level.nonlinear & ~nonlinear] = 1
        trust = 1 / (1 + SLOW_ERRORS * unexplained)
        floats += [np.stack([*fills, judged, spread, trust]), scales, rates, traits]
        arrays = [np.ascontiguousarray(each[None], np.float32) for each in floats]
        return View._make([*arrays[:3], nonlinear[None, None], *arrays[3:]])

    def _marginals(self, aside: Array, were_aside: Array) -> tuple[Array, Array, Array, Array]:
        """Of the innovations, and of the levels."""
        lagged = self._lagged
        now = np.flatnonzero(aside)
        before = np.flatnonzero(were_aside)
        count = len(aside)
        directions = np.zeros((2, max(1, len(now) + len(before)), count))
        directions[:, range(len(now)), now] = 1
        # An estimate's error in the last frame has spread through the forecast.
        echoes = directions[0, len(now) : len(now) + len(before)]
        echoes[:] = lagged.basis[before] @ lagged.cross.reshape(4, -1, count).sum(0)
        echoes[range(len(before)), before] += 1 + lagged.own[1][:, before].sum(0)
        priors = np.append(np.zeros(len(now)), lagged.spread[before] ** -2)

        corrections = np.zeros(directions.shape)
        weights = np.empty((2, count))
        loosening = np.empty((2, count))
        cases = [
            (lagged.innovations, len(priors), lagged.scales[6]),
            (self._level.precision, len(now), lagged.spread),
        ]
        for row, (precision, used, spread) in enumerate(cases):
            marginal = precision.without(directions[row, :used], priors[:used], now, spread)
            weights[row], corrections[row, :used], loosening[row] = marginal
        return directions, corrections, weights, loosening

    def _scales(self, steps: float, loosening: Array) -> Array:
        """What turns each residual into a feature, in the order of the graph's."""
        sizes = self._lagged.scales.copy()
        change = sizes[Row.LAST].copy()
        sizes[6] *= loosening
        # A forecast is for one step, and misses the change over the rest.
        forecasts = [Row.OWN_FORECAST, Row.FORECAST, 6]
        sizes[forecasts] = np.hypot(sizes[forecasts], (steps - 1) * change)
        sizes[[Row.LAST, Row.FAST]] *= max(steps, 1)
        sizes[7:9] *= max(steps, 1) ** 0.5
        ones = np.ones(len(change))
        fine = [*sizes, ones, ones]  # the misfit, and the equations' misfit
        coarse = [10 * sizes[Row.OWN_FORECAST], 10 * sizes[6], 10 * ones]
        anchors = [change, ones / 3, ones / 3]
        repeats = [ones, self._lagged.longest / 3]
        scales: Array = 1 / (KNEE * np.array([*fine, *coarse, *anchors, *repeats]))
        return scales


def _widened(view: View[Array], width: int) -> View[Array]:
    more = width - view.corrections.shape[2]
    if not more:
        return view
    zeros = np.zeros((1, 2, more, view.corrections.shape[3]), np.float32)
    return view._replace(
        directions=np.concatenate([view.directions, zeros.mT], 3),
        corrections=np.concatenate([view.corrections, zeros], 2),
    )
