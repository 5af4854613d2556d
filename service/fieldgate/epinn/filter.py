"""The filter by which a model of ordinary differential equations follows a live plant."""

from typing import Any, NamedTuple

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate.epinn.manifest import EpinnManifest
from fieldgate.runtime import Graph

STEP = "step.onnx"
MOST_PARTS = 1000  # into which a long step is cut. After a longer outage, a source starts afresh


class Stepped(NamedTuple):
    states: Array
    mean: Array  # (source, solution), predicted before the frame's own readings were seen
    sigma_p: Array  # of a new reading, or for a hidden solution, of its true value


class Filter:
    """A pure step on a batch of sources, whose states are rows of numbers.

    A state holds the graph's mean and covariance, and then the last inputs and the last time.
    The graph takes the first three, the new inputs, the part's time and length, the shares of the
    step that come before it and in it, the readings and their limits. It gives the solutions'
    means and σ_p, and the new mean and covariance.
    """

    def __init__(self, manifest: EpinnManifest, graph: Graph) -> None:
        live = manifest.live
        assert live
        self.fresh = np.array([*live.start, *live.inputs, np.nan])  # the state of a new source
        self._graph = graph
        self._longest = live.longest_step
        self._inputs = slice(len(live.start), -1)
        self._solutions = len(manifest.solutions)

    def step(
        self, states: Array, times: Array, inputs: Array, readings: Array, limits: Array
    ) -> Stepped:
        """Predict each source's next frame, and then learn from it.

        Args:
            states: A row for each source.
            times: In the model's own coordinate. A source whose time goes back starts afresh.
            inputs: (source, input), in the order of `manifest.inputs`. NaN repeats the last value.
            readings: (source, solution), in the order of `manifest.measured`, with NaN for gaps.
            limits: Likewise, or one for all. The filter learns from a reading only if it is within
                so many σ_p of its prediction, so 0 leaves it out.
        """
        times = times[:, None]
        inputs = np.where(np.isfinite(inputs), inputs, states[:, self._inputs])
        elapsed = times - states[:, -1:]
        parts = np.ceil(elapsed / self._longest)
        first = ~((elapsed >= 0) & (parts <= MOST_PARTS))
        if first.any():
            states = np.where(first, self.fresh, states)
            states[:, self._inputs] = np.where(first, inputs, states[:, self._inputs])
            elapsed[first] = parts[first] = 0
        parts = np.maximum(parts, 1)
        length = elapsed / parts
        present = np.isfinite(readings)
        columns = states[:, :-1], inputs, times - length, length, 1 - 1 / parts, 1 / parts
        table = np.concatenate([*columns, np.where(present, readings, 0), limits * present], axis=1)
        for left in range(int(parts.max(initial=1)) - 1, 0, -1):
            self._advance(table, parts[:, 0] > left, left, readings.shape[1])
        (stepped,) = self._graph(table)
        count = self._solutions
        states = np.concatenate([stepped[:, 2 * count :], inputs, times], axis=1)
        if not np.isfinite(stepped).all():  # the equations have no value there
            states[~np.isfinite(stepped).all(axis=1)] = self.fresh
        return Stepped(states, stepped[:, :count], stepped[:, count : 2 * count])

    def _advance(self, table: Array, sources: Any, left: int, measured: int) -> None:
        """Take some sources through one part of a long step, after which `left` remain."""
        rows = table[sources]
        time, length, done, share = rows[:, -2 * measured - 4 : -2 * measured].T
        time -= left * length
        done -= left * share
        rows[:, -measured:] = 0
        table[sources, : self._inputs.start] = self._graph(rows)[0][:, 2 * self._solutions :]
