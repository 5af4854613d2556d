"""`classify` against the paper's pipeline: CPU time on one core, in alternating rounds."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import typer
from numpy.typing import NDArray

import fieldgate
from benchmarks.paper_pipeline import PaperPipeline
from benchmarks.tables import row, table
from fieldgate_training.gate.data.faults import Faults
from fieldgate_training.problems import darcy


def seconds_a_field(classify: Callable[[NDArray], object], fields: NDArray, batch: int) -> float:
    inputs = list(fields if batch == 1 else fields.reshape(-1, batch, *fields.shape[1:]))
    start = time.process_time()
    for one in inputs:
        classify(one)
    return (time.process_time() - start) / len(fields)


def main(model: str = "darcy", rounds: int = 9) -> None:
    gate = fieldgate.load(model, threads=1)
    paper = PaperPipeline()
    rng = np.random.default_rng(1)
    clean = darcy.sample(4096, rng).pressure
    faults = Faults(darcy.MEAN, darcy.SPREAD, rng)
    cases = {
        "clean": (gate.classify, clean),
        "a dead sensor": (gate.classify, faults.dead(clean)),
        "0.5% of sensors missing": (gate.classify, faults.gaps(clean, 0.005)),
        "5% of sensors missing": (gate.classify, faults.gaps(clean)),
        "clean, with explain": (partial(gate.classify, explain=True), clean),
    }
    table("Fields", "Batch", "µs a field", "Times a clean one", "Paper's pipeline, ms", "Ratio")
    for batch in (1, 64):
        times = [
            [seconds_a_field(paper.classify, clean[: max(batch, 16)], batch)]
            + [seconds_a_field(*case, batch) for case in cases.values()]
            for _ in range(rounds)
        ]
        baseline, *ours = np.median(times, axis=0)
        for name, seconds in zip(cases, ours, strict=True):
            row(
                name,
                batch,
                f"{seconds * 1e6:.0f}",
                f"{seconds / ours[0]:.2f}",
                f"{baseline * 1e3:.1f}",
                f"{baseline / seconds:,.0f}×",
            )


if __name__ == "__main__":
    typer.run(main)
