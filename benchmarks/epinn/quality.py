"""The default fit on the paper's two problems, as means over fresh noise draws.

python -m benchmarks.epinn.quality [--draws 200]
"""

import argparse
import time

import numpy as np

from benchmarks.epinn.cases import paper
from benchmarks.epinn.scores import FIRST_SEED, FRESH_READINGS, PROBLEMS, answer_of, score
from fieldgate import Decision
from fieldgate_training.epinn.train import fit_model


def one_draw(problem, seed):
    rng = np.random.default_rng(seed)
    case = paper(problem, rng)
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args()
    for name in options.problems:
        problem = PROBLEMS[name]
        draws = [one_draw(problem, options.first_seed + draw) for draw in range(options.draws)]
        columns = {key: np.array([draw[key] for draw in draws]) for key in draws[0]}
        figures = {"kappa RMSE": np.sqrt(np.mean((columns["kappa"] - problem.KAPPA) ** 2))}
        figures |= {key: column.mean() for key, column in columns.items()}
        figures["CPU seconds, slowest"] = columns["CPU seconds"].max()
        print(f"{name}, {options.draws} draws")
        for key, value in figures.items():
            print(f"  {key:34}{value:.4g}", flush=True)


if __name__ == "__main__":
    main()
