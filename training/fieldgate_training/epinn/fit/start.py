"""Where a fit starts: a network that has seen the readings alone, and unknowns to match it."""

from dataclasses import replace

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.errors.misfit import Neighbourhoods
from fieldgate_training.epinn.errors.posterior import Posterior
from fieldgate_training.epinn.fit.network import Network
from fieldgate_training.epinn.fit.rows import ReadingRows, ResidualRows
from fieldgate_training.epinn.fit.solver import WEIGHT_PRIOR, State, Unknowns, minimise
from fieldgate_training.epinn.problem.task import BLOCK, Task

FEWEST_CYCLES = 3
DECADES = 10.0 ** np.arange(-20, 20.1, 0.25)
FACTOR_PRIOR = 10.0  # standard deviation of a positive unknown's logarithm
UNITS_PRIOR = 100.0  # and of any other, in its own units


def untrained(task: Task, hidden: tuple[int, ...]) -> State:
    """Random weights, a sine and a cosine for each strong wave, and the guesses, or else 1."""
    declared = task.declared
    positive = np.array([unknown.positive for unknown in declared], bool)
    start = np.array([1.0 if unknown.guess is None else unknown.guess for unknown in declared])
    prior = np.where(positive, FACTOR_PRIOR, UNITS_PRIOR) ** -2.0
    unknowns = Unknowns(positive, start, np.ones(len(declared)), prior)
    waves = _waves(task)
    sines = 2 * len(waves)
    network = Network((task.points.shape[1], hidden[0] + sines, *hidden[1:], 1), sines)
    vector = _random_vector(task, network)
    for number, (axis, frequency) in enumerate(waves):
        pair = network.layers(vector)[0][:, 2 * number : 2 * number + 2]
        pair[:] = 0
        pair[axis], pair[-1, 1] = frequency, np.pi / 2
    return State(network, unknowns, vector)


def _random_vector(task: Task, network: Network) -> Array:
    anywhere = task.rng.uniform(-1, 1, (100, task.points.shape[1]))
    weights = network.initial(np.r_[task.rng.choice(task.points, 100), anywhere], task.rng)
    return np.append(weights, np.zeros(len(task.declared)))


def _waves(task: Task) -> list[tuple[int, float]]:
    """The axis and frequency of each wave that holds much of the readings' variance."""
    some = task.rng.permutation(len(task.points))[:BLOCK]
    waves = []
    for axis, along in enumerate(task.points[some].T):
        cycles = np.arange(0.25, min(len(np.unique(along)) / 4, 400), 0.25)
        frequencies = 2 * np.pi * cycles / max(np.ptp(along), 1e-6)
        basis = np.exp(1j * np.outer(frequencies, along))
        rest = task.values[some]
        for _ in range(2 if len(cycles) else 0):
            amplitudes = basis @ rest / len(rest)
            peak = np.abs(amplitudes).argmax()
            if 2 * abs(amplitudes[peak]) ** 2 < 0.05 + 16 / len(rest):
                break
            rest = rest - 2 * (amplitudes[peak].conj() * basis[peak]).real
            if cycles[peak] >= FEWEST_CYCLES:
                waves.append((axis, frequencies[peak]))
    return waves


