"""What the network, the equations and each term of the score add."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from fieldgate.gate.monitor.channels import Channels
from fieldgate.gate.monitor.parameters import PARAMETERS, Parameters
from numpy.typing import NDArray

from benchmarks.streams import cases
from benchmarks.streams.cases import Case, Run, judge, stopped
from benchmarks.tables import row, table
from fieldgate import Gate
from fieldgate.bundle import seal

LEAD, LENGTH, COUNTED, WINDOWS = 4, 24, 12, 6  # frames, but for the last
SIZES = np.geomspace(1e-4, 10, 64)  # of a bias, in standard deviations of its sensor
TERMS = ("level", "level_size", "change", "change_size", "bias", "noise", "repeats")


def smallest_biases(gate: Gate, case: Case) -> NDArray:
    """For each sensor, the least lasting bias that stops half of the later frames that have it."""
    (run,), span, sensors = case.runs, LEAD + LENGTH, gate.manifest.sensors
    sound = np.flatnonzero(np.convolve(run.faulty != 0, np.ones(2 * span), "valid") == 0) + span
    starts = sound[np.linspace(0, len(sound) - 1, WINDOWS).astype(int)]

    def caught(sensor: int, size: float) -> bool:
        alarms = []
        for number, start in enumerate(starts):
            times, readings, truth = (array[start : start + span].copy() for array in run)
            readings[LEAD:, sensor] += (-1) ** number * size * gate.manifest.spread[sensor]
            alarms.append(stopped(judge(gate, Run(times, readings, truth)))[-COUNTED:])
        return np.mean(alarms) >= 0.5

    found = []
    for sensor, name in enumerate(sensors.names):
        if name not in sensors.states:
            low, high = -1, len(SIZES) - 1
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (low, middle) if caught(sensor, SIZES[middle]) else (middle, high)
            found.append(SIZES[high])
    return np.array(found)


def without(gate: Gate, term: str) -> Gate:
    """The other terms keep their limits, so the gate raises fewer false alarms too."""
    parameters = Parameters.from_bytes(gate.bundle.files[PARAMETERS])
    limits = parameters.limits.copy()
    limits[getattr(Channels(len(parameters.mean), 0), term)] = 1e30
    files = {**gate.bundle.files, PARAMETERS: replace(parameters, limits=limits).to_bytes()}
    return Gate(seal(gate.manifest, files), threads=1)


def parts(name: str, case: Case) -> None:
    gates = {
        "Linear part alone": case.gate(False, False),
        "With the network": case.gate(True, False),
    }
    if "[physics]" in case.keys:
        gates["With the equations too"] = case.gate()
    biases = {title: smallest_biases(gate, case) for title, gate in gates.items()}
    for title, found in biases.items():
        ratio = biases["Linear part alone"] / found
        gains = (f"{each:.1f}" for each in (np.median(ratio), ratio.min(), ratio.max()))
        row(name, title, f"{np.median(found):.2g}", *gains)


def main(
    data: Annotated[Path | None, typer.Option(envvar="FIELDGATE_TEST_DATA")] = None,
    terms: bool = True,
) -> None:
    table("Data", "Gate", "Median smallest bias (SD)", "Times smaller: median", "least", "most")
    parts("loop", cases.pump_loop())
    if data is None:
        return
    parts("BATADAL", cases.batadal(data))
    benchmarks = list(cases.benchmarks(data))
    gates = [[case.gate() for case in each.cases] for each in benchmarks]
    variants = {
        "The whole gate": gates,
        "Linear part alone": [[case.gate(False) for case in each.cases] for each in benchmarks],
    }
    for term in TERMS if terms else ():
        variants[f"Without {term}"] = [[without(gate, term) for gate in each] for each in gates]
    table("Figure; false alarms", *(each.name for each in benchmarks))
    for title, chosen in variants.items():
        figures = (b.figures(b.alarms(each)) for b, each in zip(benchmarks, chosen, strict=True))
        row(title, *(f"{figure:.3f}; {rate:.1%}" for figure, rate in figures))


if __name__ == "__main__":
    typer.run(main)
