"""One method on the paper's two problems, as means over fresh noise draws."""

import time
from types import ModuleType

import numpy as np
import typer

from benchmarks.epinn.cases import paper
from benchmarks.epinn.scores import FIRST_SEED, FRESH_READINGS, PROBLEMS, answer_of, score
from benchmarks.tables import row, table
from fieldgate import Decision
from fieldgate_training.epinn.train import fit_model


def one_draw(problem: ModuleType, seed: int, method: str = "staged") -> dict[str, float]:
    rng = np.random.default_rng(seed)
    case = paper(problem, rng)
    case.document["method"] = method
    start = time.process_time()
    model = fit_model(case.problem, case.readings, seed=seed)
    seconds = time.process_time() - start
    decisions = [each.decision for each in model.check(*problem.sample(FRESH_READINGS, rng))]
    return score(problem, case.readings, answer_of(model), rng) | {
        "false alarms": decisions.count(Decision.PHYSICS_VIOLATION) / FRESH_READINGS,
        "model uncertainty": decisions.count(Decision.MODEL_UNCERTAINTY) / FRESH_READINGS,
        "fits with a warning": bool(model.manifest.warnings),
        "CPU seconds": seconds,
    }


def main(draws: int = 200, method: str = "staged") -> None:
    for name, problem in PROBLEMS.items():
        scores = [one_draw(problem, FIRST_SEED + draw, method) for draw in range(draws)]
        columns = {key: np.array([each[key] for each in scores]) for key in scores[0]}
        table(name, f"Mean of {draws} draws")
        row("kappa RMSE", f"{np.sqrt(np.mean((columns['kappa'] - problem.KAPPA) ** 2)):.4g}")
        for key, column in columns.items():
            row(key, f"{column.mean():.4g}")


if __name__ == "__main__":
    typer.run(main)
