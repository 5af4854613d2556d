"""A Darcy gate on fresh fields: clean, corrupted, faulty, incomplete and unfamiliar.

SPE10 is included where FIELDGATE_TEST_DATA names a folder with spe10_layers.npz.
"""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import typer
from numpy.typing import NDArray

import fieldgate
from benchmarks.gate import darcy_cases
from benchmarks.gate.detectors import Detector
from benchmarks.tables import row, table
from fieldgate_training.gate.data.faults import SEVERITIES, Faults
from fieldgate_training.gate.evaluation import Outcome, outcome
from fieldgate_training.problems import darcy
from fieldgate_training.problems.darcy import Sample

PCA_COMPONENTS = 120  # where the clean fields' spectrum meets the noise
EDGE = np.pad(np.zeros((darcy.CELLS - 2,) * 2, bool), 1, constant_values=True)
CORNERS = EDGE[:, 1:2] & EDGE[1]


class Trial:
    def __init__(self, model: str, count: int, seed: int) -> None:
        self.gate = fieldgate.load(model)
        self.rng = np.random.default_rng(seed)
        self.faults = Faults(darcy.MEAN, darcy.SPREAD, self.rng)
        self.clean = darcy.sample(count, self.rng)
        self.few = Sample(*(part[: count // 4] for part in self.clean))

    def outcome(self, fields: NDArray[np.floating], labels: NDArray[np.str_]) -> Outcome:
        return outcome(self.gate.judge(fields), np.searchsorted(self.gate.manifest.labels, labels))

    def clean_fields(self) -> None:
        u, _, labels = self.clean
        fine = darcy.sample(len(self.few.label), self.rng, fine_share=1)
        cases = {
            "32×32 solver": (u, labels),
            "96×96 solver": (fine.pressure, fine.label),
            "5% of sensors missing": (self.faults.gaps(u), labels),
        }
        table(
            "Clean", "Fields", "Accepted", "Accuracy on those", "Stopped at stage 1", "Violations"
        )
        for name, case in cases.items():
            got = self.outcome(*case)
            accuracy = f"{1 - got.wrong / got.accepted:.3%}"
            row(name, got.fields, got.accepted, accuracy, got.stopped_at_stage_1, got.violations)

    def corruptions(self) -> None:
        table("Physics violations (wrong labels)", *map(str, SEVERITIES))
        for name, corrupt in self.faults.corruptions.items():
            got = [
                self.outcome(corrupt(self.clean.pressure, v), self.clean.label) for v in SEVERITIES
            ]
            row(name, *(f"{g.violations:.2%} ({g.wrong:.3%})" for g in got))

    def sensor_faults(self) -> None:
        u, faults = self.few.pressure, self.faults
        fitting = [darcy.sample(n, self.rng).pressure for n in (max(len(u), 5000), len(u))]
        detectors = [Detector(*fitting, components) for components in (PCA_COMPONENTS, None)]
        cases = {
            "none": u,
            **{
                name: getattr(faults, name)(u)
                for name in ("dead", "spike", "swap", "offset", "tilt", "shift")
            },
            **{f"leak {q:.0%}": darcy_cases.leaking(self.few, q, self.rng) for q in (0.05, 0.02)},
            "spike 0.05": faults.spike(u, 0.05),
            "offset −0.1": faults.offset(u, -0.1),
            "offset 0.01": faults.offset(u, 0.01),
            "all zeros": 0 * u,
            "offset 0.03": faults.offset(u, 0.03),
            "dead, on the edge": np.where(self.one_of(EDGE), 0, u),
            "dead, in a corner": np.where(self.one_of(CORNERS), 0, u),
            "offset, with the edge missing": np.where(EDGE, np.nan, faults.offset(u)),
            **{f"gain {gain}": gain * u for gain in (0.25, 0.5, 0.8, 1.2, 2)},
            "saturation, 0.1 tanh(u/0.1)": 0.1 * np.tanh(u / 0.1),
        }
        table(
            "Fault",
            "Rejected",
            "At stage 1",
            "As a violation",
            "Wrong label",
            "PCA residual",
            "Mahalanobis",
        )
        for name, fields in cases.items():
            got = self.outcome(fields, self.few.label)
            shares = (1 - got.accepted, got.stopped_at_stage_1, got.violations, got.wrong)
            row(
                name,
                *shares,
                *("-" if np.isnan(fields).any() else each.rejected(fields) for each in detectors),
            )
        table("Fault", "First suspect is the faulty sensor")
        for name in ("dead", "spike"):
            faulty = np.argwhere(cases[name] != u)[:, 1:].tolist()
            verdicts = self.gate.classify(cases[name], explain=True)
            first = [[v.suspects[0].row, v.suspects[0].col] if v.suspects else [] for v in verdicts]
            row(name, np.mean([a == b for a, b in zip(first, faulty, strict=True)]))

    def one_of(self, places: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """One of those places in each of the few fields."""
        chosen = self.rng.choice(np.flatnonzero(places), (len(self.few.label), 1, 1))
        return np.arange(places.size).reshape(places.shape) == chosen

    def repairs(self) -> None:
        """Each fault has a sign, and a size between 0.05 and 100 that is uniform in logarithm."""
        table("Faulty sensors", "Exactly those named", "Labelled after repair", "Wrong label")
        for name, counts in {"1 to 10": (1, 11), "30": (30, 31)}.items():
            fields, faulty = self.few.pressure.copy(), []
            for field in fields:
                chosen = self.rng.choice(field.size, self.rng.integers(*counts), replace=False)
                sizes = np.exp(self.rng.uniform(np.log(0.05), np.log(100), len(chosen)))
                field.flat[chosen] += darcy.SPREAD * sizes * self.rng.choice([-1, 1], len(chosen))
                faulty.append(set(chosen.tolist()))
            verdicts = self.gate.classify(fields, repair=True)
            named = [{s.row * darcy.CELLS + s.col for s in v.suspects} for v in verdicts]
            given = np.array([(v.repaired and v.repaired.label) or "" for v in verdicts])
            exact = np.mean([a == b for a, b in zip(named, faulty, strict=True)])
            row(
                name,
                exact,
                (given != "").mean(),
                ((given != "") & (given != self.few.label)).mean(),
            )

    def unfamiliar_ground(self) -> None:
        count = len(self.few.label) // 2
        cases: dict[str, Iterable[NDArray[np.float64]]] = {
            name: map(ground, [self.rng] * count) for name, ground in darcy_cases.UNFAMILIAR.items()
        }
        if folder := os.environ.get("FIELDGATE_TEST_DATA"):
            for name, channelled in (("SPE10, smooth", False), ("SPE10, channelled", True)):
                cases[name] = darcy_cases.spe10_tiles(Path(folder), channelled, count, self.rng)
        table("Ground", "Accepted", "Wrong label", "Physics violation")
        for name, grounds in cases.items():
            fields, _, labels = darcy_cases.solved(grounds, self.rng)
            got = self.outcome(fields, labels)
            row(name, got.accepted, got.wrong, got.violations)


def main(model: str = "darcy", count: int = 20_000, seed: int = 2027) -> None:
    trial = Trial(model, count, seed)
    trial.clean_fields()
    trial.corruptions()
    trial.sensor_faults()
    trial.repairs()
    trial.unfamiliar_ground()


if __name__ == "__main__":
    typer.run(main)
