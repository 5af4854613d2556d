"""A fitted model's filter: its variables, its longest step and its noises."""

from dataclasses import replace
from itertools import product
from statistics import NormalDist
from typing import Any

import numpy as np
import sympy

from fieldgate.epinn.answers import Array
from fieldgate.epinn.manifest import Live
from fieldgate.epinn.model import band_width
from fieldgate.readers.times import SECONDS, Times, parse_time, time_unit
from fieldgate.timing import Timing
from fieldgate_training.epinn.errors.head import tails
from fieldgate_training.epinn.export.predictor import Predictor
from fieldgate_training.epinn.export.tracing import Recorder, trace
from fieldgate_training.epinn.live.step import Step
from fieldgate_training.epinn.problem.task import Task
from fieldgate_training.epinn.shooting.explicit import Explicit, NotExplicitError
from fieldgate_training.equations.language import TIME

DIFFERENCE = 0.1  # by which a source's constants, and its noise, may differ from those of training
# How far the states and the disturbances may wander over the readings' span, in their sizes
WANDERS = np.array(list(product(np.geomspace(1e-4, 1, 7), np.geomspace(1e-2, 30, 7))))
STEP_ERROR = 1e-3  # of a state's size: what halving a step may change
MOST_FRAMES = 1200  # to which the noises are fitted, from up to four runs


