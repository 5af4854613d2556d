"""The gate is trained afresh on the flow problem's 2×24×48 grid, which nothing was tuned to."""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import orjson
import typer
from numpy.typing import NDArray

import fieldgate
from benchmarks.sweep.meters import Cost, of_command, of_process
from benchmarks.tables import row, table
from fieldgate.gate.recalibration import recalibrate
from fieldgate_training.gate.faults import Faults
from fieldgate_training.generate import generate
from fieldgate_training.problems import flow
from tests.serving import Server, serve

EPINN = "diffusion-reaction-2d"
FIELDS, EXPLAINED, POINTS = (1, 100, 1000), (1, 50, 500), (1, 10_000, 100_000)
CALIBRATED = (150, 1000, 10_000)
TRAINED = {"flow": (300, 1000, 10_000), EPINN: (100, 400, 4000)}
NONE = "-"


def as_json(document: dict) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)


def posted(server: Server, path: str, body: bytes, headers: dict | None = None) -> Cost:
    def post() -> None:
        server.http.post(path, content=body, headers=headers).raise_for_status()

    return of_process(server.process.pid, post)


def through_v2(server: Server, model: str, **tensors: NDArray) -> Cost:
    inputs = [
        {
            "name": name,
            "shape": array.shape,
            "datatype": f"FP{8 * array.itemsize}",
            "parameters": {"binary_data_size": array.nbytes},
        }
        for name, array in tensors.items()
    ]
    head = as_json({"inputs": inputs, "parameters": {"binary_data_output": True}})
    body = head + b"".join(array.tobytes() for array in tensors.values())
    headers = {"Inference-Header-Content-Length": str(len(head))}
    return posted(server, f"/v2/models/{model}/infer", body, headers)


def sweep_training(folder: Path) -> Path:
    """Returns a folder that holds the gate of the usual size."""
    table("Train", "Size", "CLI")
    for name, sizes in TRAINED.items():
        for size in sizes:
            problem = generate(name, folder / f"{name}-{size}", size, seed=size)
            row(name, size, of_command("train", problem, "--out", problem.parent / "models" / name))
    return folder / f"flow-{TRAINED['flow'][1]}" / "models"


def sweep_gate(models: Path, scratch: Path, rng: np.random.Generator) -> None:
    gate, file = fieldgate.load(models / "flow", threads=1), scratch / "fields.npy"
    clean = np.float32([flow.velocity(1, rng) for _ in range(max(CALIBRATED))])
    features = {
        "classify": (clean, FIELDS, False),
        "missing sensors": (Faults(0, 1, rng).gaps(clean[: max(FIELDS)]), FIELDS, False),
        "explain": (clean, EXPLAINED, True),
    }
    with serve("--models", models, "--threads", 1) as server:
        for feature, (source, sizes, explain) in features.items():
            path = "/v1/models/flow/classify" + "?explain=true" * explain
            for size in sizes:
                np.save(file, fields := source[:size])
                row(
                    feature,
                    size,
                    of_process(os.getpid(), partial(gate.classify, fields, explain)),
                    of_command(
                        "classify", models / "flow", file, "--json", *["--explain"] * explain
                    ),
                    posted(server, path, as_json({"fields": fields})),
                    posted(server, path, file.read_bytes()),
                    NONE if explain else through_v2(server, "flow", field=fields),
                )
    for size in CALIBRATED:
        np.save(file, clean[:size])
        in_python = of_process(os.getpid(), partial(recalibrate, gate, clean[:size]))
        command = of_command("calibrate", models / "flow", file, "--out", scratch / "calibrated")
        row("calibrate", size, in_python, command, NONE, NONE, NONE)


def sweep_epinn(scratch: Path, rng: np.random.Generator) -> None:
    model, file = fieldgate.load(EPINN, threads=1), scratch / "readings.csv"
    with serve("--threads", 1) as server:
        for feature in ("predict", "check"):
            for size in POINTS:
                points = rng.uniform(-1, 1, (size, 2))
                values = np.sin(np.pi * points).prod(1)
                header = ",".join(model.manifest.columns.values())
                np.savetxt(file, np.c_[points, values], "%.9g", ",", header=header, comments="")
                inputs = {"points": points} | ({"values": values} if feature == "check" else {})
                row(
                    feature,
                    size,
                    of_process(os.getpid(), partial(getattr(model, feature), *inputs.values())),
                    of_command(feature, EPINN, file, "--json"),
                    posted(server, f"/v1/models/{EPINN}/{feature}", as_json(inputs)),
                    NONE,
                    through_v2(server, EPINN, **inputs),
                )


def main(models: Path | None = None) -> None:
    """Give --models a folder with a trained `flow` bundle to leave out the training."""
    os.environ["OMP_NUM_THREADS"] = "1"
    rng = np.random.default_rng(7)
    with tempfile.TemporaryDirectory() as scratch:
        models = models or sweep_training(Path(scratch))
        table("Feature", "Size", "Python", "CLI", "HTTP JSON", "HTTP .npy", "v2, binary")
        sweep_gate(models, Path(scratch), rng)
        sweep_epinn(Path(scratch), rng)


if __name__ == "__main__":
    typer.run(main)
