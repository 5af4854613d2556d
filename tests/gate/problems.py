"""Small problems of a user's own, and a way to train them."""

import numpy as np

import fieldgate
from fieldgate_training.train import train


def write_problem(folder, text, **arrays):
    np.savez(folder / "fields.npz", **arrays)
    head = 'kind = "gate"\nname = "mine"\n[data]\npath = "fields.npz"\n'
    (folder / "problem.toml").write_text(head + text)
    return folder / "problem.toml"


def trained(folder, text, **arrays):
    train(write_problem(folder, text, **arrays), folder / "bundle")
    return fieldgate.load(folder / "bundle")


def share(verdicts, decision):
    return np.mean([verdict.decision == decision for verdict in verdicts])


def harmonic(count, rng, rows=10, cols=16, noise=0.004):
    """Solutions of Laplace's equation on the nodes of a 1.5×1 plate, and their slope's sign."""
    y, x = np.meshgrid(np.linspace(-0.5, 0.5, rows), np.linspace(-0.75, 0.75, cols), indexing="ij")
    powers = np.array([(x + 1j * y) ** k for k in range(5)])
    weights = rng.normal(size=(count, 10))
    fields = np.tensordot(weights, np.concatenate([powers.real, powers.imag]), 1) / 1.2
    return fields + rng.normal(0, noise, fields.shape), np.where(weights[:, 1] > 0, "east", "west")


LAPLACE = """
[physics]
solution = "p"
equation = "laplacian(p) = 0"
coordinates = { y = { range = [0, 1] }, x = { range = [0, 1.5] } }
layout = "nodes"
"""
