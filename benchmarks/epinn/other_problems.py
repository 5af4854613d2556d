"""The default fit, with no tuning, on other people's readings and on simulated problems."""

import os
import time
from contextlib import suppress

import numpy as np
import typer

from benchmarks.epinn.cases import CASES, OUTSIDE, SIMULATED
from benchmarks.epinn.scores import FIRST_SEED
from benchmarks.epinn.systems import MEASURED, SYSTEMS, SystemCase
from benchmarks.tables import row, table
from fieldgate.epinn.model import Z_95
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.train import fit_model


def measure(name: str, seeds: range) -> None:
    fits, fields, seconds = [], [], []
    for seed in seeds:
        case = (CASES | SYSTEMS | MEASURED)[name](np.random.default_rng(seed))
        start = time.process_time()
        with suppress(ProblemError):
            model = fit_model(case.problem, case.readings, seed=seed)
            fits.append(model.manifest)
            fields.append(case.field_errors(model) if isinstance(case, SystemCase) else {})
        seconds.append(time.process_time() - start)
    warned = sum(bool(fit.warnings) for fit in fits)
    about = f"{np.median(seconds):.1f} ({max(seconds):.1f})", len(seeds) - len(fits), warned
    if not fits:
        row(name, *about)
    for unknown, truth in case.truth.items() if fits else ():
        found = [fit.parameters[unknown] for fit in fits]
        mean, std = np.transpose([(each.mean, each.std) for each in found])
        row(
            name,
            *about,
            f"{unknown} = {truth:.5g}",
            f"{mean.mean():.5g} ± {std.mean():.2g}",
            np.abs(mean / truth - 1).max(),
            f"{np.sum(np.abs(mean - truth) <= Z_95 * std)} of {len(fits)}",
        )
    for field in fields[0] if fits else ():
        errors, covered = np.transpose([each[field] for each in fields])
        row(name, *about, f"the field {field}", "", errors.max(), f"{covered.mean():.0%} of it")


def main(case: list[str] | None = None, draws: int = 5) -> None:
    if not (outside := "FIELDGATE_TEST_DATA" in os.environ):
        print("Other people's readings are left out, as FIELDGATE_TEST_DATA is not set.")
    table(
        "Problem",
        "CPU s (slowest)",
        "Refused",
        "Warned",
        "Reference",
        "Found",
        "Worst error",
        "Covered",
    )
    for name in case or [*(OUTSIDE | MEASURED if outside else ()), *SIMULATED, *SYSTEMS]:
        measure(name, range(FIRST_SEED, FIRST_SEED + draws))


if __name__ == "__main__":
    typer.run(main)
