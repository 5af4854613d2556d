"""The scores of named sensors' frames that are judged alone, and the suspects behind them."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fieldgate.gate.checks.equations import Balances
from fieldgate.gate.parameters import FRAME, Parameters, required
from fieldgate.gate.predictors.precision import Marginal
from fieldgate.gate.suspects import Isolation, isolate
from fieldgate.readers.numbers import Array
from fieldgate.runtime import Device, Graph

LIMIT = 4.0  # standard deviations: about what a score of 1 stands for
TIE = 6.0  # in χ²: sensors that explain a frame so nearly alike cannot be told apart
NUDGE = 0.01
MOST_SUSPECTS = 10


class Diagnosis(NamedTuple):
    expected: Array  # by sensor, in its own unit
    spread: Array
    suspects: list[int]  # worst first
    ties: int = 0
    explains: bool = False
    equation: int | None = None  # the one that is most broken


class FrameChecks:
    """`values` are channels, and `readings` the same frames by sensor. Both have NaN for gaps."""

    def __init__(
        self,
        parameters: Parameters,
        files: Mapping[str, bytes],
        device: Device,
        balances: Balances | None,
        threshold: float,
    ) -> None:
        assert parameters.frame_limits
        self._channels = parameters.channels
        self._level = parameters.level
        self._precision = parameters.level.precision
        self._limits = parameters.frame_limits
        self._balances = balances
        self._threshold = threshold
        self._graph = Graph(required(files, FRAME), device, threads=1)
        constants = self._limits.constants(self._level)
        self._constants = {name: constants[name] for name in self._graph.inputs[1:]}
        self._count = len(self._level.spread)
        self._marginal = lru_cache(4 + 2**16 // self._count)(self._without)

    def assess(self, values: Array, readings: Array) -> tuple[Array, Array | None, Array]:
        """The values with their gaps filled, the gaps if there are any, and the scores."""
        gaps = np.isnan(values)
        if not np.count_nonzero(gaps):
            return values, None, self._scores(values, readings, None).max(1)
        filled = np.nan_to_num(values)
        for row in np.flatnonzero(gaps.any(1)):
            filled[row] -= self._errors(filled[row], gaps[row])[0] * gaps[row]
        return filled, gaps, self._scores(filled, readings, gaps).max(1)

    def distances(self, values: Array) -> list[float]:
        distances: list[float] = np.sqrt(np.abs(self._run(values)[1][:, 0])).tolist()
        return distances

    def diagnose(self, filled: Array, readings: Array, score: float) -> Diagnosis:
        """First by all the evidence. In an unfamiliar frame, only the equations can be trusted."""
        channels = self._channels
        gaps = channels.by_channel(np.isnan(readings) & ~channels.unlearned)
        if score <= self._threshold:
            return Diagnosis(*self._expected(filled, gaps, {}), [])
        broken = np.abs(self._equations(readings[None])[0])
        equation = int(broken.argmax()) if broken.max(initial=0) > self._threshold else None
        mended, ties, after = self._search(filled, readings, gaps, statistical=True)
        # A gross fault is one even where the rest of the frame is a little odd.
        explains = bool(mended) and after <= max(self._threshold, score / 5)
        if equation is not None and after > self._threshold:
            mended, ties, after = self._search(filled, readings, gaps, statistical=False)
        expected = self._expected(filled, gaps, mended if explains or equation is not None else {})
        oddest = int(np.abs(self._precision(filled) / np.sqrt(self._precision.own)).argmax())
        named = [*mended, *ties] if mended and (explains or equation is not None) else [oddest]
        suspects = list(dict.fromkeys(channels.sensors[named].tolist()))
        tied = len(suspects) - len(set(channels.sensors[list(mended) or named].tolist()))
        return Diagnosis(*expected, suspects, max(tied, 0), explains, equation)

    def _run(self, values: Array) -> list[Array]:
        singles = values.astype(np.float32)
        if self._constants:
            return self._graph.run({"readings": singles, **self._constants})
        return self._graph(singles)

    def _scores(self, filled: Array, readings: Array, gaps: Array | None) -> Array:
        misfits, distance = self._run(filled)
        if gaps is not None:
            for row in np.flatnonzero(gaps.any(1)):
                misfits[row, : self._count] *= self._marginal(gaps[row].tobytes()).loosening
            misfits *= np.hstack([~gaps, self._level.usable(gaps) & ~gaps])
        parts = [np.abs(misfits), np.sqrt(np.abs(distance))]
        if self._balances:
            parts.append(np.abs(self._equations(readings)))
        return np.concatenate(parts, 1)

    def _equations(self, readings: Array) -> Array:
        if not self._balances:
            return np.zeros((len(readings), 0))
        unknown = np.full(readings.shape, np.nan)
        misfit: Array = self._balances.residuals(readings, unknown, unknown[:, :1])[0]
        return misfit / self._limits.equations

    def _without(self, mask: bytes) -> Marginal:
        aside = np.flatnonzero(np.frombuffer(mask, bool))
        directions = (aside[:, None] == np.arange(self._count)).astype(float)
        return self._precision.without(directions, np.zeros(len(aside)), aside, self._level.spread)

    def _errors(self, values: Array, aside: Array) -> tuple[Array, Array]:
        """Of each channel given those that are not set aside, and how much looser that makes it."""
        marginal = self._marginal(aside.tobytes())
        pulls = self._precision(values)
        return pulls * marginal.weights - pulls[aside] @ marginal.corrections, marginal.loosening

    def _expected(
        self, filled: Array, gaps: Array, mended: dict[int, float]
    ) -> tuple[Array, Array]:
        aside = gaps.copy()
        aside[list(mended)] = True
        errors, loosening = self._errors(filled, aside)
        values = filled - errors
        values[list(mended)] = list(mended.values())
        spread = self._channels.by_sensor(self._level.spread * loosening) * self._channels.unit
        return self._channels.decode(values), spread

    def _search(
        self, filled: Array, readings: Array, gaps: Array, statistical: bool
    ) -> tuple[dict[int, float], list[int], float]:
        """The suspects' mended values, the channels that tie with them, and the score without them.

        The equations and the small networks are made linear anew at each mended frame.
        """
        networks = statistical and (self._level.usable(gaps) & ~gaps).any()
        point = filled
        if networks:
            points, scores = self._each_mended(filled, readings, gaps)
            best, *rivals = np.argsort(scores).tolist()
            point = points[best]
            if scores[best] <= self._threshold:
                ties = [each for each in rivals if scores[each] <= self._threshold]
                return {best: point.item(best)}, ties, scores.item(best)
        curved = bool(self._balances) or networks
        for attempt in range(3 if curved else 1):
            misfits, slopes = np.zeros(0), np.zeros((0, self._count))
            if attempt or networks or not statistical:
                misfits, slopes = self._linearised(point, gaps, statistical)
            misfits = misfits + slopes @ (filled - point)
            own = statistical * self._precision.own
            deviation = (own + np.square(slopes).sum(0) + 1e-12) ** -0.5
            residuals = (statistical * self._precision(filled) + misfits @ slopes) * deviation
            tolerated = np.square(self._limits.sensors[0] * own) + LIMIT**2 * np.square(slopes).sum(
                0
            )
            weights = 1 / (np.sqrt(tolerated + 1e-9) * deviation)

            def column(channel: int, slopes: Array = slopes, deviation: Array = deviation) -> Array:
                pulls = statistical * self._precision(np.eye(1, self._count, channel)[0])
                scaled: Array = (
                    (pulls + slopes[:, channel] @ slopes) * deviation * deviation[channel]
                )
                scaled[channel] += 1e-6
                return scaled

            most = min(MOST_SUSPECTS, max(1, self._count // 4))
            (found,) = isolate(
                residuals[None],
                weights[None],
                column,
                lambda _: 0.8 * self._threshold,
                most,
                ~gaps[None],
            )
            point = filled.copy()
            point[found.sensors] -= found.errors[found.sensors] * deviation[found.sensors]
        mended = {channel: point.item(channel) for channel in found.sensors}
        point -= self._errors(point, gaps)[0] * gaps
        after = self._scores(point[None], self._readings(point, readings)[None], gaps[None]).max()
        ties = _ties(found, list(map(column, found.sensors)), gaps)
        return mended, ties, float(after) if found.complete else np.inf

    def _each_mended(self, filled: Array, readings: Array, gaps: Array) -> tuple[Array, Array]:
        """The frame with each channel in turn at its network's estimate, and the scores."""
        nudged = filled + NUDGE * np.eye(self._count + 1, self._count, -1)
        misfits = self._run(nudged)[0][:, self._count :]
        slopes = (misfits[1:] - misfits[0]).diagonal() / NUDGE
        errors = self._errors(filled, gaps)[0] * ~gaps
        np.divide(
            misfits[0], slopes, out=errors, where=self._level.usable(gaps) & ~gaps & (slopes > 0)
        )
        points = filled - np.diag(errors)
        alike = np.tile(gaps, (self._count, 1))
        return points, self._scores(points, self._readings(points, readings), alike).max(1)

    def _readings(self, values: Array, like: Array) -> Array:
        return np.where(np.isnan(like), np.nan, self._channels.decode(values))

    def _linearised(self, point: Array, gaps: Array, statistical: bool) -> tuple[Array, Array]:
        """The misfits of the equations and of the small networks, and their slopes."""
        misfits = [np.zeros(0)]
        slopes = [np.zeros((0, self._count))]
        if self._balances:
            readings = np.where(
                gaps[: len(self._channels.low)], np.nan, self._channels.decode(point)
            )
            unknown = np.full((1, len(readings)), np.nan)
            misfit, now, _ = self._balances(readings[None], unknown, unknown[:, :1])
            misfits.append(misfit[0] / self._limits.equations)
            slopes.append((now[0] / self._limits.equations).T)
        usable = self._level.usable(gaps) & ~gaps
        if statistical and usable.any():
            nudged = point + NUDGE * np.eye(self._count + 1, self._count, -1)
            networks = self._run(nudged)[0][:, self._count :][:, usable]
            misfits.append(networks[0])
            slopes.append((networks[1:] - networks[0]).T / NUDGE)
        return LIMIT * np.concatenate(misfits), LIMIT * np.concatenate(slopes)


def _ties(found: Isolation, columns: list[Array], gaps: Array) -> list[int]:
    """The channels that would explain a suspect's part of the misfit as well as it does."""
    left = found.errors.copy()
    left[found.sensors] = 0
    tied = np.zeros(len(left), bool)
    for suspect, column in zip(found.sensors, columns, strict=True):
        bias = found.errors[suspect]
        tied |= (np.square(left + bias * column) > bias**2 - TIE) & (column**2 > 0.5)
    tied[found.sensors] = False
    ties: list[int] = np.flatnonzero(tied & ~gaps).tolist()
    return ties
