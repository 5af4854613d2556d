"""The faults that a gate is tried on, in words. A trial's name is a kind and a severity."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from fieldgate.gate.manifest import GateManifest

LASTING_FRAMES = 20  # of a fault that builds up, after which its trial is judged


@dataclass(frozen=True)
class Kind:
    title: str
    meaning: str = ""
    amplitude: Callable[[float], float] | None = None  # of a severity, in standard deviations
    size: Callable[[float], str] = "{:g}".format  # of a severity that is no amplitude
    lasting: bool = False

    @property
    def when(self) -> str:
        return f" after {LASTING_FRAMES} frames" if self.lasting else ""


MISCALIBRATIONS = {
    "low gain": Kind(
        "Low gain",
        "Every reading is multiplied by this.",
        size=lambda severity: f"{1 - severity:g} times",
    ),
    "high gain": Kind(
        "High gain",
        "Every reading is multiplied by this.",
        size=lambda severity: f"{1 + severity:g} times",
    ),
    "offset": Kind("Offset", "Every reading is too high by this much.", float),
    "low offset": Kind("Negative offset", "Every reading is too low by this much.", float),
    "saturation": Kind(
        "Saturation",
        "Every reading levels off softly towards this limit.",
        size=lambda severity: f"a limit {1 / severity:g} SD above the mean",
    ),
}
MISCALIBRATIONS |= {
    f"one {name}": replace(
        kind,
        title=f"One sensor's {kind.title.lower()}",
        meaning=kind.meaning.replace("Every", "One sensor's"),
    )
    for name, kind in MISCALIBRATIONS.items()
}
KINDS = {
    **MISCALIBRATIONS,
    "gaussian": Kind("Noise", "Every sensor gets noise of this standard deviation.", float),
    "spike": Kind("Spike", "One sensor reads high or low by this much.", float),
    "tilt": Kind(
        "Tilt",
        "The error grows evenly across the grid, by this much from one side to the other.",
        lambda severity: 2 * severity,
    ),
    "physics-violating": Kind(
        "Rough noise",
        "Every sensor gets noise of about this standard deviation, opposed to its neighbours'.",
        lambda severity: severity**2,
    ),
    "salt and pepper": Kind(
        "Stuck sensors",
        "These sensors read two standard deviations above or below the mean.",
        size="{:.0%} of the sensors".format,
    ),
    "structured": Kind(
        "Blocks of noise",
        "Each block is a quarter of the grid wide and high, and holds only noise.",
        size=lambda severity: f"{max(1, int(5 * severity))} block{'s' * (severity >= 0.4)}",
    ),
    "dead": Kind("Dead sensor", "One sensor reads zero."),
    "swap": Kind("Swap", "Readings change places, as they do with crossed wires."),
    "shift": Kind("Shift", "Every reading moves to the next sensor."),
    "frozen": Kind("Frozen sensor", "One sensor repeats its last reading.", lasting=True),
    "jump": Kind("Jump", "One sensor changes by this much from one frame to the next.", float),
    "bias": Kind(
        "Bias", "One sensor reads high or low by this much, and stays so.", float, lasting=True
    ),
    "drift": Kind("Drift", "One sensor's error grows slowly to this size.", float, lasting=True),
    "gain": Kind(
        "Step in gain", "Every reading grows at once by this share.", size="{:.0%}".format
    ),
}


@dataclass(frozen=True)
class Trial:
    name: str
    kind: Kind
    severity: float
    size: str  # in words; empty for a fault that has only one size

    @property
    def title(self) -> str:
        form = "{}" if not self.size else "{} of {}" if self.kind.amplitude else "{} ({})"
        return form.format(self.kind.title, self.size) + self.kind.when

    @property
    def phrase(self) -> str:
        return self.title[0].lower() + self.title[1:]

    @property
    def amplitude(self) -> float:
        """In standard deviations. A fault that is not measured in them counts as a large one."""
        return self.kind.amplitude(self.severity) if self.kind.amplitude else float("inf")


def trial(name: str, manifest: GateManifest) -> Trial:
    """A name such as "tilt 0.1" or "dead". One of an unknown kind is shown as it is."""
    stem, _, last = name.rpartition(" ")
    if stem not in KINDS:
        return Trial(name, KINDS.get(name, Kind(name)), 0, "")
    kind = KINDS[stem]
    severity = float(last)
    if kind.amplitude is None:
        return Trial(name, kind, severity, kind.size(severity))
    amplitude = kind.amplitude(severity)
    size = f"{amplitude:.2g} SD"
    (unit, *others) = manifest.channel_units
    if unit and not others:
        size += f" ({float(f'{amplitude * manifest.spread[0]:.2g}'):g} {unit})"
    return Trial(name, kind, severity, size)


def by_kind(names: Iterable[str], manifest: GateManifest) -> dict[Kind, list[Trial]]:
    """The trials of each kind, smallest first."""
    kinds: dict[Kind, list[Trial]] = {}
    for each in (trial(name, manifest) for name in names):
        kinds.setdefault(each.kind, []).append(each)
    return {kind: sorted(trials, key=lambda t: t.severity) for kind, trials in kinds.items()}
