"""The E-PINN paper's Tables 1 and 2 with every baseline, and the paper's figure beside each."""

import time
from itertools import product
from pathlib import Path

import numpy as np
import typer
from matplotlib.figure import Figure

from benchmarks.epinn import baselines
from benchmarks.epinn.baselines import METHODS
from benchmarks.epinn.cases import paper
from benchmarks.epinn.scores import FIRST_SEED, PROBLEMS, evaluation_grid, score
from benchmarks.jobs import OUT, run_jobs
from benchmarks.tables import row, table
from fieldgate.epinn.model import Z_95

QUICK_EFFORT = 0.05
TUNING_SEED, TUNING_EFFORT, WEIGHTS = 0, 0.2, (1, 10, 100, 1000)
# Tan, Wang and McBeth's single run, in the order of the first columns.
PAPER = {
    "poisson-1d": {
        "E-PINN": (0.71, 0.03, 0.7, 0.7, 0.96),
        "E-PINN(V)": (0.74, 0.03, 0.6, 0.7, 0.79),
        "B-PINN": (0.69, 0.03, 0.5, 0.2, 0.87),
        "Deep Ensemble": (0.6976, 1e-4, 0.6, 0.1, 0.38),
    },
    "diffusion-reaction-2d": {
        "E-PINN": (1.0, 0.01, 0.7, 0.8, 0.93, 0.002),
        "E-PINN(V)": (1.02, 0.01, 0.7, 0.6, 0.89, 0.006),
        "B-PINN": (1.01, 0.04, 0.1, -0.2, 1.0, 0.01),
        "Deep Ensemble": (0.99, 0.09, 0.5, 0.5, 0.63, 0.001),
    },
}
COLUMNS = {
    "kappa": ("κ", ".4f"),
    "kappa std": ("σ_κ", ".2g"),
    "rho_e": ("ρ_e", ".2f"),
    "rho_n": ("ρ_n", ".2f"),
    "ECP": ("ECP", ".2f"),
    "boundary error": ("Δu_b", ".1g"),
    "readings covered": ("Fresh readings covered", ".1%"),
    "kappa covered": ("κ covered", ".0%"),
    "kappa RMSE": ("κ RMSE", ".2g"),
    "mean error": ("Mean error", ".2g"),
    "seconds": ("CPU s", ".1f"),
}

Fits = dict[str, list[dict]]  # by method, one for each seed


def fit(name: str, method: str, seed: int, weight: float, effort: float) -> dict:
    problem, rng = PROBLEMS[name], np.random.default_rng(seed)
    case = paper(problem, rng)
    if name == "poisson-1d" and method in PAPER[name]:
        # The estimate of κ from the readings alone can be wild here: help the baselines.
        case.document["physics"]["unknowns"]["kappa"] = {"guess": 0.5}
    start = time.process_time()
    with np.errstate(all="ignore"):
        answer = METHODS[method](case, seed, weight, effort)
    scores = {"seconds": time.process_time() - start} | score(problem, case.readings, answer, rng)
    field = np.array(answer.predict(evaluation_grid(problem))[:2]).tolist()
    return {"scores": scores, "field": field, "diagnostics": answer.diagnostics}


def tune(weights: tuple[float, ...], effort: float, out: Path) -> dict[tuple[str, str], float]:
    """What each baseline's equation should weigh: the least error on a draw of its own."""
    pairs = [(name, method) for name in PAPER for method in PAPER[name]]
    keys = {
        (p, w): (*p, TUNING_SEED, w, TUNING_EFFORT * effort) for p, w in product(pairs, weights)
    }
    fits = run_jobs(fit, list(keys.values()), out)
    table("Mean error, by the equation's weight", *map(str, weights))
    best = {}
    for pair in pairs:
        errors = [fits[keys[pair, weight]]["scores"]["mean error"] for weight in weights]
        row(", ".join(pair), *(f"{error:.2g}" for error in errors))
        best[pair] = weights[np.nanargmin(errors)]
    return best


def print_table(name: str, results: Fits) -> None:
    keys = [key for key in COLUMNS if key != "boundary error" or name != "poisson-1d"]
    table("Method", *(COLUMNS[key][0] for key in keys))
    for method, fits in results.items():
        scores = {key: np.array([fit["scores"][key] for fit in fits]) for key in fits[0]["scores"]}
        means = {key: column.mean() for key, column in scores.items()}
        means["kappa RMSE"] = np.sqrt(np.mean((scores["kappa"] - PROBLEMS[name].KAPPA) ** 2))
        stated = zip(COLUMNS, PAPER[name].get(method, ()), strict=False)
        beside = {key: f" ({value:g})" for key, value in stated}
        row(method, *(format(means[key], COLUMNS[key][1]) + beside.get(key, "") for key in keys))
    chains = [fit["diagnostics"] for fit in results["B-PINN"]]
    table("B-PINN, by draw", *chains[0])
    for number, diagnostics in enumerate(chains, 1):
        row(number, *(f"{value:.3g}" for value in diagnostics.values()))


def draw(name: str, results: Fits, path: Path) -> None:
    """Each method's first fit: its band in 1D, and its error and σ_p in 2D."""
    problem = PROBLEMS[name]
    grid = evaluation_grid(problem)
    exact, flat = problem.solution(grid), grid.shape[1] == 2
    figure = Figure(figsize=(17, 6 if flat else 3.5), layout="constrained")
    plots = figure.subplots(1 + flat, len(results), squeeze=False).T
    for column, (method, fits) in zip(plots, results.items(), strict=True):
        mean, sigma = np.array(fits[0]["field"])
        if flat:
            fields = {"|error|": np.abs(mean - exact), "σ_p": sigma}
            for plot, (label, field) in zip(column, fields.items(), strict=True):
                image = plot.imshow(field.reshape(50, 50), origin="lower", extent=(-1, 1, -1, 1))
                figure.colorbar(image, label=label, shrink=0.8)
        else:
            x = grid[:, 0]
            column[0].fill_between(x, mean - Z_95 * sigma, mean + Z_95 * sigma, alpha=0.3)
            column[0].plot(x, mean, x, exact, "k:")
            column[0].set(xlabel="x", ylim=(-2.5, 2.5))
        column[0].set_title(method)
    figure.savefig(path, dpi=100)


def main(out: Path = OUT, quick: bool = False, draws: int = 3) -> None:
    count, effort = (1, QUICK_EFFORT) if quick else (draws, 1)
    seeds = range(FIRST_SEED, FIRST_SEED + count)
    print(
        f"\n## E-PINN\n\nMeans over {count} noise draws; the paper's single run is in brackets. "
        f"Training is shortened: {baselines.ADAM_STEPS * effort:,.0f} Adam steps of the paper's "
        f"100,000, and {baselines.CHAINS * baselines.SAMPLES * effort:,.0f} HMC samples of its "
        "10,000."
    )
    weights = tune(WEIGHTS[1:2] if quick else WEIGHTS, effort, out)
    keys = {
        pair: [(*pair, seed, weights.get(pair), effort) for seed in seeds]
        for pair in product(PROBLEMS, METHODS)
    }
    fits = run_jobs(fit, [key for each in keys.values() for key in each], out)
    for number, name in enumerate(PROBLEMS, 1):
        results = {method: [fits[key] for key in keys[name, method]] for method in METHODS}
        print(f"\nTable {number}: {name}")
        print_table(name, results)
        draw(name, results, out / f"{name}{'-quick' * quick}.png")


if __name__ == "__main__":
    typer.run(main)
