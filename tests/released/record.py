"""Writes `written/`: bundles, an audit folder and answers, all made by release 0.1.0.

Run it with that release first on PYTHONPATH, never with today's code.
"""

import io
import shutil
import tempfile
from pathlib import Path

import numpy as np
import orjson

import fieldgate
from fieldgate_training.train import train
from tests.gate.problems import LAPLACE, harmonic, write_problem
from tests.serving import serve

WRITTEN = Path(__file__).with_name("written")
COOLING = Path(__file__).parents[2] / "examples/epinn/cooling.toml"


def faulty(clean):
    """Clean fields, and one of each kind of fault."""
    fields = clean.copy()
    fields[0, ..., 3, 4] += 3 * clean.std()
    fields[1, ..., 2, 2] = np.nan
    fields[2, ..., :5, :] = np.nan
    fields[3, ..., 1, 1] = np.inf
    fields[4] = clean.mean() + 6 * (clean[4] - clean.mean())
    fields[5, ..., 4, 6] = np.nan
    fields[5, ..., 2, 3] -= 2 * clean.std()
    return fields


def train_gate(models, name, text, **arrays):
    folder = Path(tempfile.mkdtemp(dir=models.parent))
    problem = write_problem(folder, text, **arrays)
    problem.write_text(problem.read_text().replace('"mine"', f'"{name}"'))
    train(problem, models / name)


def main(models):
    rng = np.random.default_rng(0)
    plates, sides = harmonic(640, rng, rows=8, cols=12)
    text = 'field = "p"\nlabel = "side"\n' + LAPLACE
    train_gate(models, "plate", text, p=plates[:600], side=sides[:600])
    pairs = 1000 + np.stack([harmonic(420, rng, rows=8, cols=8)[0] for _ in "uv"], 1)
    text = 'field = ["u", "v"]\n[sensor]\nrange = [900, 1100]\n'
    train_gate(models, "pair", text, u=pairs[:400, 0], v=pairs[:400, 1])
    train(COOLING, models / "cooling")

    between = plates[600:][sides[600:] == "east"][0], plates[600:][sides[600:] == "west"][0]
    blends = [share * between[0] + (1 - share) * between[1] for share in np.linspace(0, 1, 12)]
    inputs = {"plate": np.concatenate([faulty(plates[600:612]), blends])}
    inputs["pair"] = faulty(pairs[400:410])
    points, values = [[1.0], [20.0], [20.0], [500.0]], [84.5, 34.0, 60.0, 20.0]

    shutil.rmtree(WRITTEN, ignore_errors=True)
    with serve("--models", models, "--audit", WRITTEN / "audit") as server:
        for name, fields in inputs.items():
            np.save(body := io.BytesIO(), fields)
            server.http.post(f"/v1/models/{name}/classify?source=well-7", content=body.getvalue())
        server.http.post("/v1/models/cooling/check", json={"points": points, "values": values})
    np.savez_compressed(WRITTEN / "fields.npz", **inputs)
    answers = {
        name: fieldgate.load(models / name).classify(fields, explain=True)
        for name, fields in inputs.items()
    }
    cooling = fieldgate.load(models / "cooling")
    answers["cooling"] = {"points": points, "prediction": cooling.predict(points)}
    (WRITTEN / "answers.json").write_bytes(orjson.dumps(answers, option=orjson.OPT_SERIALIZE_NUMPY))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch) / "models")
