"""One source's frame that needs more than the graph, with its evidence by sensor."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fieldgate.gate.checks.equations import Balances
from fieldgate.gate.observer import Observer, Sight, Taken
from fieldgate.gate.predictors.lagged import KNEE, Row
from fieldgate.gate.state import Evidence
from fieldgate.readers.numbers import Array
from fieldgate.streams.order import OUTAGE

ALWAYS_GROSS = 3.0  # standard deviations of the sensor's own readings
WILD = 30.0  # deviations or spreads: such an error saturates the network, and its neighbours' too
CLOSE = 0.8  # of the greatest misfit


class Scores(NamedTuple):
    """Each is a multiple of its limit."""

    network: Array  # of each sensor
    statistics: Array  # the greatest of each sensor's
    noise: Array
    whole: Array  # of the frame
    equations: Array  # (2, equations): now, and on average


class Estimates(NamedTuple):
    errors: Array
    spreads: Array


class Case:
    """Its arrays are by sensor, in corrected quantities. `again` gives a changed one."""

    def __init__(self, observer: Observer, states: Array, taken: Taken, sight: Sight) -> None:
        self.observer = observer
        self.channels = observer.channels
        self.states = states
        self.state: Any = states[0]
        self.sensors: Array = states["sensors"][0]
        self.taken = taken
        self.sight = sight
        self.steps = taken.steps[0]

    @property
    def has_past(self) -> bool:
        return self.steps <= OUTAGE

    @property
    def follows_outage(self) -> bool:
        return not self.has_past and self.taken.ages[0] > 0

    def again(self, excluded: Array | None = None, outage: bool = False) -> "Case":
        """The frame as it looks after a change of the state, or without some sensors."""
        taken = self.taken._replace(steps=[np.inf]) if outage else self.taken
        sight = self.observer.observe(self.states, taken, False, excluded)
        return Case(self.observer, self.states, taken, sight)

    def without(self, suspects: Iterable[int]) -> "Case":
        excluded = np.zeros(len(self.sensors), bool)
        excluded[list(suspects)] = True
        return self.again(excluded) if (excluded & ~self.aside).any() else self

    @cached_property
    def quantities(self) -> Array:
        quantities: Array = self.observer.corrected(self.states, self.taken.quantities)[0]
        return quantities

    @cached_property
    def aside(self) -> Array:
        aside: Array = self.sight.aside[0, : len(self.sensors)]
        return aside

    @cached_property
    def scores(self) -> Scores:
        (scores,) = self.sight.scores
        end = 6 * len(self.channels.scale)
        each = self.channels.by_sensor(scores[:end].reshape(6, -1))
        return Scores(
            each[0],
            each[1:].max(0),
            each[-1],
            scores[end : end + 4],
            scores[end + 4 :].reshape(2, -1),
        )

    @cached_property
    def logits(self) -> Array:
        """Of each sensor's fault, less their median."""
        median, limit = self.observer.limits.logits
        logits: Array = self.scores.network * (limit - median)
        return logits

    @cached_property
    def level(self) -> Estimates:
        """Against the other sensors and the baseline, and with no regard to the sensor itself."""
        (evidence,) = self.sight.evidence
        spreads = self.channels.by_sensor(evidence[Evidence.SPREAD]) * self.channels.unit
        return Estimates(self.errors_from(evidence[Evidence.IMPLIED]), spreads)

    @cached_property
    def misfits(self) -> Array:
        """The sizes of those errors, in their spreads."""
        misfits: Array = np.abs(self.level.errors / self.level.spreads)
        return misfits

    @cached_property
    def wildest(self) -> int | None:
        """The judged sensor whose misfit is greatest, if it is wild. The network breaks a tie."""
        misfits = np.where(self.aside | self.channels.unlearned, 0, self.misfits)
        if not misfits.max() > WILD:
            return None
        return int(np.where(misfits > CLOSE * misfits.max(), self.ranks, -np.inf).argmax())

    @property
    def ranks(self) -> Array:
        """With no recent past, a gross error saturates its neighbours' features as its own."""
        return self.scores.network if self.has_past else self.misfits

    @cached_property
    def reconstruction(self) -> Estimates:
        """By the autoencoder, or for a sensor that is set aside by what fills its place."""
        (evidence,) = self.sight.evidence
        (aside,) = self.sight.aside
        clean = self.sight.values[0] - evidence[Evidence.ERROR]
        errors = self.errors_from(np.where(aside, self.sight.memory[0, Row.LAST], clean))
        spreads = np.exp(evidence[Evidence.LOG_SPREAD].clip(-3, 4)) * self.observer.lagged.spread
        spreads = self.channels.by_sensor(np.where(aside, evidence[Evidence.SPREAD], spreads))
        return Estimates(errors, spreads * self.channels.unit)

    def errors_from(self, values: Array) -> Array:
        expected = self.channels.decode(values.astype(np.float64))
        return self.channels.difference(self.quantities, expected)

    def gross(self, spreads: Array) -> Array:
        """The error beyond which a suspect is held, if it came suddenly."""
        limits = self.channels.by_sensor(self.observer.limits.gross) * spreads
        # Where the others explain little, noise alone reaches three standard deviations.
        most = np.maximum(ALWAYS_GROSS * self.channels.unit, KNEE * spreads)
        gross: Array = np.minimum(limits, most)
        return gross

    def suddenly(self) -> Array:
        """How far each sensor has just moved. Nothing is gradual across an outage."""
        if not self.has_past:
            return np.full(len(self.sensors), np.inf)
        moved: Array = np.abs(self.errors_from(self.state["memory"][Row.FAST]))
        return moved

    def reconciled(self, estimates: Estimates, doubted: Array) -> Estimates:
        """With the errors of the doubted sensors moved, so that the equations hold without them."""
        balances = self.observer.balances
        free = doubted & ~self.channels.counters & ~np.isnan(estimates.errors)
        if not isinstance(balances, Balances) or not free.any():
            return estimates
        frames = self.observer.equation_frames(self.states, self.taken)[:, 0]
        frames[:, self.sensors["muted"]] = np.nan
        values, spreads = balances.reconcile(
            frames,
            self.steps * self.observer.timing.step,
            np.where(free, frames[0] - estimates.errors, np.nan),
            estimates.spreads,
            (self.sensors["frames"] > 0) & (self.sensors["calm"] == 0) & free,
        )
        return Estimates(np.where(free, frames[0] - values, estimates.errors), spreads)
