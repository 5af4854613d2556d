"""A batch of sources' frames, through the recurrent autoencoder's graph."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fieldgate.gate.checks.equations import Balances, FieldBalances, Imbalances, evidence
from fieldgate.gate.parameters import Parameters
from fieldgate.gate.predictors.lagged import KNEE, Circumstances, Row, Views, restart
from fieldgate.readers.numbers import Array
from fieldgate.runtime import Graph
from fieldgate.stale import is_stale
from fieldgate.streams.order import OUTAGE, Tick
from fieldgate.timing import Timing

MOST_MARGINALISED = 2**22  # channels that are set aside, times all channels
BALANCE_RATE = 0.1


class Taken(NamedTuple):
    """Frames, (sources, sensors), in the sensors' own units."""

    readings: Array  # with the values that hold, and with NaN for gaps and impossible readings
    quantities: Array
    earlier: Array  # each sensor's latest reading before, however long ago
    were_absent: Array
    steps: list[float]
    ages: list[int]
    complete: bool

    def only(self, row: int) -> "Taken":
        return Taken._make([*(part[row : row + 1] for part in self[:-1]), self.complete])


class Sight(NamedTuple):
    """The first five are the next state's fields."""

    memory: Array
    hidden: Array
    cell: Array
    aside: Array
    balances: Array
    evidence: Array
    scores: Array  # the graph's, and then those of the equations and of their averages
    values: Array  # of the channels
    imbalances: Imbalances | None

    def only(self, row: int) -> "Sight":
        one = slice(row, row + 1)
        imbalances = self.imbalances and Imbalances(*(part[one] for part in self.imbalances))
        return Sight._make([*(part[one] for part in self[:-1]), imbalances])


STATE_FIELDS = Sight._fields[:5]


