"""All that a bundle's graph computes, in the user's units: each output and its error bars."""

from typing import Any

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate.epinn.model import Z_95
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.errors.evidential import predictive_variance
from fieldgate_training.epinn.errors.head import ALPHAS
from fieldgate_training.epinn.errors.noise import rms, served_head, t_factor
from fieldgate_training.epinn.export.table import Table
from fieldgate_training.epinn.fit.staged import Result
from fieldgate_training.epinn.problem.domain import merged, points_of

TABLE_ERROR = (1e-6, 1e-4, 1e-3)  # of an output's size, by the number of coordinates
ERROR_IN_NOISE = 0.02  # with several coordinates, this share of the noise is close enough
MOST_CHANGES = (10_000, 200, 10)  # of the inputs along an axis, that become breaks of the table


class Predictor:
    """Where there are several runs, one more stands for a new run that is like them.

    `solution` is the table of the mean alone, and `noise` a small but usual one of each output.
    """

    def __init__(self, result: Result) -> None:
        self.task = task = result.fit.task
        self.result = result
        kind = task.domain.dimensions - 1
        first = self._first_breaks()
        coarse = Table.of(result.solution.mean, first, np.array(np.inf), np.array(False)).values
        coarse = np.nan_to_num(coarse, posinf=0, neginf=0).reshape(len(coarse), -1)
        self.sizes = np.maximum(coarse.std(axis=1), 1e-3 * np.abs(coarse.mean(axis=1)))
        self.sizes[self.sizes == 0] = 1
        self.noise = np.array([task.problem.sensor_of(name).noise or 0.0 for name in task.outputs])
        self.logged = np.isin(range(len(self.sizes)), task.which[task.logged])
        self.heads = {}
        self.levels = np.ones((task.run_count + 1, len(self.sizes)))  # of each run's noise
        for j, own in task.by_solution.items():
            assert result.noise
            self.heads[j] = served_head(task, result.fit.estimate, result.noise, j)
            self.sizes[j] = task.spreads[j]
            least = max(1e-5, result.fit.precision) * self.sizes[j]
            self.noise[j] = max(np.quantile(result.noise.scale[own], 0.25), least)
            level = (result.noise.even / result.noise.weights.around)[own]
            for run in () if j in result.noise.heads else np.unique(task.runs[own]):
                self.levels[run, j] = rms(level[task.runs[own] == run]) / rms(level)
        needed = TABLE_ERROR[kind] * self.sizes
        if kind:
            needed = np.where(self.noise, ERROR_IN_NOISE * self.noise, needed)
        self.solution = Table.of(result.solution.mean, first, needed, self.logged)
        self._refuse_infinite()
        mean = self.solution.values
        std = self._std()
        if task.run_count > 1:
            scatter = mean.var(axis=1, ddof=1, keepdims=True) * (1 + 1 / task.run_count)
            scatter *= t_factor(task.run_count - 1) ** 2
            std = np.append(std, np.sqrt(scatter + (std**2).mean(axis=1, keepdims=True)), axis=1)
            mean = np.append(mean, mean.mean(axis=1, keepdims=True), axis=1)
        self.table = Table(self.solution.breaks, np.concatenate([mean, std]))
        even = [np.linspace(-1, 1, round(2000 ** (1 / len(first))))] * len(first)
        values = self.table.on_grid(even).T / np.tile(self.sizes, 2)
        flat = values.reshape(-1, 2, len(self.sizes))
        self.typical_errors = np.median(np.abs(flat[:, 1]), axis=0)
        slopes = (
            np.gradient(values, even[0], axis=a).reshape(flat.shape) for a in range(len(first))
        )
        self.steepness = np.sqrt([np.mean(each[:, 0] ** 2, axis=0) for each in slopes])[::-1]

    def __call__(self, points: Any, xp: Any = np) -> tuple[Any, Any, Any, Any]:
        """The mean, aleatoric σ, epistemic σ and degrees of freedom, each (point, output).

        With several runs, the points' last column is the number of a run.
        """
        task = self.task
        count = len(self.sizes)
        dimensions = task.domain.dimensions
        runs = np.zeros(1, int)
        if task.run_count > 1:
            runs = xp.astype(points[:, dimensions : dimensions + 1], int)
        scaled = task.domain.inward(points[:, :dimensions], xp)
        within = xp.minimum(xp.maximum(scaled, -1.0), 1.0)
        signal = self.table(within, runs, xp)
        mean, evidences = self._evidence(signal[:, :count], scaled, within, xp)
        # Past the domain no equation held, so the mean keeps its value at the edge. The error of
        # that grows as fast as the solution varies, up to its spread, and then with the distance.
        beyond = abs(scaled - within)
        outside = xp.tanh(beyond @ self.steepness) + beyond @ np.ones_like(self.steepness) + 1e-12
        std = signal[:, count : 2 * count] / self.sizes
        epistemic = self.sizes * xp.sqrt(std * std + outside * outside)
        aleatoric, freedom = [], []
        for j, size in enumerate(self.sizes):
            zero = 0 * std[:, j : j + 1]
            sigma = zero + self.noise[j]
            if j in evidences:
                least = max(task.stated[task.which == j].min(), 1e-5 * size * ~self.logged[j])
                sigma = xp.maximum(size * xp.sqrt(predictive_variance(evidences[j])), least)
            aleatoric.append(sigma)
            freedom.append(zero + 2 * (evidences[j].alpha if j in evidences else ALPHAS[-1]))
        levels = xp.reshape(xp.take(self.levels, runs, axis=0), (-1, count))
        return (
            mean,
            xp.concatenate(aleatoric, axis=1) * levels,
            epistemic,
            xp.concatenate(freedom, axis=1),
        )

    def _evidence(self, mean: Any, scaled: Any, within: Any, xp: Any) -> tuple[Any, dict[int, Any]]:
        """The mean, and the evidence of each measured solution in units of its spread."""
        means = self.task.means
        standard = {j: (mean[:, j : j + 1] - means[j]) / self.sizes[j] for j in self.heads}
        return mean, {j: head(scaled, standard[j], xp) for j, head in self.heads.items()}

    def _first_breaks(self) -> list[Array]:
        task = self.task
        estimate = self.result.fit.estimate
        kind = task.domain.dimensions - 1
        breaks = []
        for axis, own in enumerate(task.features(estimate.unknowns.constants(estimate.vector))):
            if own.too_fine:
                raise ProblemError("physics: a term is too narrow to be solved. Widen it")
            changes = task.changes(axis)
            required = np.r_[own.breaks, changes if len(changes) <= MOST_CHANGES[kind] else []]
            breaks.append(merged(np.linspace(-1, 1, 1 + (32 >> 2 * kind)), required, own.edges))
        return breaks

    def _std(self) -> Array:
        """The standard error of the mean at the table's nodes, with the numerical error in it."""
        result = self.result
        grid = self.solution.grid
        mean = self.solution.values
        assessment = result.assessment
        root = assessment.root if assessment else np.eye(result.fit.estimate.slopes.shape[1])
        variance = result.solution.variance(grid, root)
        for other in assessment.alternatives if assessment else ():
            variance = np.fmax(variance, ((other.mean(grid) - mean) / Z_95) ** 2)
        numerical = self.solution.errors
        if result.solution.second:
            numerical += self.solution.largest_in_cell(np.abs(result.solution.second(grid) - mean))
        unknown = self.task.hole(points_of(grid), 0.5).reshape(mean.shape[2:])
        std = np.where(unknown, np.nan, np.sqrt(variance + numerical**2))
        return np.asarray(np.where(np.isfinite(std.T), std.T, self.sizes).T)

    def _refuse_infinite(self) -> None:
        task = self.task
        for output, _, *place in np.argwhere(~np.isfinite(self.solution.values))[:1]:
            scaled = np.array([at[i] for at, i in zip(self.solution.grid, place, strict=True)])
            pairs = zip(task.problem.physics.coordinates, task.domain.outward(scaled), strict=True)
            where = ", ".join(f"{name} = {value:.6g}" for name, value in pairs)
            raise ProblemError(
                f"physics.coordinates: {task.outputs[output]} has no finite value at {where} or "
                "beyond; narrow the range, or guard a root, as in sqrt(max(h, 0))"
            )
