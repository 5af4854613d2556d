"""What each part of the score adds. The other parts keep their limits."""

from pathlib import Path
from typing import Annotated

import numpy as np
import onnx
import typer
from onnx import numpy_helper

from benchmarks.streams import cases, trial
from benchmarks.tables import row, table
from fieldgate import Gate
from fieldgate.bundle import seal
from fieldgate.gate.parameters import STREAM

# The graph's constant that scales each part, and its rows there.
PARTS = {
    "The whole gate": ("limits", []),
    "Without the network": ("limits", [0]),
    "Without single errors and changes": ("limits", [1, 2]),
    "Without the average error": ("limits", [4]),
    "Without the rise in noise": ("limits", [5]),
    "Without the whole frame's tests": ("whole", [0, 1, 2, 3]),
}
RECORDING = "changping"


def without(gate: Gate, constant: str, rows: list[int]) -> Gate:
    model = onnx.load_from_string(gate.bundle.files[STREAM])
    (stored,) = (each for each in model.graph.initializer if each.name == constant)
    weights = numpy_helper.to_array(stored).copy()
    weights[rows] = 0
    stored.CopyFrom(numpy_helper.from_array(weights, constant))
    return Gate(seal(gate.manifest, {**gate.bundle.files, STREAM: model.SerializeToString()}))


def main(data: Annotated[Path, typer.Option(envvar="FIELDGATE_TEST_DATA")]) -> None:
    benchmarks = list(cases.benchmarks(data))
    gates = [[case.gate() for case in each.cases] for each in benchmarks]
    past, later = next(tables for name, *tables in trial.recordings(data) if name == RECORDING)
    in_the_field = cases.Case(past, []).gate()
    table("Figure; false alarms", *(each.name for each in benchmarks), f"{RECORDING}: faults named")
    for title, part in PARTS.items():
        figures = [
            benchmark.figures(benchmark.alarms([without(gate, *part) for gate in each]))
            for benchmark, each in zip(benchmarks, gates, strict=True)
        ]
        watch = trial.with_gate(without(in_the_field, *part))
        named, _ = trial.passing_faults(watch, past, later, trial.FAULTS, np.random.default_rng(0))
        figures.append((named, watch(later, True).stopped.mean()))
        row(title, *(f"{figure:.3f}; {rate:.1%}" for figure, rate in figures))


if __name__ == "__main__":
    typer.run(main)
