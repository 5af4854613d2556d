"""CPU time on one core: the default fit beside the paper's recipe and DeepXDE's, and `predict`.

OMP_NUM_THREADS=1 python -m benchmarks.epinn.speed [--deepxde DIR]

DIR holds DeepXDE and what it needs beyond the train extra; `make bench-epinn` installs it.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import nn

import fieldgate
from benchmarks.epinn.cases import paper
from benchmarks.epinn.scores import FIRST_SEED, PROBLEMS, boundary
from fieldgate_training.epinn import evidential
from fieldgate_training.epinn.train import fit_model

PAPER_STEPS, TIMED_STEPS = 100_000, 2000
DEEPXDE_STEPS = 20_000


def cpu_seconds(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def paper_recipe(case):
    """Eq. 9 with autograd and Adam. Every step costs the same, so a few are timed and scaled."""
    points, values = case.readings.points, case.readings.values
    dimensions = points.shape[1]
    if dimensions == 2:
        points, values = np.r_[points, boundary()], np.r_[values, np.zeros(200)]
    points, values = torch.tensor(points).float(), torch.tensor(values).float()
    widths = (1, 20, 20, 20) if dimensions == 1 else (2, 20, 20)
    hidden = (part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.Tanh()))
    network = nn.Sequential(*hidden, nn.Linear(20, 4))
    kappa, variance = nn.Parameter(torch.ones(())), nn.Parameter(torch.zeros(1))
    optimiser = torch.optim.Adam([*network.parameters(), kappa, variance], 1e-3)
    x, source = (2 * torch.rand(500, dimensions) - 1).requires_grad_(), torch.rand(500)

    def gradient(field):
        return torch.autograd.grad(field.sum(), x, create_graph=True)[0]

    start = time.process_time()
    for _ in range(TIMED_STEPS):
        u, outputs = network(x)[:, 0], network(points)
        slopes = gradient(u)
        laplacian = sum(gradient(slopes[:, axis])[:, axis] for axis in range(dimensions))
        reaction = u.tanh() if dimensions == 1 else u**2
        residual = 0.01 * laplacian + kappa * reaction - source
        marginal = evidential.marginal_residual(residual, [reaction], variance.exp())
        nu, alpha, beta = nn.functional.softplus(outputs[:, 1:]).T
        evidence = evidential.Evidence(nu, 1 + alpha, beta)
        optimiser.zero_grad()
        evidential.joint_loss(values - outputs[:, 0], evidence, marginal, 0.01, 0.1).backward()
        optimiser.step()
    return (time.process_time() - start) * PAPER_STEPS / TIMED_STEPS


def deepxde(case, packages, folder):
    np.save(folder / "readings.npy", np.c_[case.readings.points, case.readings.values])
    script = Path(__file__).with_name("with_deepxde.py")
    environment = os.environ | {"PYTHONPATH": str(packages.resolve()), "DDE_BACKEND": "pytorch"}
    command = [sys.executable, script, folder / "readings.npy", str(DEEPXDE_STEPS)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def child_seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(arguments, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(name, packages, folder):
    cases = [paper(PROBLEMS[name], np.random.default_rng(FIRST_SEED + n)) for n in range(5)]
    timed = [cpu_seconds(fit_model, case.problem, case.readings) for case in cases]
    ours = np.median([seconds for seconds, _ in timed])
    print(f"{name}\n  default fit and export, median of 5: {ours:.2f} s")
    theirs = paper_recipe(cases[0])
    print(f"  the paper's recipe, from {TIMED_STEPS} steps: {theirs:.0f} s, {theirs / ours:.0f}×")
    if packages:
        peer = deepxde(cases[0], packages, folder)
        kappa = timed[0][1].manifest.parameters["kappa"].mean
        print(
            f"  DeepXDE: {peer['seconds']:.0f} s after {peer['start-up']:.1f} s of start-up, "
            f"{peer['seconds'] / ours:.0f}×; κ = {peer['kappa']:.4f} against our {kappa:.4f}"
        )
    program = Path(sys.executable).with_name("fieldgate")
    child_seconds(program, "generate", name, "--out", folder)
    whole = child_seconds(program, "train", folder / "problem.toml", "--out", folder / "model")
    imports = child_seconds(sys.executable, "-c", "import fieldgate_training.epinn.train")
    print(f"  fieldgate train, with its report: {whole:.1f} s, of which start-up {imports:.1f} s")


def growth(name):
    for count in (1000, 10_000):
        case = paper(PROBLEMS[name], np.random.default_rng(FIRST_SEED), count)
        seconds, _ = cpu_seconds(fit_model, case.problem, case.readings)
        tracemalloc.start()
        fit_model(case.problem, case.readings)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"  {count:,} readings: {seconds:.1f} s, {peak / 1e6:.0f} MB of arrays")


def serving(name):
    model = fieldgate.load(name, threads=1)
    points, values = PROBLEMS[name].sample(200_000, np.random.default_rng(0))
    for call, arguments in ((model.predict, [points]), (model.check, [points, values])):
        seconds, _ = cpu_seconds(call, *arguments)
        print(f"  {call.__name__}: {len(points) / seconds:,.0f} points a second", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deepxde", type=Path)
    options = parser.parse_args()
    torch.set_num_threads(1)
    for name in PROBLEMS:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, options.deepxde, Path(folder))
        growth(name)
        serving(name)


if __name__ == "__main__":
    main()
