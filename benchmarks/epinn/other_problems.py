"""The default fit, with no tuning, on other people's readings and on simulated problems.

FIELDGATE_TEST_DATA=DIR python -m benchmarks.epinn.other_problems [NAME...] [--draws 5]
"""

import argparse
import os
import time

import numpy as np

from benchmarks.epinn.cases import CASES, OUTSIDE, SIMULATED
from benchmarks.epinn.scores import FIRST_SEED
from fieldgate.epinn.model import Z_95
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.train import fit_model


def measure(name, seeds):
    fits, seconds = [], []
    for seed in seeds:
        case = CASES[name](np.random.default_rng(seed))
        start = time.process_time()
        try:
            fits.append(fit_model(case.problem, case.readings, seed=seed).manifest)
        except ProblemError as error:
            print(f"{name}, seed {seed}: refused: {error}")
        seconds.append(time.process_time() - start)
    warned = sum(bool(fit.warnings) for fit in fits)
    print(f"{name}: {np.median(seconds):.1f} CPU s (slowest {max(seconds):.1f}), {warned} warned")
    for unknown, truth in case.truth.items() if fits else ():
        found = [fit.parameters[unknown] for fit in fits]
        mean, std = np.transpose([(each.mean, each.std) for each in found])
        print(
            f"  {unknown:5} reference {truth:<9.5g} mean {mean.mean():<10.5g} "
            f"std {std.mean():<8.2g} worst error {np.abs(mean / truth - 1).max():<7.2%} "
            f"covered {np.sum(np.abs(mean - truth) <= Z_95 * std)} of {len(fits)}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args()
    for name in options.names or [*OUTSIDE, *SIMULATED]:
        if name in OUTSIDE and "FIELDGATE_TEST_DATA" not in os.environ:
            print(f"{name}: skipped, as FIELDGATE_TEST_DATA is not set")
        else:
            measure(name, range(options.first_seed, options.first_seed + options.draws))


if __name__ == "__main__":
    main()