def widen(task: Task, state: State) -> State:
    """The same function in a network half as wide again."""
    inputs, *hidden, _ = state.network.widths
    wider = replace(state.network, widths=(inputs, *(width * 3 // 2 for width in hidden), 1))
    vector = state.network.widened(state.vector, wider, _random_vector(task, wider))
    vector[wider.size :] = state.raw
    return replace(state, network=wider, vector=vector)


def fit_readings(task: Task, state: State) -> tuple[State, float]:
    """Fit without the equation, and give the noise. The readings choose the prior's strength."""
    some = task.rng.permutation(len(task.points))[:BLOCK]
    points, values = task.points[some], task.values[some]
    neighbourhoods = Neighbourhoods(points)
    state, sigma = replace(state, decay=0.1), 0.1
    for sweep in range(12):
        rows = [ReadingRows(points, values, np.full(len(values), 1 / sigma))]
        state = minimise(state, rows, steps=10, tolerance=0.5)
        errors = values - state.channels(points)[0]
        if sweep and errors.std() > 0.1 and neighbourhoods.structured(errors):
            # Much of the signal is still missing, and must not be mistaken for noise.
            state = widen(task, state) if sweep == 5 else state
            continue
        freedom = Posterior(state, rows, []).leverage.sum()
        sigma = float(
            np.clip(np.sqrt(errors @ errors / (len(errors) - freedom)), 0.01, 0.1 + sweep)
        )
        state = replace(state, decay=min(freedom / (state.vector @ state.vector), 10))
        if sweep >= 2:
            break
    return replace(state, decay=WEIGHT_PRIOR), max(sigma, task.floor)


def estimate_unknowns(task: Task, state: State, keep_guesses: bool = True) -> State:
    """Estimate each unknown from the first constraint that holds it, and give it its unit."""
    free = [i for i, each in enumerate(task.declared) if each.guess is None or not keep_guesses]
    collocation, points = task.collocation, task.rng.permutation(task.points)[:500]
    equation = collocation.rows(collocation.constraints[0].residual, points, state)
    blocks = [equation, *collocation.survey(state)[1:]]
    start = state.unknowns.start
    # An equation with an unknown in every term gives only their ratios, so it goes last.
    symbols = [equation.residual.arguments[2][index] for index in free]
    only_ratios = all(term.has(*symbols) for term in equation.residual.expr.as_ordered_terms())
    for rows in blocks[::-1] if only_ratios else blocks:
        present = [index for index in free if rows.residual.by_unknown[index] != 0]
        free = [index for index in free if index not in present]
        orders = (present[first:] + present[:first] for first in range(min(len(present), 3)))
        solutions = (_solve(rows, start, order, state.unknowns) for order in orders)
        start = min(solutions, key=lambda solution: solution[1], default=(start, 0))[0]
    # The unit is how far an unknown must move for its term to be as large as the others.
    effects = [
        np.linalg.norm(rows.slopes(rows.anchor, start)[1], axis=1) / np.linalg.norm(rows.weight)
        for rows in blocks
    ]
    effect = np.nan_to_num(effects).max(axis=0)
    unit = np.where(effect > 0, 1 / effect, np.maximum(np.abs(start), 1))
    return replace(state, unknowns=replace(state.unknowns, start=start, unit=unit))


def _solve(
    rows: ResidualRows, values: Array, free: list[int], unknowns: Unknowns
) -> tuple[Array, float]:
    """Least squares for the unknowns in which the residual is linear, and a scan for the rest."""
    residual, symbols = rows.residual, rows.residual.arguments[2]
    linear: list[int] = []
    for index in free:
        if not residual.by_unknown[index].has(*(symbols[other] for other in [index, *linear])):
            linear.append(index)
    scanned = [index for index in free if index not in linear]

    def projected(trial: Array) -> tuple[Array, float]:
        without = np.where(np.isin(range(len(trial)), linear), 0.0, trial)
        rest = residual.value(rows.coordinates, rows.anchor, without)[0]
        terms = residual.slopes(rows.coordinates, rows.anchor, without)[len(rows.anchor) :][linear]
        sizes = np.linalg.norm(terms, axis=1) + 1e-300
        if not np.isfinite([*sizes, rest @ rest]).all():
            return trial, np.inf
        best = np.linalg.lstsq(terms.T / sizes, -rest)[0] / sizes
        solved = trial.copy()
        solved[linear] = np.where(best, best, trial[linear])
        solved = np.where(unknowns.positive, np.abs(solved), solved)
        return solved, float(np.linalg.norm(rest + best @ terms))

    for index in scanned * min(len(scanned), 3):
        signs = (1,) if unknowns.positive[index] else (1, -1)
        trials = np.tile(values, (len(DECADES) * len(signs), 1))
        trials[:, index] = np.outer(DECADES, signs).ravel()
        losses = np.array([projected(trial)[1] for trial in trials])
        # The loss is flat where a term vanishes or swamps the rest. Start at the edge of the flat.
        good = np.flatnonzero(losses <= 1.02 * losses.min())
        low_flat, high_flat = good[0] < len(signs), good[-1] >= len(trials) - len(signs)
        if not (low_flat and high_flat):
            values = trials[good[-1] if low_flat else good[0] if high_flat else losses.argmin()]
            trials = np.tile(values, (41, 1))
            trials[:, index] *= np.geomspace(0.6, 1 / 0.6, 41)
            values = min(trials, key=lambda trial: projected(trial)[1])
    return projected(values)
