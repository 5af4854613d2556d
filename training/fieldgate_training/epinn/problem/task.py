"""One problem and its readings, ready for fitting."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate.epinn.signals import Hold
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.problem.domain import Domain
from fieldgate_training.epinn.problem.equations import Equations, Quantity, Residual
from fieldgate_training.epinn.problem.features import FeatureFinder
from fieldgate_training.epinn.problem.neighbours import Path
from fieldgate_training.epinn.problem.readings import Readings
from fieldgate_training.epinn.problem.unknowns import Unknowns
from fieldgate_training.epinn.schema import EpinnProblem
from fieldgate_training.equations.language import TIME


class Task:
    """All the readings are in one list: `which` gives the solution of each, and `runs` its run.

    `by_solution` lists each solution's readings. A problem without groups has one run.
    `logged` marks the readings whose noise is log-normal.
    """

    def __init__(self, problem: EpinnProblem, readings: Readings, seed: int) -> None:
        self.problem = problem
        self.readings = readings
        self.rng = np.random.default_rng(seed)
        self.domain = Domain.of(problem.physics.coordinates.values())
        self.inputs = readings.inputs
        axes = {name: signals[0].axis for name, signals in self.inputs.items()}
        self.equations = Equations(problem, self.domain, axes)
        self.features = FeatureFinder(self.equations)
        # It marks the points at which no equation holds, within a multiple of its own radius.
        self.hole: Callable[..., Any] = lambda points, reach=1.0: np.zeros(len(points), bool)
        for name, declared in problem.inputs.items():
            if declared.hold and not self.can_hold(name):
                raise ProblemError(f"data.inputs.{name}: a held input has no derivative")
            self.inputs = self.holding(name, declared.hold or False).inputs
        names = self.equations.solutions
        self.outputs = [*names, *self.equations.fields]

        columns, rows = np.nonzero(~np.isnan(readings.table.T))
        self.which = np.array([names.index(name) for name in problem.measured], int)[columns]
        self.run_count = max(len(readings.groups), 1)
        self.runs = readings.runs[rows] if readings.groups else 0 * rows
        self.points: Array = np.clip(self.domain.inward(readings.points[rows]), -1, 1)
        self.values: Array = readings.table[rows, columns]
        self.by_solution = {int(j): np.flatnonzero(self.which == j) for j in np.unique(self.which)}
        kinds = self.which * self.run_count + self.runs
        self.path = Path(self.points, kinds)
        time = next((a for a, name in enumerate(problem.physics.coordinates) if name in TIME), None)
        self.sensors = Path(self.points, kinds, time)
        count = self.sensors.series.max(initial=0) + 1
        self.several_sensors = count > self.run_count and not self.sensors.scattered
        self.spikes = self.path.spikes(self.values)
        self.measured = np.isin(range(len(names)), self.which)
        self.logged = np.full(len(rows), problem.sensor.noise_model == "lognormal")
        self.stated = np.zeros(len(rows))  # each reading's standard deviation, where it is given
        self.means = np.ones(len(names))
        self.spreads = np.ones(len(names))
        for solution, own in self.by_solution.items():
            self.stated[own] = problem.sensor_of(names[solution]).noise or 0
            if (sigma := readings.sigmas.get(names[solution])) is not None:
                self.stated[own] = np.maximum(self.stated[own], sigma[rows[own]])
            values = self.values[own[~self.spikes[own]]]
            self.means[solution] = values.mean()
            self.spreads[solution] = values.std() or abs(values.mean()) or 1
        # Until a fit knows better, a hidden solution is taken to be like the measured ones.
        for each in (self.means, self.spreads) if self.by_solution else ():
            each[~self.measured] = np.median(each[self.measured])
        self._refuse_too_few()

    def can_hold(self, name: str) -> bool:
        return not any(q.name == name and any(q.orders) for q in self.equations.symbols)

    def holding(self, name: str, hold: Hold) -> "Task":
        other = copy(self)
        other.inputs = self.inputs | {name: [replace(s, hold=hold) for s in self.inputs[name]]}
        return other

    def changes(self, axis: int, runs: Any = slice(None), held_only: bool = False) -> Array:
        """The scaled places along an axis at which the inputs of some runs jump or bend."""
        signals = (each for by_run in self.inputs.values() for each in np.array(by_run)[runs])
        found = [s.changes for s in signals if s.axis == axis and (s.hold or not held_only)]
        at = self.domain.scaled(axis, np.unique(np.concatenate([[], *found])))
        return np.asarray(at[np.abs(at) < 1])

    def given(
        self, quantity: Quantity, points: Array, runs: Any, unknowns: Unknowns, vectors: Array
    ) -> Array:
        """An input, or an unknown field's spline, as (point, column of `vectors`)."""
        if field := unknowns.fields.get(quantity.name):
            rows = field.space.matrix(points, quantity.orders)
            return np.asarray(field.unit * (rows @ vectors[field.entries]))
        return np.repeat(self.input_at(quantity, points, runs)[:, None], vectors.shape[1], axis=1)

    def input_at(self, quantity: Quantity, points: Array, runs: Any) -> Array:
        values = np.empty(len(points))
        runs = np.broadcast_to(runs, len(points))
        for run, signal in enumerate(self.inputs[quantity.name]):
            at = self.domain.along(signal.axis, points[runs == run, signal.axis])
            values[runs == run] = signal(at, quantity.orders[signal.axis])
        return values

    def term_sizes(
        self, residual: Residual, points: Array, values: Any, slopes: Array, scales: Array
    ) -> Array:
        """How large the terms that hold the solutions are at each point, which may span decades.

        `values` holds the residual's quantities, and `slopes` its slope by each.
        """
        names = self.equations.solutions
        solutions = fields = np.zeros(len(points))
        for quantity, value, slope in zip(residual.quantities, values, slopes, strict=False):
            if quantity.name in names:
                each = (
                    self.domain.stretch(a, points[:, a]) ** n for a, n in enumerate(quantity.orders)
                )
                length = math.prod(each)
                scaled = np.abs(value * length) if any(quantity.orders) else np.zeros(1)
                size = np.hypot(max(np.median(scaled), scales[names.index(quantity.name)]), scaled)
                solutions = solutions + (slope * size / length) ** 2
            else:
                fields = fields + (slope * np.maximum(np.abs(value), 1)) ** 2
        return np.sqrt(solutions if any(q.name in names for q in residual.quantities) else fields)

    def _refuse_too_few(self) -> None:
        constants = (each for each in self.problem.physics.unknowns.values() if not each.varies)
        fewest = sum(self.run_count if each.per_group else 1 for each in constants)
        fewest += not self.stated.all()
        if self.by_solution and len(self.values) < fewest:
            raise ProblemError(
                f"data.path: {len(self.values)} complete readings; this problem needs {fewest}: "
                "one for each unknown, and one more for the noise unless sensor.noise states it"
            )
