"""Integration in time, by SUNDIALS, of several copies of a problem with different unknowns.

The copies share their time steps, so that differences between them are smooth. The integrator
stops wherever a term bends or changes fast, and starts afresh wherever one jumps.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from functools import lru_cache
from itertools import pairwise
from typing import Any

import casadi
import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.problem.domain import in_cells
from fieldgate_training.epinn.problem.equations import Quantity
from fieldgate_training.epinn.shooting.lines import Lines

LONGEST_STRETCH = 2000  # moments, whose variables are in memory at once
SMALL = 1e-3  # of a state's size: below this, the tolerance is absolute

Given = Callable[[Quantity, Array], Array]  # an input or a field at some points, as (point, copy)


class March:
    def __init__(self, lines: Lines, tolerance: float) -> None:
        self.lines = lines
        self._kind = "idas" if lines.spaces else "cvodes"
        self._options = {
            "reltol": tolerance,
            "abstol": tolerance * (1 if lines.spaces else SMALL),
            "max_num_steps": 2000 if lines.spaces else 5000,  # from one moment to the next
            "disable_internal_warnings": True,
            "show_eval_warnings": False,
        }
        if lines.spaces:  # the first step by which it makes the algebraic variables consistent
            self._options["first_time"] = 1e-7
        self._integrator = lru_cache(64)(self._integrator_for)

    def __call__(
        self, first: Array, numbers: Array, given: Given, times: Array, stops: Array, jumps: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Blocks of moments that hold the `times`, each with its (variable, moment, copy).

        They end early if the integration fails. `first` has the variables at the start.
        """
        lines = self.lines
        copies = first.shape[1]
        numbers = np.vstack([numbers, *(given(q, points) for q, points, _ in lines.steady)])
        knots = np.union1d(np.r_[stops, jumps], [-1, 1])
        controls = self._controls(knots, given, copies)
        moments = np.union1d(times, knots[knots <= max(times[-1], knots[1])])
        afresh = np.isin(moments, jumps) | (np.arange(len(moments)) % LONGEST_STRETCH == 0)
        # Stretches of one step share an integrator, where each longer one needs its own.
        afresh |= len(jumps) > max(len(moments) / 10, 20)
        ends = np.union1d(np.flatnonzero(afresh), len(moments) - 1)
        x = first.ravel("F")
        z = np.repeat(first.mean(axis=0), lines.function.numel_in(2))
        for begin, end in pairwise(ends):
            own = moments[begin : end + 1]
            length = own[-1] - own[0]
            integrator = self._integrator(copies, tuple((own - own[0]) / length))
            stretch = np.repeat([[own[0]], [length]], copies, axis=1)
            spans = knots.searchsorted(np.r_[own[0], own[:-1]], "right") - 1
            try:
                with redirect_stderr(io.StringIO()):  # it prints why it fails
                    found = integrator(
                        x0=x, z0=z, p=np.r_[stretch, numbers].ravel("F"), u=controls[:, spans]
                    )
            except RuntimeError:
                return
            x, z = found["xf"][:, -1], found["zf"][:, -1]
            variables = found["zf" if lines.spaces else "xf"].full()
            yield own, np.moveaxis(variables.reshape(copies, -1, len(own)), 0, -1)

    def _controls(self, knots: Array, given: Given, copies: int) -> Array:
        """(control of each copy, span): between two knots every signal is a straight line."""
        form = self.lines.form
        domain = form.equations.domain
        inside = in_cells(knots, np.array([-0.999, 0.999]))
        times = domain.centred(form.time, inside)[:, None]
        rows = [np.repeat(times[::2], copies, axis=1)]
        for quantity in self.lines.signals:
            values = given(quantity, np.repeat(inside[:, None], domain.dimensions, axis=1))
            slopes = (values[1::2] - values[::2]) / (times[1::2] - times[::2])
            rows += [values[::2], np.nan_to_num(slopes, posinf=0, neginf=0)]
        return np.transpose(rows, (2, 0, 1)).reshape(-1, len(knots) - 1)

    def _integrator_for(self, copies: int, outputs: tuple[float, ...]) -> Any:
        function = self.lines.function
        time = casadi.SX.sym("t")
        inputs = {
            k: casadi.SX.sym(k, function.numel_in(n), copies) for n, k in enumerate("xzpu", 1)
        }
        rates, rows = function.map(copies)(time, *inputs.values())
        system = {k: casadi.vec(v) for k, v in (inputs | {"ode": rates, "alg": rows}).items()}
        return casadi.integrator(
            "march", self._kind, system | {"t": time}, 0, outputs, self._options
        )
