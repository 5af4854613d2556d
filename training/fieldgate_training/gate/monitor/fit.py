"""From a recording to a monitor, whose limits come from five contiguous folds.

Each fold is judged by a model that never saw it. Limits that are set on a model's own training
frames raise many times more false alarms than they promise.
"""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from fieldgate import timing
from fieldgate.gate.monitor.channels import Channels
from fieldgate.gate.monitor.equations.balances import UNDEFINED
from fieldgate.gate.monitor.gaussian import Gaussian
from fieldgate.gate.monitor.monitor import Monitor
from fieldgate.gate.monitor.parameters import Parameters, Timing
from fieldgate.readers.times import Times
from fieldgate_training.gate.monitor import tuning
from fieldgate_training.gate.monitor.gaussians import errors_of
from fieldgate_training.gate.monitor.limits import (
    gain_variance,
    rare_inflation,
    tail_inflation,
    term_limits,
)
from fieldgate_training.gate.monitor.linear import Changes, Levels, usual_step
from fieldgate_training.gate.monitor.network import (
    MaskedAutoencoder,
    choose_neighbours,
    steps_for,
)
from fieldgate_training.gate.monitor.recording import LAST_FOLD, MIDDLE_FOLD, Array, Recording
from fieldgate_training.gate.monitor.repeats import repeat_limits, resting_values
from fieldgate_training.gate.monitor.states import counters, settings

FRAME_TERMS = ["level", "level_size", "equation"]
TIME_TERMS = ["change", "change_size", "gain", "bias", "equation_bias", "noise"]


class EquationModel(Protocol):
    count: int  # of its channels

    def run(self, inputs: Array) -> list[Array]: ...

    def added_to(
        self, models: list[Parameters], recording: Recording, parts: list[Array], noise: Array
    ) -> list[Parameters]:
        """Each model with equations fitted to its part. No sensor's noise is above `noise`."""


@dataclass(frozen=True)
class Task:
    recording: Recording
    resolution: Array
    states: Array  # the columns that hold a state
    low: Array
    high: Array
    false_alarm: float
    terms: list[str] = field(default_factory=lambda: FRAME_TERMS + TIME_TERMS)
    balances: EquationModel | None = None
    network: bool = True
    may_wander: bool = True
    one_kind: bool = False
    widening: float = 0  # of the limits on lasting misfits
    held_back: Array | None = None  # the frames of the last fold, if they are already chosen
    device: str = "cpu"


@dataclass
class Model:
    parameters: Parameters
    frame_threshold: float = 1.0  # for a frame that is judged alone

    def timing(
        self, times: Times, column: list[str] | None, group: str | None, stride: int = 1
    ) -> timing.Timing:
        assert self.parameters.timing and column
        step = float(self.parameters.timing.step)
        return timing.Timing.of(times, step, column=column, group=group, threshold=1, stride=stride)


@dataclass(frozen=True)
class Fitted:
    served: Model  # of the whole recording
    earlier: Model  # of all but the last fold, with limits from the other folds
    folds: Array
    frame_scores: Array  # held out, of each frame alone
    wandering: Array
    odd_folds: list[int]