def live_filter(predictor: Predictor) -> tuple[Live, bytes] | None:
    """Its manifest and graph, if the problem is of ordinary differential equations in time."""
    form = _explicit(predictor)
    if form is None:
        return None
    task = predictor.task
    step, samples = _first_step(predictor, form)
    span = float(np.ptp(task.readings.points))
    longest = _longest(step, samples, span)
    count = len(step.sizes)
    states = len(form.states)
    # A source may start anywhere within a few times what its states did in training.
    variances = np.where(np.arange(count) < states, 4.0, 1.0)
    first = np.r_[samples[:, :count].mean(axis=0), np.diag(variances).ravel()]
    runs = [_frames(predictor, run, longest) for run in range(min(task.run_count, 4))]
    frames = np.array([each[: min(MOST_FRAMES // 3, *map(len, runs))] for each in runs])

    # All the wanders are tried at once, each on every run.
    drifts = np.pad(WANDERS.repeat(states, axis=1) ** 2 / span, [(0, 0), (0, len(step.varying))])
    drifts = drifts[:, None] * np.eye(count)
    errors, sigmas = _innovations(replace(step, drift=drifts.repeat(len(runs), 0)), first, frames)
    squares = (errors / sigmas) ** 2
    # A factor on all the noises has a closed form. Student's t keeps a few outliers harmless.
    factors = np.minimum(squares, 50 * np.median(squares, 1, keepdims=True)).mean(1, keepdims=True)
    losses = np.log(sigmas**2 * factors) / 2 + 5.5 * np.log1p(squares / factors / 10)
    losses = np.nan_to_num(losses.sum(axis=1), nan=np.inf)
    if not (squares.size and np.isfinite(losses.min())):
        return None
    # Of the wanders that explain the readings about as well, the largest cries wolf the least.
    best = max(np.flatnonzero(losses <= losses.min() + 1), key=lambda k: WANDERS[k].prod())
    alpha, shift, _ = tails(np.sqrt(squares[best] / factors[best]))
    factor = factors[best] * np.exp(shift) * (1 + DIFFERENCE) ** 2
    step = replace(step, drift=factor * drifts[best], noise=factor * step.noise)
    inputs = [float(signals[0].values[0]) for signals in task.inputs.values()]
    rate = task.problem.decision.false_alarm / len(task.by_solution)
    limit = band_width(NormalDist().inv_cdf(rate / 2), np.array(2 * alpha))
    live = Live(
        start=first.tolist(),
        inputs=inputs,
        longest_step=longest,
        most_repeats=[_most_repeats(task, solution) for solution in task.by_solution],
        **_clock(task, float(limit)),
    )
    columns = len(first) + frames.shape[2]
    width = 2 * len(task.outputs) + len(first)
    return live, trace(lambda table, xp: [step(table, xp)], "step", columns, ["stepped"], width)


def _most_repeats(task: Task, solution: int) -> int:
    """A few more than one sensor's longest run of the same reading."""
    changes = np.diff(task.values[task.path.through(task.which == solution)[0]])
    return int(np.diff(np.flatnonzero(np.r_[1, changes, 1])).max()) + 2


def _clock(task: Task, limit: float) -> dict[str, Any]:
    """How a stream's times, which are like those of the training file, give the coordinate."""
    problem = task.problem
    (name,) = problem.physics.coordinates
    along = task.readings.points[:, 0]
    times = task.readings.times.get(name, Times(along, dated=False))
    clock = task.readings.clocks.get(name, {})
    own_unit = "seconds" if times.dated else times.unit
    model_unit = time_unit(clock.get("unit"))
    unit = SECONDS[model_unit] / SECONDS[own_unit] if model_unit and own_unit else 1.0
    origin = parse_time(clock["origin"])[0] if times.dated else 0.0
    places = task.domain.along(0, task.points[:, 0])
    steps = [np.diff(np.unique(places[task.runs == run])) for run in range(task.run_count)]
    timing = Timing.of(
        replace(times, values=times.values[np.isfinite(times.values)]),
        unit * float(np.median(np.concatenate(steps))),
        column=[problem.columns[name]],
        group=problem.data.group if problem.data else None,
        threshold=limit,
    )
    return {"time": timing, "origin": None if clock.get("starts") else origin, "unit": unit}


def _explicit(predictor: Predictor) -> Explicit | None:
    task = predictor.task
    equations = task.equations
    (name, axis), *others = task.problem.physics.coordinates.items()
    timed = name in TIME or time_unit(axis.unit)
    plain = task.by_solution and not equations.fields and all(map(task.can_hold, task.inputs))
    if others or not (timed and plain and equations.states(0)) or equations.interfaces:
        return None
    try:
        form = Explicit(equations, 0, perturbed=False)
    except NotExplicitError:
        return None
    functions = sympy.Tuple(*form.rates.exprs, *form.solutions.exprs).atoms(sympy.Function)
    names = {type(each).__name__ for each in functions} - {"Abs", "Heaviside", "DiracDelta"}
    return form if all(hasattr(Recorder, name) for name in names) else None


def _first_step(predictor: Predictor, form: Explicit) -> tuple[Step, Array]:
    """A step with no drift, and rows of its variables, inputs and time along the fitted runs."""
    task = predictor.task
    estimate = predictor.result.fit.estimate
    at = np.linspace(task.points.min(), task.points.max(), 200)
    times = task.domain.along(0, at)
    values, ahead = (predictor.solution.on_grid([at + later]) for later in (0, 1e-6))
    by_order = values, (ahead - values) / (1e-6 * task.domain.stretch(0, at))
    states = np.array([by_order[q.orders[0]][task.outputs.index(q.name)] for q in form.states])
    sizes = np.maximum(states.std(axis=(1, 2)), 1e-3 * np.abs(states).max(axis=(1, 2))) + 1e-300
    rates = np.abs(np.gradient(states, times, axis=2)).mean(axis=(1, 2)) + sizes / np.ptp(times)

    assert predictor.result.assessment
    found = predictor.result.assessment.keys["parameters"].values()
    varying = [k for k, each in enumerate(found) if not each.unbounded]
    by_run = estimate.unknowns.constants(estimate.vector)
    constants = np.median(by_run, axis=1)
    spreads = np.maximum(DIFFERENCE * np.abs(constants), 2 * by_run.std(axis=1)) + 1e-300
    sizes = np.r_[sizes, 2 * DIFFERENCE * rates, spreads[varying]]
    step = Step(task, form, constants, varying, sizes, np.diag(0 * sizes), *_sensors(predictor))
    flat = states.reshape(len(states), -1).T
    variables = np.c_[flat, 0 * flat, np.tile(constants[varying], (len(flat), 1))] / sizes
    inputs = [np.concatenate([signal(times) for signal in runs]) for runs in task.inputs.values()]
    return step, np.column_stack([variables, *inputs, np.tile(times, task.run_count)])


def _sensors(predictor: Predictor) -> tuple[Array, dict[int, tuple[float, float]]]:
    """The part of each sensor's noise that its neighbours do not share, and its law, if any."""
    task = predictor.task
    fitted = predictor.result.fit.estimate.fitted
    noise = np.zeros((1, len(task.outputs)))
    laws = {}
    for j, head in predictor.heads.items():
        misfits = task.values - fitted
        own = task.path.through(task.which == j)[0]
        least = max(task.stated[own].min(), 1e-5 * task.spreads[j])
        if head.plain and head.weights[0] > 0:
            offset = head.offset * (task.means[j] ** 2 + task.spreads[j] ** 2)
            laws[j] = float(head.weights[0]), offset
            misfits /= (fitted**2 + offset) ** (head.weights[0] / 2)
            least = 0
        steps = np.abs(np.diff(misfits[own], prepend=0))
        noise[0, j] = max(np.mean(steps.clip(0, 5 * np.quantile(steps, 0.75)) ** 2) / 2, least**2)
    return noise, laws


def _longest(step: Step, samples: Array, span: float) -> float:
    """The longest step that two halves confirm. It also sets the step's squarings to suit."""
    count = len(step.sizes)
    first, inputs, times = np.hsplit(samples, [count, -1])
    zeros = np.zeros((len(samples), count**2))
    unread = np.zeros((len(samples), 2 * len(step.task.by_solution)))

    def moved(variables: Array, times: Array, elapsed: float) -> Array:
        part = np.tile([elapsed, 0, 1], (len(samples), 1))
        stepped = step(np.c_[variables, zeros, inputs, inputs, times, part, unread])
        return np.asarray(stepped[:, 0, 2 * len(step.task.outputs) :][:, :count])

    def close(one: Array, other: Array, error: float) -> bool:
        return bool(np.mean((np.abs(one - other) < error).all(axis=1)) > 0.95)

    for longest in span * 0.5 ** np.arange(20):
        whole = moved(first, times, longest)
        halves = moved(moved(first, times, longest / 2), times + longest / 2, longest / 2)
        if close(whole, halves, STEP_ERROR):
            break
    step.squarings = 2
    while step.squarings < 30 and not close(moved(first, times, longest), whole, STEP_ERROR / 10):
        step.squarings += 1
    step.squarings += 2  # for a plant that is quicker than any in training
    return float(longest)


def _frames(predictor: Predictor, run: int, longest: float) -> Array:
    """One run as the columns of a step that follow the state."""
    task = predictor.task
    own = task.runs == run
    read = task.domain.along(0, task.points[own, 0])
    signals = [each[run] for each in task.inputs.values()]
    rows = np.concatenate([read, *(signal.at for signal in signals)])
    times = np.unique(rows[rows >= read.min()])[:MOST_FRAMES]
    times = times[np.diff(times, append=np.inf) > 1e-9 * np.ptp(read)]
    parts = np.append(0, np.ceil(np.diff(times) / longest).cumsum())
    times = np.interp(np.arange(min(parts[-1] + 1, MOST_FRAMES)), parts, times)
    readings = np.full((len(times) + 1, len(task.by_solution)), np.nan)
    columns = np.searchsorted(list(task.by_solution), task.which[own])
    readings[times.searchsorted(read - 1e-9 * np.ptp(read)), columns] = task.values[own]
    before = np.r_[times[0], times[:-1]]
    inputs = [signal(at) for at in (before, times) for signal in signals]
    part = np.c_[before, times - before, 0 * times, 1 + 0 * times]
    limits = 1e3 * np.isfinite(readings[:-1])
    return np.column_stack([*inputs, part, np.nan_to_num(readings[:-1]), limits])


def _innovations(step: Step, first: Array, frames: Array) -> tuple[Array, Array]:
    """(wander, reading): each one less its prediction, and that prediction's σ_p."""
    measured = list(step.task.by_solution)
    count = len(step.task.outputs)
    states = np.tile(first, (len(WANDERS) * len(frames), 1))
    predictions = []
    for frame in np.tile(frames, (len(WANDERS), 1, 1)).swapaxes(0, 1):
        prediction, states = np.hsplit(step(np.c_[states, frame])[:, 0], [2 * count])
        predictions.append(prediction.reshape(len(WANDERS), len(frames), 2, count)[..., measured])
    mean, sigma = np.transpose(predictions, (3, 1, 2, 0, 4))
    readings, limits = np.split(frames[..., -2 * len(measured) :], 2, axis=2)
    # The first readings only show where the source started.
    scored = (limits > 0) & ((limits > 0).cumsum(axis=1) > len(step.form.states))
    return (readings - mean)[:, scored], sigma[:, scored]
