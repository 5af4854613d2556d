"""The solution of a formula or of an initial value problem, for given values of the unknowns."""

from copy import copy
from functools import partial
from typing import Any

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.problem.domain import (
    BESIDE,
    Grid,
    halved,
    in_cells,
    merged,
    points_of,
    subdivide,
)
from fieldgate_training.epinn.problem.equations import Quantity
from fieldgate_training.epinn.problem.task import Task
from fieldgate_training.epinn.problem.unknowns import Unknowns
from fieldgate_training.epinn.shooting.explicit import Explicit, Known, NotExplicitError
from fieldgate_training.epinn.shooting.lines import Lines
from fieldgate_training.epinn.shooting.marching import March

MOST_CELLS = 300  # in space
MOST_FIELD_CELLS = 40  # each adds a copy to integrate, so a finer field is left to collocation


class Solver:
    """Raises NotExplicitError unless the problem is of those kinds.

    `precision` is the least noise that it can tell from its own error, as a share of the spread.
    """

    def __init__(self, task: Task, time: int, constants: Array) -> None:
        self.task = task
        equations = task.equations
        self.form = form = Explicit(equations, time)
        self.terms = len(form.parameters) - len(equations.constants)
        self.sizes = np.where(task.measured, task.spreads, task.spreads.min())
        self.meshes = [np.array([-1.0, 1.0])] * task.domain.dimensions
        self.march: March | None = None
        self.method = "the formula itself"
        self.precision = 1e-15
        places = [place for each in equations.conditions for place in each.places]
        sides = [{1 - time: side} for side in (-1, 1)]
        in_space = [x for axis, x in enumerate(equations.coordinates) if axis != time]
        if not form.states:
            if places or equations.periodic or equations.moving_jumps:
                raise NotExplicitError
        elif (
            task.domain.dimensions > 2
            or time in {*equations.periodic, *equations.interfaces}
            or any(place not in [{time: -1}, *sides] for place in places)
            or any(len(equations.varies[name]) > 1 for name in equations.fields)
            or any(each.cells_along > MOST_FIELD_CELLS for each in equations.fields.values())
            or any(jump.has(*in_space) for _, jump in equations.moving_jumps)
            or not form.start
        ):
            raise NotExplicitError
        elif in_space:
            self.method = "the method of lines"
            self.precision = 1e-4
            features = task.features(constants)[1 - time]
            self._edges = features.edges
            required = np.r_[features.breaks, task.changes(1 - time, held_only=True)]
            self._remesh(merged(np.linspace(-1, 1, 13), required, self._edges), 1e-6)
        else:
            self.method = "numerical integration"
            self.precision = 1e-6
            self.march = March(Lines(form, None, np.empty(0)), 1e-9)

    def at(
        self, points: Array, runs: Any, unknowns: Unknowns, vectors: Array, epsilons: Any = 0.0
    ) -> Array:
        """(solution, point, column of `vectors`), with NaN where it fails."""
        values = np.full((len(self.sizes), len(points), vectors.shape[1]), np.nan)
        epsilons = np.broadcast_to(epsilons, (self.terms, vectors.shape[1]))
        for run in np.unique(runs):
            own = np.flatnonzero(runs == run)
            parameters = np.r_[unknowns.constants(vectors)[:, run], epsilons]
            # Columns that differ only in the constants of other runs are one copy here.
            copies = np.r_[parameters, vectors[unknowns.count :], np.zeros((1, vectors.shape[1]))]
            _, kept, columns = np.unique(copies, True, True, axis=1)
            solved = self._run(points[own], run, unknowns, vectors[:, kept], parameters[:, kept])
            values[:, own] = solved[..., columns.ravel()]
        return values

    def at_readings(self, unknowns: Unknowns, vectors: Array, epsilons: Any = 0.0) -> Array:
        task = self.task
        values = self.at(task.points, task.runs, unknowns, vectors, epsilons)
        return np.asarray(values[task.which, np.arange(len(task.which))])

    def on_grid(self, unknowns: Unknowns, vectors: Array, grid: Grid) -> Array:
        """(solution, run, *grid, column)."""
        table = points_of([np.arange(self.task.run_count, dtype=float), *grid])
        values = self.at(table[:, 1:], table[:, 0].astype(int), unknowns, vectors)
        return values.reshape(len(values), self.task.run_count, *map(len, grid), -1)

    def finer(self) -> "Solver":
        """A second and more accurate solver, against which to measure this one's error."""
        other = copy(self)
        if self.march and self.march.lines.spaces:
            other._remesh(subdivide(self.meshes[1 - self.form.time], 2), 1e-7)
        elif self.march:
            other.march = March(self.march.lines, 1e-11)
        return other

    def adapt(self, unknowns: Unknowns, vector: Array, tolerances: Array) -> bool:
        """Refine in space until each solution is within its tolerance, and say if that was needed.

        The tolerances are shares of each solution's spread.
        """
        if not self.march:
            return False
        first = self.march
        time = self.form.time
        # The very start is left out: where conditions clash there, no mesh resolves the solution.
        read = np.unique(self.task.points[:, time])
        moments = np.union1d(np.linspace(-0.98, 1, 50), read[read > -0.999][:: len(read) // 50 + 1])
        while True:
            breaks = self.meshes[time - 1]
            across = in_cells(breaks, np.array([-0.9, 0, 0.9]))
            grid = [moments if axis == time else across for axis in range(len(self.meshes))]
            values = self.on_grid(unknowns, vector[:, None], grid)
            spreads = values.reshape(len(values), -1).std(axis=1)
            self.sizes = np.where(~self.task.measured & (spreads > 0), spreads, self.sizes)
            if len(grid) == 1 or len(breaks) > MOST_CELLS:
                break
            errors = np.abs(values - self.finer().on_grid(unknowns, vector[:, None], grid))
            errors = np.moveaxis((errors.T / (tolerances * self.sizes)).T, 3 - time, 0)
            errors = np.nan_to_num(errors, nan=np.inf).reshape(len(breaks) - 1, -1).max(axis=1)
            if errors.max() < 1 or (np.isinf(errors).any() and len(breaks) > MOST_CELLS / 4):
                break
            self._remesh(halved(breaks, errors >= max(errors.max() / 5, 0.5)), 1e-6)
        return self.march is not first

    def _remesh(self, breaks: Array, tolerance: float) -> None:
        self.meshes = [self.meshes[a] if a == self.form.time else breaks for a in range(2)]
        self.march = March(Lines(self.form, breaks, self._edges), tolerance)

    def _run(
        self, points: Array, run: int, unknowns: Unknowns, vectors: Array, parameters: Array
    ) -> Array:
        task = self.task
        form = self.form

        def given(quantity: Quantity, points: Array) -> Array:
            return task.given(quantity, points, run, unknowns, vectors)

        def evaluate(known: Known, points: Array, state: Any = None) -> Array:
            each = [
                (given if form.state_of(q) is None else state)(q, points) for q in known.quantities
            ]
            arguments = [*task.domain.outward(points).T[:, :, None], *each, *parameters]
            return known.formula.stacked(arguments, (len(points), vectors.shape[1]))

        if not self.march:
            return evaluate(form.solutions, points)
        lines = self.march.lines
        span = task.domain.stretch(form.time, 1.0)
        owners = [task.equations.solutions.index(state.name) for state in form.states]
        sizes = self.sizes[owners] / span ** np.array([sum(state.orders) for state in form.states])
        start = np.where(np.arange(len(self.meshes)) == form.time, -1.0, lines.points)
        first = (evaluate(form.start, start) / sizes[:, None, None]).reshape(-1, vectors.shape[1])
        numbers = np.r_[np.repeat(sizes[:, None], vectors.shape[1], axis=1), parameters]

        def state(variables: Array, moments: Any, quantity: Quantity, points: Array) -> Any:
            return sizes[form.state_of(quantity)] * lines.read(quantity, points, variables, moments)

        times = points[:, form.time].round(13)
        order = times.argsort()
        ranked = times[order]
        values = np.full((len(self.sizes), len(points), vectors.shape[1]), np.nan)
        stops = self._stops(run, ranked, unknowns, parameters[: len(task.equations.constants)])
        for moments, variables in self.march(first, numbers, given, np.unique(times), *stops):
            own = order[ranked.searchsorted(moments[0]) : ranked.searchsorted(moments[-1], "right")]
            reader = partial(state, variables, moments.searchsorted(times[own]))
            values[:, own] = evaluate(form.solutions, points[own], reader)
        return values

    def _stops(
        self, run: int, times: Array, unknowns: Unknowns, constants: Array
    ) -> tuple[Array, Array]:
        """The times at which a term bends or changes fast, and those at which one may jump."""
        task = self.task
        time = self.form.time
        features = task.features(constants)[time]
        bases = (each.space.bases for each in unknowns.fields.values())
        fields = [subdivide(each[time].breaks, 16) for each in bases if time in each]
        stops = np.concatenate([features.details, task.changes(time, [run]), *fields])
        steps = task.changes(time, [run], held_only=True)
        # A held input steps just beside its rows, and one stop serves for both.
        beside = times[times.searchsorted(steps - 5 * BESIDE) % len(times)]
        steps = np.where(np.abs(beside - steps) < 5 * BESIDE, beside, steps)
        return stops.round(13), np.r_[features.edges, steps]
