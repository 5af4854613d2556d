"""A finding as a verdict, with a sentence that an operator can act on."""

import math
from collections.abc import Sequence

from fieldgate.decision import Fault
from fieldgate.gate.finding import Finding, SensorFault
from fieldgate.gate.grids.details import field_detail
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.rule import DECISIONS, IMPOSSIBLE, Reason
from fieldgate.gate.verdict import ByName, ModelId, Physics, Repaired, Suspect, Uncertainty, Verdict
from fieldgate.readers.numbers import Array
from fieldgate.timing import in_words, shown_time

FROZEN_FEED = "Every reading has been frozen"
FAULTS = {
    Fault.RANGE: "{sensor} reads {observed}{since}, which is impossible{range}.",
    Fault.FROZEN: "{sensor} has been frozen{since}, at {observed}.",
    Fault.SILENT: "{sensor} has sent nothing{since}, which is far longer than it did in training.",
    Fault.JUMP: "{sensor} jumped to {observed}, where {expected} was expected.",
    Fault.BIAS: "{sensor} reads {observed}, where {expected} was expected{off}.",
    Fault.NOISE: "{sensor} has been erratic{since}: it reads {observed}, against {expected}.",
}
_CHECK = "{fault} Check that sensor{others}.{ties}"
_UNFAMILIAR = (
    "The readings are unlike the training frames as a whole, and no few sensors explain it; "
    "{sensor} stands out most. If the plant is sound, {remedy}."
)
DETAILS: dict[int, str] = {
    **dict.fromkeys((Reason.IMPOSSIBLE_READING, Reason.FEW_DISAGREE, Reason.FROZEN_SENSOR), _CHECK),
    **dict.fromkeys((Reason.UNFAMILIAR, Reason.UNLIKE_TRAINING), _UNFAMILIAR),
    Reason.BREAKS_EQUATION: (
        "{fault} The readings break {test}. Check {sensor}{others}, and then the plant.{ties}"
    ),
    Reason.FROZEN_FEED: FROZEN_FEED + "{since}. Check the feed.",
    Reason.GAIN_STEP: (
        "Every reading changed at once by a factor of {factor:.4g}{when}. Check the supply or the "
        "reference that the sensors share, and their units. If they are right, accept them."
    ),
    Reason.TOO_MANY_MISSING: (
        "{missing} of the {count} sensors have no reading, which is too many to judge the frame: "
        "the limit is {limit:.0%}. Restore them."
    ),
    Reason.UNSURE: (
        "The readings look sound, but the classifier is not sure of their label. Have them "
        "reviewed, or train on more frames like this one."
    ),
    Reason.NO_ANSWER: "The classifier gave no finite output for these readings. Check the model.",
    Reason.HANGS_ON_OFFSET: (
        "The readings look sound, but their label depends on an offset that was accepted. Train "
        "on readings from after it, or undo it."
    ),
}
POSSIBLE: dict[int, bool] = {**dict.fromkeys(IMPOSSIBLE, False), Reason.UNFAMILIAR: True}
MOST_NAMED = 3


