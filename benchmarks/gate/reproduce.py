"""UA-PBR's Tables 1 and 2, on its authors' cones and on real Darcy fields."""

from pathlib import Path

import numpy as np
import typer
from matplotlib.figure import Figure
from scipy.stats import ttest_rel

from benchmarks.gate import paper
from benchmarks.gate.methods import DATA_SETS, MIN_RISK, run_seed
from benchmarks.jobs import OUT, run_jobs
from benchmarks.tables import row, table
from fieldgate_training.gate.data.faults import SEVERITIES

FULL = "Gate, min-risk"
FIGURES = ("risk", "accepted", "accuracy")


class Results:
    def __init__(self, seeds: list[dict]) -> None:
        self.seeds = seeds
        self.methods = list(self.seeds[0]["figures"])
        self.conditions = list(self.seeds[0]["figures"][FULL])

    def __call__(self, method: str, figure: str = "risk") -> np.ndarray:
        """(conditions, seeds)."""
        by_seed = [seed["figures"][method] for seed in self.seeds]
        return np.array([[seed[key][figure] for seed in by_seed] for key in self.conditions])


def print_table_1(results: Results) -> None:
    """p is against the Standard CNN."""
    table("Condition", "Risk", "Standard CNN", "Accepted", "Accuracy", "F1", "p")
    ours, standard = results(FULL), results("Standard CNN")
    accepted, accuracy, f1 = (np.nanmean(results(FULL, f), 1) for f in (*FIGURES[1:], "F1"))
    halved = 0
    for k, condition in enumerate(results.conditions):
        stated = paper.TABLE_1[condition]
        halved += ours[k].mean() <= stated.risk / 2
        row(
            condition,
            f"{ours[k].mean():.4f} ± {ours[k].std(ddof=1):.4f} ({stated.risk:.4f})",
            f"{standard[k].mean():.4f} ({stated.standard_cnn_risk:.4f})",
            f"{accepted[k]:.2f} ({stated.accepted:.2f})",
            f"{accuracy[k]:.4f} ({stated.accuracy:.4f})",
            f"{f1[k]:.4f} ({stated.f1:.4f})",
            p_value(ours[k], standard[k]),
        )
    print(f"\nThe risk is at most half the paper's on its cones in {halved} of {len(ours)} rows.")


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
            paper.TABLE_2.get(method, "not given"),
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
        f"\nFor the risk bound, L ≥ {lipschitz:.2f} (paper: 0.118), δ = {distance:.2f} (1), "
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
        stated = [paper.TABLE_1[results.conditions[index]].risk for index in rows]
        axes.plot((0, *SEVERITIES), stated, "k--", label=None if k else "Paper, on its cones")
        title = results.conditions[rows[1]].rpartition(" ")[0]
        axes.set(title=title, xlabel="severity", ylabel=None if k else "risk", yscale="log")
    figure.legend(loc="outside right center")
    figure.savefig(path, dpi=90)


def main(out: Path = OUT, quick: bool = False, seeds: int = 10) -> None:
    count, steps, seeds = (3300, 100, 2) if quick else (10_000, 800, seeds)
    keys = [(name, count, steps, seed) for name in DATA_SETS for seed in range(seeds)]
    finished = run_jobs(run_seed, keys, out)
    for name in DATA_SETS:
        results = Results([finished[name, count, steps, seed] for seed in range(seeds)])
        print(
            f"\n## UA-PBR on {name}\n\n{seeds} seeds of {count:,} fields. Training is shortened to "
            f"{steps} steps a classifier. The paper's figures are in brackets."
        )
        for show in (print_table_1, print_table_2, print_risks, print_theorem_5):
            show(results)
        draw(results, out / f"risk-{name}{'-quick' * quick}.png")


if __name__ == "__main__":
    typer.run(main)
