"""UA-PBR's Tables 1 and 2, on its authors' cones and on real Darcy fields.

Each finished seed is kept under --out, so that an interrupted run resumes.
"""

import json
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import typer
from matplotlib.figure import Figure
from scipy.stats import ttest_rel

from benchmarks.gate.methods import DATA_SETS, MIN_RISK, run_seed
from benchmarks.tables import row, table
from fieldgate_training.gate.faults import SEVERITIES

FULL = "Gate, min-risk"
FIGURES = ("risk", "accepted", "accuracy")
# Mostafa (2026), Table 1: clean, then each corruption by severity.
PAPER_RISK = [
    *(0.0310, 0.0310, 0.0313, 0.0334, 0.0352, 0.0393, 0.0391, 0.0466, 0.0509, 0.0532, 0.0598),
    *(0.0311, 0.0310, 0.0308, 0.0316, 0.0322, 0.0308, 0.0309, 0.0311, 0.0320, 0.0338),
]
PAPER_CNN_RISK = [
    *(0.0021, 0.0061, 0.0910, 0.3936, 0.4910, 0.5005, 0.4417, 0.5005, 0.5005, 0.5005, 0.5005),
    *(0.0021, 0.0086, 0.0172, 0.0203, 0.0675, 0.0020, 0.0059, 0.0683, 0.4186, 0.5005),
]
PAPER_ACCEPTED = [
    *(0.90, 0.90, 0.90, 0.89, 0.89, 0.87, 0.88, 0.86, 0.84, 0.84, 0.82),
    *(0.90, 0.90, 0.90, 0.90, 0.89, 0.90, 0.90, 0.90, 0.89, 0.89),
]
PAPER_ACCURACY = [
    *(0.9999, 0.9999, 0.9996, 0.9995, 0.9992, 0.9984, 0.9981, 0.9958, 0.9952, 0.9937, 0.9921),
    *(0.9999, 0.9999, 0.9999, 0.9999, 0.9996, 0.9999, 0.9999, 0.9999, 0.9997, 0.9992),
]
PAPER_TABLE_2 = {
    FULL: "0.0310 / 0.897 / 0.9999",
    "Physics only": "0.0892 / 0.951 / 0.9865",
    "Uncertainty only": "0.0785 / 0.843 / 0.9912",
    "Standard CNN": "0.0021 / 1 / 0.9979",
}


class Results:
    def __init__(self, files: list[Path]) -> None:
        self.seeds = [json.loads(file.read_text()) for file in files]
        self.methods = list(self.seeds[0]["figures"])
        self.conditions = list(self.seeds[0]["figures"][FULL])

    def __call__(self, method: str, figure: str = "risk") -> np.ndarray:
        """(conditions, seeds)."""
        by_seed = [seed["figures"][method] for seed in self.seeds]
        return np.array([[seed[key][figure] for seed in by_seed] for key in self.conditions])


def print_table_1(results: Results) -> None:
    table(
        "Condition",
        "Risk (paper)",
        "Standard CNN (paper)",
        "Accepted (paper)",
        "Accuracy (paper)",
        "F1",
        "p",
    )
    ours, standard = results(FULL), results("Standard CNN")
    for k, condition in enumerate(results.conditions):
        accepted, accuracy, f1 = (
            np.nanmean(results(FULL, f)[k]) for f in ("accepted", "accuracy", "F1")
        )
        row(
            condition,
            f"{ours[k].mean():.4f} ± {ours[k].std(ddof=1):.4f} ({PAPER_RISK[k]:.4f})",
            f"{standard[k].mean():.4f} ({PAPER_CNN_RISK[k]:.4f})",
            f"{accepted:.2f} ({PAPER_ACCEPTED[k]:.2f})",
            f"{accuracy:.4f} ({PAPER_ACCURACY[k]:.4f})",
            f"{f1:.4f}",
            p_value(ours[k], standard[k]),
        )
    halved = (ours.mean(1) <= np.array(PAPER_RISK) / 2).sum()
    print(f"\nThe risk is at most half the paper's in {halved} of {len(ours)} rows.")