class Fit:
    """`models` holds one model without each fold in turn, and then the one of all frames."""

    def __init__(self, task: Task) -> None:
        self._task, recording = task, task.recording
        self._folds = recording.folds(task.held_back)
        self._parts = [self._folds != fold for fold in range(tuning.FOLDS + 1)]
        self._levels = Levels(recording, task.resolution, task.states, self._folds)
        self._changes, self._counters = None, counters(recording) & ~task.states
        self._settings = settings(recording.readings)
        if recording.times is not None:
            self._step = usual_step(recording)
            if task.may_wander:
                self._levels.find_wandering(self._folds, ~recording.starts)
            self._levels.wandering &= ~self._settings
            self._levels.count(self._counters)
            steps = recording.elapsed / self._step
            self._changes = Changes(self._levels, steps, task.states, self._folds)
            self._resting = resting_values(recording, self._settings)
        equations = task.balances.count if task.balances else 0
        self._channels = Channels(len(task.resolution), equations)
        self._without_last = np.ones(self._channels.count)  # the tolerances, had it been unseen
        self._models = [Model(self._linear(part)) for part in self._parts]

    def finish(self) -> Fitted:
        task, folds = self._task, self._folds
        tolerance, odd = self._inflate_levels()
        usual = ~np.isin(folds, odd)
        if self._changes:
            self._inflate_changes(self._changes)
        if task.network:
            self._add_networks(tolerance, usual)
        if task.balances:
            drafts = [model.parameters for model in self._models]
            added = task.balances.added_to(drafts, task.recording, self._parts, self._noise())
            for model, parameters in zip(self._models, added, strict=True):
                model.parameters = parameters
        values = np.empty((len(folds), self._channels.count))
        for fold in range(tuning.FOLDS):
            values[folds == fold] = self._values(self._models[fold], folds == fold)
        served, earlier = self._models[-1], self._models[LAST_FOLD]
        self._set_limits(earlier, values, usual & (folds != LAST_FOLD), folds != LAST_FOLD)
        earlier.parameters = replace(
            earlier.parameters,
            limits=earlier.parameters.limits * self._without_last,
            frame_limits=earlier.parameters.frame_limits * self._without_last,
        )
        scores = self._set_limits(served, values, usual, self._parts[-1])
        return Fitted(served, earlier, folds, scores, self._levels.wandering, odd)

    def _linear(self, part: Array) -> Parameters:
        levels, task, timing = self._levels, self._task, None
        mean, gaussian = levels.fit(part)
        if changes := self._changes:
            regular, irregular = (changes.fit(kind, part, mean) for kind in (True, False))
            timing = Timing(np.array(self._step), regular, irregular, self._resting)
        return Parameters(
            mean=levels.origin + mean * levels.scale,
            scale=levels.scale,
            low=task.low,
            high=task.high,
            unlearned=levels.unlearned,
            level=gaussian,
            limits=np.full(self._channels.count, np.inf),
            frame_limits=np.full(self._channels.count, np.inf),
            settings=self._settings & task.states,
            one_kind=task.one_kind,
            timing=timing,
        )

    def _mean(self, model: Model) -> Array:
        mean: Array = (model.parameters.mean - self._levels.origin) / self._levels.scale
        return mean

    def _held_out(self, rows: list[Array], gaussians: list[Gaussian]) -> tuple[Array, Array]:
        """Misfits and mean squares, fold after fold."""
        measured = [errors_of(*pair) for pair in zip(gaussians, rows, strict=True)]
        misfits = np.concatenate([errors / tolerance for errors, tolerance, _ in measured])
        return misfits, np.concatenate([squares for *_, squares in measured])

    def _inflate_levels(self) -> tuple[Array, list[int]]:
        """Widen each sensor's tolerance to its held-out errors. Gives them, and the odd folds."""
        levels, models = self._levels, self._models[: tuning.FOLDS]
        rows = [levels.rows[self._folds == k] - self._mean(model) for k, model in enumerate(models)]
        misfits, squares = self._held_out(rows, [model.parameters.level for model in models])
        order = np.argsort(self._folds, kind="stable")
        medians = np.array(
            [np.median(squares[self._folds[order] == k]) for k in range(tuning.FOLDS)]
        )
        odd = np.flatnonzero(medians > tuning.ODD_FOLD**2 * max(np.median(medians), 1)).tolist()
        usual = ~np.isin(self._folds[order], odd)
        inflation = tail_inflation(misfits[usual], levels.present[order][usual])
        served = self._models[-1]
        errors, spread, _ = errors_of(served.parameters.level, levels.rows - self._mean(served))
        self._rare = rare_inflation(errors / spread, levels.weights)
        inflation = np.maximum(inflation, self._rare)
        early = usual & (self._folds[order] != LAST_FOLD)
        share = (
            np.maximum(tail_inflation(misfits[early], levels.present[order][early]), self._rare)
            / inflation
        )
        self._without_last[self._channels.level] = self._without_last[self._channels.bias] = share
        for model in self._models:
            level = _inflated(model.parameters.level, inflation, squares[usual])
            model.parameters = replace(model.parameters, level=level)
        return errors_of(level, levels.rows[:1])[1], odd

    def _inflate_changes(self, changes: Changes) -> None:
        for name, regular in (("regular", True), ("irregular", False)):
            held = [changes.rows(regular) & (self._folds == k) for k in range(tuning.FOLDS)]
            transitions = [getattr(model.parameters.timing, name) for model in self._models]
            rows = [
                changes.errors(transition, self._mean(model), chosen)
                for transition, model, chosen in zip(transitions, self._models, held, strict=False)
            ]
            misfits, squares = self._held_out(rows, [each.errors for each in transitions[:-1]])
            present = np.concatenate([changes.present[each] for each in held])
            every, served = changes.rows(regular), transitions[-1]
            errors = changes.errors(served, self._mean(self._models[-1]), every)
            errors, spread, _ = errors_of(served.errors, errors)
            rare = rare_inflation(errors / spread, changes.weights[every])
            inflation = np.maximum(tail_inflation(misfits, present), rare)
            if regular:
                early = slice(len(misfits) - len(rows[LAST_FOLD]))
                share = np.maximum(tail_inflation(misfits[early], present[early]), rare) / inflation
                self._without_last[self._channels.change] = share
                self._without_last[self._channels.noise] = share**2
            wide = [replace(t, errors=_inflated(t.errors, inflation, squares)) for t in transitions]
            # Where changes grow with the readings, the Gaussian's weights mislead.
            plain = [replace(each, unweighted_gain=True) for each in wide]
            weighted, unweighted = (
                gain_variance(*np.hstack(list(map(changes.gains, each, rows, held))))
                for each in (wide, plain)
            )
            surer = unweighted[0] < tuning.PLAIN_GAIN_WINS * weighted[0]
            wide, gains = (plain, unweighted[1]) if surer else (wide, weighted[1])
            for model, transition in zip(self._models, wide, strict=True):
                assert model.parameters.timing
                wider = replace(transition, gain_variance=gains)
                timing = replace(model.parameters.timing, **{name: wider})
                model.parameters = replace(model.parameters, timing=timing)

    def _add_networks(self, tolerance: Array, usual: Array) -> None:
        """Each fold weeds out the sensors for which the linear estimate is as good."""
        levels, served = self._levels, self._models[-1].parameters.level
        usable = ~levels.wandering & ~levels.unlearned & (levels.rows.std(0) > 0)
        if usable.sum() < 2 or not len(chosen := np.flatnonzero(usable & (self._rare == 1))):
            return
        chosen = np.sort(chosen[np.argsort(tolerance[chosen])[: tuning.MOST_CORRECTED]])
        needed = tuning.WINS * len(usual) / (len(usual) + tuning.FEW_FOR_NETWORK)
        misfits, spreads = np.zeros((2, *levels.rows.shape))
        steps = steps_for(len(usual), len(chosen))
        neighbours = np.zeros((len(usable), min(tuning.NEIGHBOURS, usable.sum() - 1)), np.intp)
        neighbours[chosen] = choose_neighbours(served, chosen, usable)
        judged, trained = np.zeros(len(usual), bool), {}
        for index in sorted(range(tuning.FOLDS + 1), key=lambda fold: fold != MIDDLE_FOLD):
            model, held = self._models[index], ~self._parts[index]
            rows = levels.rows - self._mean(model)
            errors, spread, _ = errors_of(model.parameters.level, rows)
            spread = spread / served.inflation
            network = MaskedAutoencoder(chosen, neighbours[chosen], spread, levels.floor)
            network.fit(rows[~held], errors[~held], levels.present[~held], steps, self._task.device)
            trained[index] = network
            if held.any():
                left, spread = network.corrected(rows[held], errors[held])
                misfits[np.ix_(held, chosen)] = left / spread
                spreads[np.ix_(held, chosen)], judged = spread, judged | held
                counted = judged & usual if (judged & usual).any() else judged
                inflation = tail_inflation(misfits[counted], levels.present[counted])
                wins = inflation * np.median(spreads[counted], 0) < needed * tolerance
                if not len(chosen := chosen[wins[chosen]]):
                    return
        early = usual & (self._folds != LAST_FOLD)
        share = (tail_inflation(misfits[early], levels.present[early]) / inflation)[chosen]
        for channel in (self._channels.level, self._channels.bias):
            self._without_last[channel][chosen] = share
        for index, network in trained.items():
            model, corrected = self._models[index], network.served(chosen, inflation[chosen])
            model.parameters = replace(model.parameters, network=corrected)

    def _noise(self) -> Array:
        """A bound on each sensor's noise: its spread given the others, or given the last frame."""
        served = self._models[-1].parameters
        gaussians = [served.level, *([served.timing.regular.errors] if served.timing else [])]
        spreads = [errors_of(each, self._levels.rows[:1])[1] / each.inflation for each in gaussians]
        bound: Array = np.min(spreads, 0) * served.scale
        return bound

    def _values(self, model: Model, chosen: Array) -> Array:
        """Every channel on these frames, as the served monitor computes it, with no alarms."""
        unlimited = replace(model.parameters, limits=np.full(self._channels.count, np.inf))
        monitor = Monitor(unlimited, self._task.balances.run if self._task.balances else None)
        part = self._task.recording[chosen]
        if part.times is None:
            return monitor.alone(part.readings).values
        runs = (
            monitor.in_parts(part.times[rows], part.readings[rows]) for rows in part.stretches()
        )
        return np.concatenate([outcome.values for run in runs for outcome in run])

    def _set_limits(self, model: Model, values: Array, counted: Array, part: Array) -> Array:
        """From the `counted` held-out values. Gives those frames' scores, each judged alone."""
        largest_gain = np.abs(values[part, self._channels.gain]).max()
        values = values[counted]
        values[np.abs(values) >= UNDEFINED] = 0
        task, channels, changes = self._task, self._channels, self._changes
        terms = task.terms if changes else FRAME_TERMS
        share = task.false_alarm * (tuning.RUNS_SHARE if changes else 1)
        limits = term_limits(values, self._folds[counted], channels, terms, share)
        # Where sensors wander, the recording is too short to have shown the others' range either.
        lasting = np.r_[channels.level, channels.level_size, channels.bias, channels.noise]
        widening = tuning.WIDENING * (self._levels.wandering & ~self._counters).mean()
        limits[lasting] *= 1 + min(widening, tuning.MOST_WIDENING) + task.widening
        # A held-out fold may have had the only frames of a rare state, so the model's own count.
        rare = part & ((changes or self._levels).weights > tuning.RARE_WEIGHT)
        covered = np.zeros(len(limits))
        if rare.any():
            seen = np.abs(self._values(model, part)[rare[part]])
            covered = tuning.RARE_MARGIN * np.quantile(
                seen, tuning.RARE_COVERED, 0, method="higher"
            )
        limits = np.maximum(limits, covered)
        if changes:
            repeats = repeat_limits(task.recording[part], self._resting, self._settings)
            limits[channels.repeats.start :] = repeats
        # A plant whose readings have stepped together in training may do so again.
        lasting_gain = tuning.LASTING_GAIN * np.maximum(largest_gain, *limits[channels.gain])
        model.parameters = replace(model.parameters, limits=limits, lasting_gain=lasting_gain)
        alone = np.r_[channels.level, channels.level_size]
        if equations := model.parameters.equations:
            alone = np.append(alone, np.r_[channels.equation][~equations.transient])
        sizes = np.abs(values[:, alone])
        least = np.quantile((sizes / limits[alone]).max(1), 1 - share, method="higher")
        model.frame_threshold = float(np.clip(least, tuning.LEAST_FRAME_THRESHOLD, 1))
        frame_limits = np.maximum(limits, covered / model.frame_threshold)
        model.parameters = replace(model.parameters, frame_limits=frame_limits)
        scores: Array = (sizes / frame_limits[alone]).max(1)
        return scores


def _inflated(gaussian: Gaussian, inflation: Array, squares: Array) -> Gaussian:
    usual = max(np.median(squares), tuning.LEAST_MEAN_SQUARE)
    return replace(gaussian, inflation=inflation, usual=np.array(usual))
