"""From the problem file of named sensors to its bundle and report."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from fieldgate.bundle import Bundle, seal
from fieldgate.gate import rule
from fieldgate.gate.manifest import Calibration, GateManifest, OwnClassifier
from fieldgate.gate.model import Gate
from fieldgate.gate.parameters import EQUATIONS
from fieldgate.gate.reference import REFERENCE, make_reference
from fieldgate.readers.numbers import Array
from fieldgate.runtime import Device
from fieldgate.timing import Timing
from fieldgate_training.export import export_graph
from fieldgate_training.gate.calibrate import open_thresholds
from fieldgate_training.gate.data.faults import Faults
from fieldgate_training.gate.data.recording import LAST_FOLD, Recording
from fieldgate_training.gate.data.splits import autocorrelation_time
from fieldgate_training.gate.evaluation import Evaluation, try_miscalibrations
from fieldgate_training.gate.named.classifier import make_classifier
from fieldgate_training.gate.named.data import SensorData, balances_of, read_sensor_data
from fieldgate_training.gate.named.findings import findings_of
from fieldgate_training.gate.named.schema import SensorsProblem
from fieldgate_training.gate.named.steps import levelled
from fieldgate_training.gate.report import report, summary
from fieldgate_training.gate.sensors.evaluation import evaluate_recording, outlook
from fieldgate_training.gate.sensors.fit import Fit, Task
from fieldgate_training.gate.sensors.kinds import held_readings, kind_of
from fieldgate_training.gate.sensors.screening import screen
from fieldgate_training.gate.thresholds import entropy_threshold
from fieldgate_training.problem import read_problem

CALIBRATION = LAST_FOLD - 1  # the fold that calibrates the classifier; those before it train it
SAMPLES = 4  # the frames of the check at loading
MOST_MISSING = 0.5  # of the sensors, unless training's frames often lacked more


def train(path: Path, device: Device, seed: int) -> tuple[Bundle[GateManifest], str]:
    problem = read_problem(path, SensorsProblem)
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # its products are too small to share out
    with threadpool_limits(1):
        return Training(problem, read_sensor_data(problem), device, seed).finish()


class Training:
    def __init__(
        self, problem: SensorsProblem, data: SensorData, device: Device, seed: int
    ) -> None:
        self._problem = problem
        self._rng = np.random.default_rng(seed)
        names = data.sensors.names
        kinds = [
            kind_of(data.recording, k, problem.sensor.of(name).kind) for k, name in enumerate(names)
        ]
        carried = np.array([kind.deadband is not None for kind in kinds])
        recording = replace(data.recording, readings=held_readings(data.recording, kinds))
        self._data = replace(data, recording=recording)
        self._logged: list[str] = []
        if data.log.entries and (timing := self._timing_of(recording)):
            readings, self._logged = levelled(self._data, kinds, timing)
            recording = replace(recording, readings=readings)
        linear = np.array([not (kind.period or kind.counter) for kind in kinds])
        self._screened = screen(recording, data.resolution, data.states, linear, carried)
        recording = self._screened.recording
        recording = recording.without(np.all(np.isnan(recording.readings), axis=1))
        self._data = data = replace(data, recording=recording)
        self._timing = self._timing_of(recording)
        self._balances = balances_of(problem, names)
        self._task = Task(
            recording=recording,
            steps=self._steps(recording),
            folds=recording.folds(),
            kinds=kinds,
            resolution=data.resolution,
            states=data.states,
            ends=data.ends,
            false_alarm=problem.decision.false_alarm,
            physics=self._balances,
            named=True,
            device=device,
        )
        self._fit = Fit(self._task, self._rng)
        present = np.ma.masked_invalid(recording.readings)
        ignored = self._fit.channels.unlearned | self._fit.channels.counters
        self._offset = present.mean(0).filled(0)
        self._spread = np.where(self._fit.channels.unlearned, 1, present.std(0).filled(1))
        used = self._task.folds < CALIBRATION
        self._shared, own = make_classifier(
            problem, data, self._offset, self._spread, ignored, used, device
        )
        if self._balances:
            example = {"readings": self._balances.example(recording)}
            self._shared[EQUATIONS] = export_graph(self._balances, example, ["residuals"], 0.1)
        self._manifest = self._describe(own)
        if recording.classes is not None:
            self._calibrate_classifier(recording.classes)

    def finish(self) -> tuple[Bundle[GateManifest], str]:
        evaluation = self._evaluate()
        manifest = self._manifest.model_copy(update={"held_out": evaluation.held_out()})
        gate = self.gate()
        reference = make_reference(self._samples(gate), gate.reference_results)
        findings = findings_of(self._data, self._screened, self._task, self._fit, self._balances)
        findings += self._logged + outlook(evaluation, manifest)
        bundle = seal(manifest, {**gate.bundle.files, REFERENCE: reference})
        print(*findings, *summary(bundle.manifest, evaluation), sep="\n")
        return bundle, report(bundle.manifest, evaluation, findings)

    def gate(self, earlier: bool = False) -> Gate:
        """An `earlier` one saw nothing of the recording's last part."""
        files = self._fit.earlier if earlier else self._fit.served
        return Gate(seal(self._manifest, self._shared | files), threads=1)

    def _timing_of(self, recording: Recording) -> Timing | None:
        data = self._problem.data
        times = self._data.columns.time
        if not times:
            return None
        return Timing.of(
            times, recording.usual_step, column=data.time, group=data.group, threshold=1
        )

    def _steps(self, recording: Recording) -> Array:
        if self._timing and self._timing.aligned:
            assert recording.times is not None
            bins = self._timing.bins(recording.times)
            return np.where(recording.starts, np.inf, np.diff(bins, prepend=0))
        return recording.elapsed / (self._timing.step if self._timing else 1)

    def _evaluate(self) -> Evaluation:
        gate = self.gate(earlier=True)
        test = self._data.recording[self._task.folds == LAST_FOLD]
        evaluation = evaluate_recording(gate, test, self._rng)
        if test.classes is None:
            return evaluation
        rows = self._rng.permutation(len(test))[:100]
        faults = Faults(self._offset, self._spread, self._rng)
        tried = try_miscalibrations(gate, test.readings[rows], test.classes[rows], faults)
        return replace(evaluation, faults=evaluation.faults | tried)

    def _samples(self, gate: Gate) -> Array:
        """Blends of similar frames, since a bundle must hold no user's reading as it was."""
        readings = self._data.recording.readings
        standard = np.nan_to_num(
            (readings[:: 1 + len(readings) // 5000] - self._offset) / self._spread
        )
        centres = standard[np.linspace(0, len(standard) - 1, 8 * SAMPLES).astype(int)]
        distances = np.square(standard).sum(1) - 2 * centres @ standard.T
        blends = self._offset + self._spread * standard[distances.argsort(1)[:, :5]].mean(1)
        blends = np.where(self._data.states, blends.round(), blends)
        judged = gate.judge(blends)
        kinds = judged.probabilities.argmax(1) if self._data.labels else np.arange(len(blends)) // 8
        rank = np.array([np.count_nonzero(kinds[:row] == kind) for row, kind in enumerate(kinds)])
        samples: Array = blends[np.lexsort((rank, ~judged.accepted))[:SAMPLES]]
        return samples

    def _describe(self, own: OwnClassifier | None) -> GateManifest:
        problem = self._problem
        data = self._data
        balances = self._balances
        gaps = np.isnan(data.recording.readings[:, ~self._fit.channels.unlearned]).mean(1)
        missing = max(MOST_MISSING, float(np.quantile(gaps[gaps < 1], 0.99)))
        thresholds = open_thresholds(problem.decision, len(data.labels))
        return GateManifest(
            name=problem.name,
            grid=None,
            sensors=data.sensors,
            time=self._timing,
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
            thresholds=thresholds.model_copy(
                update={"physics": 1.0, "missing": missing, "hole": 1.0}
            ),
            calibration=Calibration(
                policy="strict",
                false_alarm=problem.decision.false_alarm,
                fields=len(self._fit.frame_scores),
                dropped=[],
                max_error=None,
                error_bound=None,
                score_median=float(np.median(self._fit.frame_scores)),
                uncertainty_rate=0,
            ),
            held_out=None,
        )

    def _calibrate_classifier(self, classes: Array) -> None:
        manifest = self._manifest
        max_error = self._problem.decision.max_error
        chosen = self._task.folds == CALIBRATION
        part = self._data.recording[chosen]
        classes = classes[chosen]
        judged = self.gate().judge(part.readings)
        assert manifest.thresholds.entropy is not None
        counted = judged.accepted
        wrong = judged.probabilities.argmax(1) != classes
        # Neighbouring frames are near copies, and count as one; so does one stay in a class.
        units = np.arange(len(part)) // autocorrelation_time(part.readings[:, :128], classes)
        spells = np.cumsum(np.diff(classes, prepend=-1) != 0)
        units = min(units, spells, key=lambda each: len(np.unique(each)))
        units = (part.groups if self._problem.data.group else units)[counted]
        entropy, bound = entropy_threshold(
            judged.entropy[counted], wrong[counted], max_error, manifest.thresholds.entropy, units
        )
        uncovered = np.delete(manifest.labels, np.unique(classes[counted])).tolist()
        thresholds = manifest.thresholds.model_copy(update={"entropy": entropy})
        unsure = rule.stage_2_reasons(judged.probabilities, judged.entropy, thresholds) != 0
        calibration = manifest.calibration.model_copy(
            update={
                "max_error": max_error,
                "error_bound": None if uncovered else bound,
                "uncovered": uncovered,
                "recordings": len(np.unique(units)),
                "uncertainty_rate": float((unsure & np.isfinite(judged.entropy)).mean()),
            }
        )
        self._manifest = manifest.model_copy(
            update={"thresholds": thresholds, "calibration": calibration}
        )
