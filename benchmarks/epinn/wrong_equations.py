"""How often a wrong equation is named, and whether the widened interval holds the true value."""

import re

import numpy as np
import typer

from benchmarks.epinn.cases import CASES
from benchmarks.epinn.scores import FIRST_SEED
from benchmarks.tables import row, table
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.train import fit_model

# The problem, text in its equation, what replaces it, and the unknown to watch.
FAULTS = {
    "1D, source 5% too large": ("poisson-1d", r"= (.*)", r"= 1.05*(\1)", "kappa"),
    "2D, source 5% too large": ("diffusion-reaction-2d", r"= (.*)", r"= 1.05*(\1)", "kappa"),
    "1D, no diffusion": ("poisson-1d", r"lambda\*diff\(u, x, 2\)", "0", "kappa"),
    "Duffing, no cubic term": ("duffing", r"\+ b\*u\^3", "", "F"),
    "1D, κ as a product of two": ("poisson-1d", "kappa", "kappa*other", "kappa"),
}


def outcome(name: str, old: str, new: str, watched: str, seed: int) -> tuple[bool, bool, bool]:
    case = CASES[name](np.random.default_rng(seed))
    physics = case.document["physics"]
    physics["equation"] = re.sub(old, new, physics["equation"])
    used = re.findall(r"\w+", physics["equation"])
    physics["unknowns"] = {name: {} for name in [*physics["unknowns"], "other"] if name in used}
    try:
        manifest = fit_model(case.problem, case.readings, seed=seed).manifest
    except ProblemError:
        return True, False, False
    found = manifest.parameters[watched]
    named = any("equation" in warning for warning in manifest.warnings)
    return False, named, found.lower <= case.truth[watched] <= found.upper


def main(draws: int = 10) -> None:
    table(f"Fault, {draws} draws", "Refused", "Warned", "The interval covers the truth")
    for title, fault in FAULTS.items():
        row(title, *np.sum([outcome(*fault, FIRST_SEED + draw) for draw in range(draws)], axis=0))


if __name__ == "__main__":
    typer.run(main)