def print_table_2(results: Results) -> None:
    table(
        "Method",
        "Clean: risk / accepted / accuracy",
        "Paper",
        "Corrupted: risk",
        "Wrong labels",
        "p",
    )
    for method in results.methods:
        risk, accepted = results(method), results(method, "accepted")
        wrong = risk - MIN_RISK.reject_cost * (1 - accepted)
        row(
            method,
            " / ".join(f"{results(method, figure)[0].mean():.4f}" for figure in FIGURES),
            PAPER_TABLE_2.get(method, "not given"),
            f"{risk[1:].mean():.4f} ± {risk[1:].mean(0).std(ddof=1):.4f}",
            float(abs(wrong[1:].mean())),
            p_value(risk[1:].mean(0), results(FULL)[1:].mean(0)),
        )


def print_risks(results: Results) -> None:
    table("Risk", *results.methods)
    risks = np.transpose([results(method).mean(1) for method in results.methods])
    for condition, values in zip(results.conditions, risks, strict=True):
        row(condition, *(f"{value:.4f}" for value in values))


def print_theorem_5(results: Results) -> None:
    lipschitz, distance, error = np.mean([list(s["theorem 5"].values()) for s in results.seeds], 0)
    bound = MIN_RISK.reject_cost + error + lipschitz * distance
    print(
        f"\nTheorem 5: L ≥ {lipschitz:.2f} (paper: 0.118), δ = {distance:.2f} (1), "
        f"ε₀ = {error:.4f} (0.002), so its bound is {bound:.2f} (0.42), against a clean risk of "
        f"{results(FULL)[0].mean():.4f} (0.0310)."
    )


def p_value(first: np.ndarray, second: np.ndarray) -> str:
    """Of a paired t-test over the seeds."""
    return f"{ttest_rel(first, second).pvalue:.1g}" if np.ptp(first - second) else "-"


def draw(results: Results, path: Path) -> None:
    figure = Figure(figsize=(13, 3.6), layout="constrained")
    for k, axes in enumerate(figure.subplots(1, 4, sharey=True)):
        rows = [0, *range(1 + 5 * k, 6 + 5 * k)]
        for method, marker in zip(results.methods, "osv^<>DP", strict=True):
            risk = results(method).mean(1)[rows]
            axes.plot((0, *SEVERITIES), risk, marker=marker, label=None if k else method)
        paper = np.take(PAPER_RISK, rows)
        axes.plot((0, *SEVERITIES), paper, "k--", label=None if k else "Paper, on its cones")
        title = results.conditions[rows[1]].rpartition(" ")[0]
        axes.set(title=title, xlabel="severity", ylabel=None if k else "risk", yscale="log")
    figure.legend(loc="outside right center")
    figure.savefig(path, dpi=90)


def save_seed(file: Path, data_set: str, count: int, seed: int) -> None:
    partial = file.with_suffix(".partial")
    partial.write_text(json.dumps(run_seed(data_set, count, seed)))
    partial.rename(file)


def main(out: Path = Path("build/reproduce"), quick: bool = False, workers: int = 2) -> None:
    count, seeds = (1000, 2) if quick else (10_000, 10)
    out.mkdir(parents=True, exist_ok=True)
    files = {name: [out / f"{name}-{count}-{k}.json" for k in range(seeds)] for name in DATA_SETS}
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        jobs = [
            pool.submit(save_seed, file, name, count, seed)
            for name in DATA_SETS
            for seed, file in enumerate(files[name])
            if not file.exists()
        ]
        for job in jobs:
            job.result()
    for name in DATA_SETS:
        results = Results(files[name])
        print(f"\n## UA-PBR on {name}: {count} fields, {seeds} seeds")
        for show in (print_table_1, print_table_2, print_risks, print_theorem_5):
            show(results)
        draw(results, out / f"risk-{name}.png")


if __name__ == "__main__":
    typer.run(main)
