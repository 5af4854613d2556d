"""Where a fit starts: a network that has seen the readings alone, and unknowns to match it."""

from dataclasses import replace

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.fit.matching import Sample, match
from fieldgate_training.epinn.joint.misfit import Neighbourhoods
from fieldgate_training.epinn.joint.network import Network
from fieldgate_training.epinn.joint.posterior import Posterior
from fieldgate_training.epinn.joint.rows import ReadingRows
from fieldgate_training.epinn.joint.solver import WEIGHT_PRIOR, State, Unknowns, minimise
from fieldgate_training.epinn.joint.task import BLOCK, NetworkTask

FEWEST_CYCLES = 3
HIDDEN = (12, 12, 12)
FACTOR_PRIOR = 10.0  # standard deviation of a positive unknown's logarithm
UNITS_PRIOR = 100.0  # and of any other, in its own units


def untrained(task: NetworkTask, hidden: tuple[int, ...]) -> State:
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


def _random_vector(task: NetworkTask, network: Network) -> Array:
    anywhere = task.rng.uniform(-1, 1, (100, task.points.shape[1]))
    weights = network.initial(np.r_[task.rng.choice(task.points, 100), anywhere], task.rng)
    return np.append(weights, np.zeros(len(task.declared)))


def _waves(task: NetworkTask) -> list[tuple[int, float]]:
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


def widen(task: NetworkTask, state: State) -> State:
    """The same function in a network half as wide again."""
    inputs, *hidden, _ = state.network.widths
    wider = replace(state.network, widths=(inputs, *(width * 3 // 2 for width in hidden), 1))
    vector = state.network.widened(state.vector, wider, _random_vector(task, wider))
    vector[wider.size :] = state.raw
    return replace(state, network=wider, vector=vector)


def fit_readings(task: NetworkTask, state: State) -> tuple[State, float]:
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


def estimate_unknowns(task: NetworkTask, state: State) -> State:
    """Estimate each unknown from the first constraint that holds it, and give it its unit."""
    free = np.array([each.guess is None for each in task.declared], bool)
    collocation, points = task.collocation, task.rng.permutation(task.points)[:500]
    equation = collocation.rows(collocation.constraints[0], points, state)
    blocks = [equation, *collocation.survey(state)[1:]]
    start = state.unknowns.start
    # An equation with an unknown in every term gives only their ratios, so it goes last.
    samples = [Sample(b.residual, b.coordinates, b.anchor, {}, len(free), True) for b in blocks]
    for sample in samples[::-1] if samples[0].homogeneous(free) else samples:
        if (present := free & sample.present).any():
            start = match(
                [sample], start, np.flatnonzero(present).tolist(), state.unknowns.positive
            )
            free = free & ~present
    # The unit is how far an unknown must move for its term to be as large as the others.
    effects = [
        np.linalg.norm(rows.slopes(rows.anchor, start)[1], axis=1) / np.linalg.norm(rows.weight)
        for rows in blocks
    ]
    effect = np.nan_to_num(effects).max(axis=0)
    unit = np.where(effect > 0, 1 / effect, np.maximum(np.abs(start), 1))
    return replace(state, unknowns=replace(state.unknowns, start=start, unit=unit))
