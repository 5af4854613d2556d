"""The E-PINN paper's Tables 1 and 2 with every baseline, and the paper's figure beside each.

python -m benchmarks.epinn.tables [--quick] [--tune] [--out DIR]

Each finished fit is kept in DIR, so that an interrupted run goes on where it stopped.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from benchmarks.epinn import baselines
from benchmarks.epinn.baselines import METHODS
from benchmarks.epinn.cases import paper
from benchmarks.epinn.quality import FIRST_SEED
from benchmarks.epinn.scores import PROBLEMS, evaluation_grid, score
from fieldgate.epinn.model import Z_95

SEEDS, QUICK_EFFORT = 5, 0.05
TUNING_SEED, TUNING_EFFORT, TUNING_WEIGHTS = 0, 0.25, (0.1, 10, 1000)
# What the equation weighs in 1D and in 2D: the best of --tune by mean error, except that
# B-PINN's chains hardly move at 1000.
WEIGHTS = {
    "E-PINN": (10, 10),
    "E-PINN(V)": (10, 10),
    "B-PINN": (10, 10),
    "Deep Ensemble": (10, 1000),
    "Default fit": (None, None),
}
PAPER_COLUMNS = ("kappa", "kappa std", "rho_e", "rho_n", "ECP", "boundary error")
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


def run(name, method, seed, weight, effort, folder):
    path = folder / f"{name} {method} seed {seed} weight {weight} effort {effort}.json"
    if not path.exists():
        problem, rng = PROBLEMS[name], np.random.default_rng(seed)
        case = paper(problem, rng)
        if name == "poisson-1d" and method in PAPER[name]:
            # The estimate of κ from the readings alone can be wild here: help the baselines.
            case.document["physics"]["unknowns"]["kappa"] = {"guess": 0.5}
        start = time.process_time()
        with threadpool_limits(1), np.errstate(all="ignore"):
            answer = METHODS[method](case, seed, weight, effort)
        scores = {"seconds": time.process_time() - start}
        scores |= score(problem, case.readings, answer, rng)
        field = np.array(answer.predict(evaluation_grid(problem))[:2]).tolist()
        unfinished = path.with_suffix(".part")
        unfinished.write_text(json.dumps({"scores": scores, "field": field}))
        unfinished.replace(path)
    return json.loads(path.read_text())


def table(name, results):
    keys = [key for key in COLUMNS if key != "boundary error" or name != "poisson-1d"]
    rows = [["Method", *(COLUMNS[key][0] for key in keys)], ["---"] * (len(keys) + 1)]
    for method, fits in results.items():
        scores = {key: np.array([fit["scores"][key] for fit in fits]) for key in fits[0]["scores"]}
        means = {key: column.mean() for key, column in scores.items()}
        means["kappa RMSE"] = np.sqrt(np.mean((scores["kappa"] - PROBLEMS[name].KAPPA) ** 2))
        stated = dict(zip(PAPER_COLUMNS, PAPER[name].get(method, ()), strict=False))
        beside = {key: f" ({value:g})" for key, value in stated.items()}
        rows.append([method, *(format(means[k], COLUMNS[k][1]) + beside.get(k, "") for k in keys)])
    chains = [fit["scores"] for fit in results["B-PINN"]]
    diagnostics = "; ".join(
        f"{key} {min(each[key] for each in chains):.3g} to {max(each[key] for each in chains):.3g}"
        for key in ("R-hat", "effective samples", "acceptance")
    )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows) + f"\n\nB-PINN's κ: {diagnostics}."


def draw(name, results, path):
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


def tune(folder):
    for name in PROBLEMS:
        for method in PAPER[name]:
            fits = {
                w: run(name, method, TUNING_SEED, w, TUNING_EFFORT, folder) for w in TUNING_WEIGHTS
            }
            errors = (f"{w:g}: {fit['scores']['mean error']:.2g}" for w, fit in fits.items())
            print(f"{name}, {method}, mean error by weight:", ", ".join(errors), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one seed, and short schedules")
    parser.add_argument("--tune", action="store_true", help="try the baselines' weights")
    parser.add_argument("--out", type=Path, default=Path("build/reproduce/epinn"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    if options.tune:
        return tune(options.out)
    count, effort = (1, QUICK_EFFORT) if options.quick else (SEEDS, 1)
    seeds = range(FIRST_SEED, FIRST_SEED + count)
    print(
        f"Means over {count} noise draws; the paper's single run is in brackets. Training is "
        f"shortened: {baselines.ADAM_STEPS * effort:,.0f} Adam steps of the paper's 100,000, and "
        f"{baselines.CHAINS * baselines.SAMPLES * effort:.0f} HMC samples of its 10,000."
    )
    for number, name in enumerate(PROBLEMS):
        results = {
            method: [
                run(name, method, seed, weights[number], effort, options.out) for seed in seeds
            ]
            for method, weights in WEIGHTS.items()
        }
        print(f"\nTable {number + 1}: {name}\n\n{table(name, results)}", flush=True)
        draw(name, results, options.out / f"{name}{'-quick' if options.quick else ''}.png")
    return None


if __name__ == "__main__":
    main()