class Observer:
    def __init__(
        self,
        parameters: Parameters,
        graph: Graph,
        balances: Balances | FieldBalances | None,
        timing: Timing,
        is_grid: bool,
    ) -> None:
        assert parameters.lagged and parameters.stream_limits
        self.channels = parameters.channels
        self.level = parameters.level
        self.lagged = parameters.lagged
        self.limits = parameters.stream_limits
        self.balances = balances
        self.timing = timing
        self.graph = graph
        self._views = Views(self.lagged, self.level)
        constants = self.lagged.constants(self.level) | self.limits.constants()
        self._constants = {name: constants[name] for name in graph.inputs if name in constants}
        self._none_aside = bytes(len(self.channels.scale))
        self._counts = bool(self.channels.counters.any())
        self.carries = bool(self.channels.carried.any())
        self.is_grid = is_grid
        self._gain_weights = (self.lagged.scales[Row.FORECAST] * self.channels.scale) ** -2.0

    def take(self, states: Array, ticks: Sequence[Tick], frames: Array) -> Taken:
        """Enter the frames in their sensors' records."""
        channels = self.channels
        sensors = states["sensors"]
        earlier = sensors["latest"].copy()
        were_absent = sensors["absent"].copy()
        sensors["reading"] = frames
        pairs = zip(ticks, states["skipped"].tolist(), strict=True)
        steps = [tick.steps + skipped for tick, skipped in pairs]
        possible = channels.possible(frames)
        complete = np.count_nonzero(possible) == possible.size
        readings = frames
        if complete:
            sensors["latest"] = frames
            sensors["absent"] = False
        else:
            readings = np.where(possible, frames, np.nan)
            if self.carries:
                self._carry(sensors, frames, readings, ticks)
            sensors["absent"] = np.isnan(readings)
            np.copyto(sensors["latest"], readings, where=possible)
        kept = readings == earlier
        repeats = (sensors["repeats"] + 1) * kept
        if not complete:
            np.copyto(repeats, sensors["repeats"], where=sensors["absent"])
            kept |= sensors["absent"]
        sensors["repeats"] = repeats
        times = ticks[0].time if len(ticks) == 1 else [[tick.time] for tick in ticks]
        sensors["changed"] = np.where(kept, sensors["changed"], times)

        taken = Taken(
            readings, readings, earlier, were_absent, steps, [t.age for t in ticks], complete
        )
        if self._counts:
            rates = channels.rates(readings, self.last(taken), np.array(steps)[:, None])
            taken = taken._replace(quantities=rates, complete=not np.isnan(rates).any())
        return taken

    def _carry(self, sensors: Array, frames: Array, readings: Array, ticks: Sequence[Tick]) -> None:
        """A value holds until it is withdrawn, or its source is away longer than it may rest."""
        unsent = np.isnan(frames) & self.channels.carried
        away = np.array([[tick.steps] for tick in ticks]) > self.channels.most_repeats[0]
        sensors["latest"][unsent & (away | is_stale(frames))] = np.nan
        np.copyto(readings, sensors["latest"], where=unsent)

    def last(self, taken: Taken) -> Array:
        """The readings of the frame before."""
        outages = np.array(taken.steps)[:, None] > OUTAGE
        return np.where(taken.were_absent | outages, np.nan, taken.earlier)

    def corrected(self, states: Array, quantities: Array) -> Array:
        """Without the gain and the offsets that stand or were accepted."""
        factors = states["source"]["gain"]["factor"][:, None]
        corrected: Array = quantities / factors - states["sensors"]["offset"]
        return corrected

    def observe(
        self, states: Array, taken: Taken, settled: bool, excluded: Array | None = None
    ) -> Sight:
        """The states stay as they are. `excluded` sensors are set aside with the held ones."""
        channels = self.channels
        sensors = states["sensors"]
        plain = settled and taken.complete
        quantities = taken.quantities if settled else self.corrected(states, taken.quantities)
        values = channels.encode(quantities)
        memory = states["memory"]
        aside = np.zeros(values.shape, bool)
        masks = [(self._none_aside, self._none_aside)] * len(states)
        left_out = None
        if not plain:
            left_out = sensors["held"] | sensors["muted"]
            left_out |= False if excluded is None else excluded
            aside = channels.by_channel((left_out | np.isnan(quantities)) & ~channels.unlearned)
            masks = list(map(self._masks, aside, states["aside"]))
        if max(taken.steps) > OUTAGE:
            memory = memory.copy()
            for row in np.flatnonzero(np.greater(taken.steps, OUTAGE)):
                start = restart if self.is_overwhelmed(aside[row]) else self._views.restart
                start(memory[row], np.where(aside[row], np.nan, values[row]))
                masks[row] = masks[row][0], self._none_aside

        imbalances = self.imbalances(states, taken, left_out)
        filled = values if plain else np.where(aside, memory[:, Row.FORECAST], values)
        paces = zip(masks, taken.steps, taken.ages, strict=True)
        circumstances = [Circumstances.of(*pair, steps, age) for pair, steps, age in paces]
        feeds = self.feeds(
            states, self.inputs(filled, sensors["repeats"], imbalances), circumstances
        )
        feeds["memory"] = memory
        *after, seen, scores = self.graph.run(feeds)
        balances = states["balances"]
        if imbalances:
            balances, scores = self.with_equations(balances, imbalances.misfit, scores)
        return Sight._make([*after, aside, balances, seen, scores, values, imbalances])

    def inputs(self, values: Array, repeats: Array, imbalances: Imbalances | None) -> Array:
        inputs = np.zeros((len(values), 4, values.shape[1]), np.float32)
        inputs[:, 0] = values
        inputs[:, 1] = self.channels.by_channel(repeats)
        if imbalances:
            inputs[:, 2], inputs[:, 3], _ = evidence(imbalances)
        return inputs

    def feeds(
        self, states: Array, inputs: Array, circumstances: Sequence[Circumstances]
    ) -> dict[str, Array]:
        kept = {"memory": states["memory"], "hidden": states["hidden"], "cell": states["cell"]}
        return {"inputs": inputs, **kept, **self._views(circumstances)._asdict(), **self._constants}

    def with_equations(self, averages: Array, misfit: Array, scores: Array) -> tuple[Array, Array]:
        """The misfits' new averages, and the scores with those of both added."""
        averages = averages + BALANCE_RATE * (misfit.clip(-KNEE, KNEE) - averages)
        tested = np.abs(np.concatenate([misfit, averages * (misfit != 0)], 1))
        return averages, np.concatenate([scores, tested / self.limits.equations.ravel()], 1)

    def has_stepped(self, taken: Taken) -> Array:
        """Whether all readings of a grid have moved by more than sound frames do, as a share.

        The graph's limits are absolute, so a faint field can halve within them.
        """
        if not self.is_grid:
            return np.zeros(len(taken.readings), bool)
        weights = taken.earlier * self._gain_weights
        change = np.nansum(weights * (taken.readings - taken.earlier), 1)
        size = np.nansum(weights * taken.earlier, 1, where=~np.isnan(taken.readings))
        limits = self.limits.gains[1] * np.clip(taken.steps, 1, OUTAGE)
        stepped: Array = np.abs(change) > limits * size
        return stepped

    def is_overwhelmed(self, aside: Array) -> bool:
        """Whether so many channels are set aside that the graph's results mean nothing."""
        return bool(np.count_nonzero(aside) * len(aside) > MOST_MARGINALISED)

    def _masks(self, aside: Array, were_aside: Array) -> tuple[bytes, bytes]:
        if self.is_overwhelmed(aside):
            return self._none_aside, self._none_aside
        return aside.tobytes(), were_aside.tobytes()

    def equation_frames(self, states: Array, taken: Taken) -> Array:
        """(2, sources, sensors): the corrected readings of this frame and of the last."""
        both = np.stack([taken.readings, self.last(taken)])
        return np.where(self.channels.counters, both, self.corrected(states, both))

    def imbalances(self, states: Array, taken: Taken, left_out: Array | None) -> Imbalances | None:
        if not self.balances:
            return None
        now, last = self.equation_frames(states, taken)
        if left_out is not None:
            now[left_out] = np.nan
            last[states["aside"][:, : last.shape[1]] & ~self.channels.counters] = np.nan
        elapsed = [[steps * self.timing.step] for steps in taken.steps]
        return self.balances(now, last, np.array(elapsed))