class Verdicts:
    """`tolerance` is how many spreads a sound named sensor may be from what is expected."""

    def __init__(self, manifest: GateManifest, threshold: float, tolerance: Array | None) -> None:
        self._manifest = manifest
        self._layout = manifest.layout
        self._threshold = threshold
        self._tolerance = tolerance

    def __call__(self, findings: Sequence[Finding], frames: Array, explain: bool) -> list[Verdict]:
        manifest = self._manifest
        model = ModelId(manifest.name, manifest.version)
        labels = manifest.labels
        verdicts = []
        for row, finding in enumerate(findings):
            reason = finding.reason
            uncertainty = None
            if math.isfinite(finding.entropy):
                by_label = dict(zip(labels, finding.probabilities, strict=True))
                uncertainty = Uncertainty(
                    finding.entropy, manifest.thresholds.entropy or 0.0, by_label
                )
            physics = Physics(finite(finding.score), self._threshold, POSSIBLE.get(reason))
            label = finding.label(labels)
            verdict = Verdict(
                DECISIONS[reason], label, None, physics, uncertainty, model, finding.missing
            )
            verdict.drifting = finding.drifting
            if reason or explain:
                self._complete(verdict, finding, frames[row], explain)
            verdicts.append(verdict)
        return verdicts

    def _complete(self, verdict: Verdict, finding: Finding, frame: Array, explain: bool) -> None:
        layout = self._layout
        verdict.suspects = [self._suspect(each, frame) for each in finding.faults]
        for suspect in verdict.suspects[len(finding.faults) - finding.ties :]:
            suspect.tied = True
        if finding.reason:
            verdict.detail = self._detail(finding, verdict.suspects)
        if finding.repaired:
            mended, readings = finding.repaired
            verdict.repaired = Repaired(
                DECISIONS[mended.reason], mended.label(self._manifest.labels)
            )
            if layout.names:
                verdict.repaired.readings = self._by_name(readings)
            else:
                verdict.repaired.field = readings.reshape(layout.shape).tolist()
        if not explain or finding.expected is None or finding.reason == Reason.TOO_MANY_MISSING:
            return
        if layout.names:
            assert finding.spread is not None and self._tolerance is not None
            verdict.reconstruction = self._by_name(finding.expected)
            verdict.band = self._by_name(finding.spread * self._tolerance + 0 * finding.expected)
        else:
            verdict.reconstruction = finding.expected.reshape(layout.shape).tolist()
            verdict.coefficients, verdict.coefficient_errors = finding.coefficients or (None, None)

    def _suspect(self, found: SensorFault, frame: Array) -> Suspect:
        row, col, component = self._layout.place(found.sensor)
        observed = finite(frame.item(found.sensor))
        name = self._layout.sensor(found.sensor)
        suspect = Suspect(row, col, component, observed, finite(found.expected), name, found.fault)
        if found.since is not None and self._manifest.time:
            suspect.since = shown_time(found.since, self._manifest.time)
        return suspect

    def _by_name(self, values: Array) -> ByName:
        return dict(zip(self._layout.names or (), map(finite, values.tolist()), strict=True))

    def _detail(self, finding: Finding, suspects: list[Suspect]) -> str:
        manifest = self._manifest
        if finding.of_field:
            return field_detail(finding.reason, suspects, finding.test, manifest)
        template = DETAILS[finding.reason]
        if not suspects:
            count = math.prod(self._layout.shape)
            return template.format(
                missing=finding.missing, count=count, limit=manifest.thresholds.missing
            )
        first = suspects[0]
        more = len(suspects) - 1 - MOST_NAMED
        names = [each.sensor for each in suspects[1 : 1 + MOST_NAMED]] + [f"{more} more"] * (
            more > 0
        )
        ties = " or ".join(each.sensor for each in suspects if each.tied)
        return template.format(
            fault=fault_of(first, manifest) if first.fault in FAULTS else "",
            sensor=first.sensor if manifest.sensors else f"the sensor at {first.sensor}",
            since=_since(first),
            when="" if first.since is None else f" at {in_words(first.since)}",
            ties=ties and f" A fault in {ties} would look the same.",
            others=f" (and {'; '.join(names)})" if names else "",
            factor=finding.factor,
            test=finding.test,
            remedy="train on frames like these"
            + " or accept them" * (not manifest.labels and first.since is not None),
        ).lstrip()


def fault_of(suspect: Suspect, manifest: GateManifest) -> str:
    """One sensor's fault, as a sentence."""
    sensor = f"The sensor at {suspect.sensor}"
    if not (sensors := manifest.sensors):
        assert manifest.grid and suspect.component
        unit = manifest.channel_units[manifest.grid.components.index(suspect.component)]
        return fault_in_words(suspect, sensor, unit, manifest.range)
    index = sensors.names.index(suspect.sensor)
    return fault_in_words(suspect, suspect.sensor, sensors.units[index], sensors.ranges[index])


def fault_in_words(
    suspect: Suspect, sensor: str, unit: str | None, ends: tuple[float, float] | None
) -> str:
    observed, expected = told_apart(suspect.observed, suspect.expected)
    return FAULTS[suspect.fault].format(
        sensor=sensor,
        observed=f"{observed} {unit}" if unit else observed,
        expected=f"{expected} {unit}" if unit else expected,
        since=_since(suspect),
        off=_since(suspect) and f", and has been off{_since(suspect)}",
        range=": its range is {:g} to {:g}".format(*ends) if ends else "",
    )


def _since(suspect: Suspect) -> str:
    return "" if suspect.since is None else f" since {in_words(suspect.since)}"


def told_apart(observed: float | None, expected: float | None) -> tuple[str, str]:
    """Both, with enough digits to show how they differ."""
    if observed is None or expected is None:
        return "infinity" if observed is None else f"{observed:.6g}", "a number"
    size = max(abs(observed), abs(expected))
    gap = abs(observed - expected)
    digits = min(12, max(4, math.ceil(math.log10(size / gap)) + 1)) if gap else 6
    digits = max(digits, len(f"{size:.0f}")) if size < 1e9 else digits  # 29904, not 2.99e+04
    return f"{observed:.{digits}g}", f"{expected:.{digits}g}"


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
