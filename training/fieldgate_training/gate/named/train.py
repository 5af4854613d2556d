"""From the problem file of named sensors to its bundle and report."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from fieldgate.bundle import Bundle, seal
from fieldgate.gate import rule
from fieldgate.gate.judging import FARTHEST_READING
from fieldgate.gate.manifest import Calibration, GateManifest, OwnClassifier
from fieldgate.gate.model import Gate
from fieldgate.gate.monitor.parameters import EQUATIONS, PARAMETERS
from fieldgate.gate.named.verdicts import SensorGate
from fieldgate.gate.reference import REFERENCE, make_reference
from fieldgate.readers.names import listing
from fieldgate.runtime import Device
from fieldgate_training.export import export_graph
from fieldgate_training.gate.assess.streams import drift_warning, evaluate_recording
from fieldgate_training.gate.calibrate import open_thresholds
from fieldgate_training.gate.data.splits import autocorrelation_time
from fieldgate_training.gate.monitor import tuning
from fieldgate_training.gate.monitor.balances import BalanceModel
from fieldgate_training.gate.monitor.fit import Fit, Fitted, Model, Task
from fieldgate_training.gate.monitor.recording import LAST_FOLD, Array
from fieldgate_training.gate.monitor.screening import screen
from fieldgate_training.gate.named.classifier import make_classifier
from fieldgate_training.gate.named.data import SensorData, balances_of, read_sensor_data
from fieldgate_training.gate.named.schema import SensorsProblem
from fieldgate_training.gate.report import report, summary
from fieldgate_training.gate.thresholds import entropy_threshold
from fieldgate_training.problem import read_problem

CALIBRATION = LAST_FOLD - 1  # the fold that calibrates the classifier; those before it train it
SAMPLES, BLENDED = 4, 5  # the frames of the check at loading, and the rows in each


def train(path: Path, device: Device, seed: int) -> tuple[Bundle[GateManifest], str]:
    problem = read_problem(path, SensorsProblem)
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # its products are too small to share out
    with threadpool_limits(1):
        return Training(problem, read_sensor_data(problem), device).finish(seed)


class Training:
    def __init__(
        self, problem: SensorsProblem, data: SensorData, device: Device, network: bool = True
    ) -> None:
        self._problem = problem
        self._balances = balances_of(problem, data.sensors.names)
        recording, self._faulty = screen(data.recording, data.resolution, data.states)
        self._data = data = replace(data, recording=recording)
        task = Task(
            recording,
            data.resolution,
            data.states,
            data.ends[0],
            data.ends[1],
            problem.decision.false_alarm,
            balances=self._balances,
            network=network,
            may_wander=not data.labels,  # a classifier knows nothing outside its training range
            device=device,
        )
        self._fitted = fitted = Fit(task).finish()
        parameters = fitted.served.parameters
        self._offset, self._spread = parameters.mean, parameters.scale
        self._stage_2, own = make_classifier(
            problem, data, self._offset, self._spread, fitted.folds < CALIBRATION, device
        )
        self._manifest = self._describe(own)
        if recording.classes is not None:
            self._calibrate_classifier(recording.classes)

    def finish(self, seed: int) -> tuple[Bundle[GateManifest], str]:
        """The figures are those of a gate that saw nothing of the recording's last part."""
        fitted, test = self._fitted, self._data.recording[self._fitted.folds == LAST_FOLD]
        earlier = Gate(self.bundle(fitted.earlier), threads=1)
        evaluation = evaluate_recording(earlier, test, np.random.default_rng(seed))
        bundle = self.bundle(fitted.served)
        bundle = seal(
            bundle.manifest.model_copy(update={"held_out": evaluation.held_out()}), bundle.files
        )
        findings = _findings(self._data, fitted, self._faulty, self._balances)
        findings += drift_warning(evaluation, self._problem.decision.false_alarm)
        print(*findings, *summary(bundle.manifest, evaluation), sep="\n")
        return bundle, report(bundle.manifest, evaluation, findings)

    def bundle(self, model: Model | None = None) -> Bundle[GateManifest]:
        model = model or self._fitted.served
        parameters, reach = model.parameters, FARTHEST_READING * self._spread
        reach = np.where(parameters.unlearned, np.inf, np.maximum(reach, np.abs(self._offset)))
        low, high = (
            np.maximum(parameters.low, self._offset - reach),
            np.minimum(parameters.high, self._offset + reach),
        )
        files = self._stage_2 | {PARAMETERS: replace(parameters, low=low, high=high).to_bytes()}
        if self._balances and parameters.equations:
            example = self._balances.example(parameters.equations, self._data.recording)
            files[EQUATIONS] = export_graph(
                self._balances, {"readings": example}, ["residuals"], 0.1
            )
        thresholds = self._manifest.thresholds.model_copy(update={"physics": model.frame_threshold})
        manifest = self._manifest.model_copy(update={"thresholds": thresholds})
        gate = SensorGate(manifest, files, "cpu")
        files[REFERENCE] = make_reference(self._samples(gate), gate.reference_results)
        return seal(manifest, files)

    def _samples(self, gate: SensorGate) -> Array:
        """Blends of similar frames, since a bundle must hold no user's reading as it was."""
        readings = self._data.recording.readings
        rows = np.linspace(0, len(readings) - 1, 8 * SAMPLES).astype(int)
        standard = np.nan_to_num(
            (readings[:: 1 + len(readings) // 5000] - self._offset) / self._spread
        )
        centres = np.nan_to_num((readings[rows] - self._offset) / self._spread)
        distances = np.square(standard).sum(1) - 2 * centres @ standard.T
        blends = self._offset + self._spread * standard[distances.argsort(1)[:, :BLENDED]].mean(1)
        blends = np.where(self._data.states, blends.round(), blends)
        judged = gate.judge(blends)
        kinds = judged.probabilities.argmax(1) if self._data.labels else np.arange(len(blends)) // 8
        rank = np.array([np.count_nonzero(kinds[:row] == kind) for row, kind in enumerate(kinds)])
        samples: Array = blends[np.lexsort((rank, ~judged.accepted))[:SAMPLES]]
        return samples

    def _describe(self, own: OwnClassifier | None) -> GateManifest:
        problem, data, fitted = self._problem, self._data, self._fitted
        gaps = np.isnan(data.recording.readings[:, ~fitted.served.parameters.unlearned]).mean(1)
        missing = max(tuning.MOST_MISSING, float(np.quantile(gaps[gaps < 1], tuning.USUAL_GAPS)))
        thresholds = open_thresholds(problem.decision, len(data.labels))
        times, balances = data.columns.time, self._balances
        return GateManifest(
            name=problem.name,
            grid=None,
            sensors=data.sensors,
            time=fitted.served.timing(times, problem.data.time, problem.data.group)
            if times
            else None,
            unit=problem.sensor.unit,
            offset=self._offset.tolist(),
            spread=self._spread.tolist(),
            range=None,
            labels=data.labels,
            label_name=problem.data.label_name or problem.data.label,
            missing=problem.sensor.missing,
            units=data.columns.units,
            own_classifier=own,
            equation="\n".join(balances.texts) if balances else None,
            unknowns={k: value for k, (value, _) in balances.estimates.items()} if balances else {},
            tests_possibility=bool(balances),
            thresholds=thresholds.model_copy(update={"missing": missing, "hole": 1.0}),
            calibration=Calibration(
                policy="strict",
                false_alarm=problem.decision.false_alarm,
                fields=len(fitted.frame_scores),
                dropped=[],
                max_error=None,
                error_bound=None,
                score_median=float(np.median(fitted.frame_scores)),
                uncertainty_rate=0,
            ),
            held_out=None,
        )

    def _calibrate_classifier(self, classes: Array) -> None:
        manifest, decision = self._manifest, self._problem.decision
        part = self._data.recording[self._fitted.folds == CALIBRATION]
        judged = Gate(self.bundle(), threads=1).judge(part.readings)
        assert manifest.thresholds.entropy is not None
        counted, classes = judged.accepted, classes[self._fitted.folds == CALIBRATION]
        wrong = judged.probabilities.argmax(1) != classes
        # Neighbouring frames are near copies, and count as one.
        units = np.arange(len(part)) // autocorrelation_time(
            part.readings[:, : tuning.MOST_COMPARED], classes
        )
        spells = np.cumsum(np.diff(classes, prepend=-1) != 0)  # one stay in a class is one trial
        units = min(units, spells, key=lambda each: len(np.unique(each)))
        units = (part.groups if self._problem.data.group else units)[counted]
        entropy, bound = entropy_threshold(
            judged.entropy[counted],
            wrong[counted],
            decision.max_error,
            manifest.thresholds.entropy,
            units,
        )
        uncovered = np.delete(manifest.labels, np.unique(classes[counted])).tolist()
        thresholds = manifest.thresholds.model_copy(update={"entropy": entropy})
        unsure = rule.stage_2_reasons(judged.probabilities, judged.entropy, thresholds) != 0
        rate = float((unsure & np.isfinite(judged.entropy)).mean())
        calibration = manifest.calibration.model_copy(
            update={
                "max_error": decision.max_error,
                "error_bound": None if uncovered else bound,
                "uncovered": uncovered,
                "recordings": len(np.unique(units)),
                "uncertainty_rate": rate,
            }
        )
        self._manifest = manifest.model_copy(
            update={"thresholds": thresholds, "calibration": calibration}
        )


def _findings(
    data: SensorData, fitted: Fitted, faulty: Array, balances: BalanceModel | None
) -> list[str]:
    names, served = np.array(data.sensors.names), fitted.served.parameters
    lines = [
        f"Trained on {len(data.recording):,} frames of {len(names)} sensors: "
        f"{listing(names.tolist())}."
    ]
    corrected = np.isin(range(len(names)), served.network.sensors if served.network else [])
    for chosen, text in (
        (faulty.any(0), f"{faulty.sum():,} readings looked faulty, and count as gaps, in"),
        (served.unlearned, "These have too few readings to learn, so only their range is judged:"),
        (fitted.wandering, "These wander, so they are judged by their changes, not their level:"),
        (corrected, "These depend on the others nonlinearly, so a small network estimates them:"),
    ):
        if chosen.any():
            lines.append(f"{text} {listing(names[chosen].tolist())}.")
    for fold in fitted.odd_folds:
        rows = data.recording.positions[fitted.folds == fold]
        lines.append(
            f"Warning: the frames from {data.columns.place(rows.min())} to "
            f"{data.columns.place(rows.max())} are unlike the rest, and were learned as normal. "
            "If they hold a fault, remove them."
        )
    if balances:
        lines += [
            f"{text} holds to {share:.2%} of its largest term."
            for text, share in zip(balances.texts, balances.imbalances, strict=True)
        ]
        lines += [
            f"{k} = {value:.6g} ± {error:.2g}" for k, (value, error) in balances.estimates.items()
        ]
    if served.timing is None:
        lines.append("With no data.time, frames are judged one at a time, and never as a stream.")
    return lines
