"""Gates trained with default settings on other people's data, in FIELDGATE_TEST_DATA."""

import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import typer

import fieldgate
from fieldgate import Gate
from fieldgate_training.gate.evaluation import outcome
from fieldgate_training.train import train

EXAMPLES = Path(__file__).parents[2] / "examples" / "gate"
UNSEEN_PEOPLE = 2
ERA5_TRAINING = 504  # hours


def trained(name: str, data_file: str, arrays: dict[str, np.ndarray], seed: int) -> Gate:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        np.savez(folder / data_file, **arrays)
        start = time.process_time()
        train(Path(shutil.copy(EXAMPLES / f"{name}.toml", folder)), folder / "bundle", seed=seed)
        print(f"{name}: trained in {time.process_time() - start:.0f} s of CPU time")
        return fieldgate.load(folder / "bundle")


def pressure_mat(data: Path, seed: int) -> dict[str, float]:
    """Seeds 0 to 4 leave out each of the nine people in turn, two at a time."""
    mat, startup = (
        dict(np.load(data / "pressure_mat.npz")),
        np.load(data / "pressure_mat_startup.npz"),
    )
    unseen = (mat["subject"] - 1 - UNSEEN_PEOPLE * seed) % 9 < UNSEEN_PEOPLE
    gate = trained(
        "pressure-mat", "pressure_mat.npz", {k: v[~unseen] for k, v in mat.items()}, seed
    )
    classes = np.searchsorted(gate.manifest.labels, mat["label"][unseen])
    people = outcome(gate.judge(gate.batch(mat["frames"][unseen])), classes)
    rejected = ~gate.judge(gate.batch(startup["frames"])).accepted
    return {
        "unseen people accepted": people.accepted,
        "wrong": people.wrong,
        "near-blank frames rejected": rejected[startup["frame_index"] == 0].mean(),
        "garbage rejected": rejected[startup["frame_index"] == 1].mean(),
    }


def thermal_camera(data: Path, seed: int) -> dict[str, float]:
    frames = np.load(data / "thermal_camera.npz")["frames"]
    gate = trained("thermal-camera", "thermal_camera.npz", {"frames": frames}, seed)
    faulty = np.isnan(frames).any((1, 2))
    faulty[0] = True  # the start-up checkerboard
    rejected = ~gate.judge(frames).accepted
    return {
        "faulty frames rejected": rejected[faulty].mean(),
        "others rejected": rejected[~faulty].mean(),
    }


def neuralop_darcy(data: Path, seed: int) -> dict[str, float]:
    file = "neuralop_darcy_train.npz"
    gate = trained("neuralop-darcy", file, dict(np.load(data / file)), seed)
    test = np.load(data / "neuralop_darcy_test.npz")
    classes = np.searchsorted(gate.manifest.labels, test["label"])
    noise = np.random.default_rng(seed).normal(0, 0.1 * test["u"].std(), test["u"].shape)
    clean, noisy = (outcome(gate.judge(u), classes) for u in (test["u"], test["u"] + noise))
    return {
        "stopped at stage 1": clean.stopped_at_stage_1,
        "accepted": clean.accepted,
        "wrong": clean.wrong,
        "noisy, stopped at stage 1": noisy.stopped_at_stage_1,
    }


def era5(data: Path, seed: int) -> dict[str, float]:
    """Each of the later hours is judged alone."""
    frames = np.load(data / "streams" / "era5_uk_t2m.npz")["t2m"].astype(np.float64)
    gate = trained("era5", "era5_uk_t2m.npz", {"t2m": frames[:ERA5_TRAINING]}, seed)
    later, rng = frames[ERA5_TRAINING:], np.random.default_rng(seed)
    clean = outcome(gate.judge(later), None)
    figures = {"later stopped": clean.stopped_at_stage_1, "as violations": clean.violations}
    for name, biases in {"0.5 K on one cell": [0.5], "8 K and 0.7 K": [8, 0.7]}.items():
        faulty = later.copy()
        cells = [rng.choice(frame.size, len(biases), replace=False) for frame in later]
        for frame, chosen in zip(faulty, cells, strict=True):
            frame.flat[chosen] += biases
        verdicts = gate.classify(faulty)
        named = [{s.row * later.shape[2] + s.col for s in v.suspects} for v in verdicts]
        figures[f"{name}: stopped"] = np.mean([v.decision != "accepted" for v in verdicts])
        figures[f"{name}: exactly those named"] = np.mean(
            [a == set(b) for a, b in zip(named, cells, strict=True)]
        )
    return figures


CASES = {case.__name__: case for case in (pressure_mat, thermal_camera, neuralop_darcy, era5)}


def main(case: list[str] | None = None, seed: int = 0) -> None:
    for name in case or CASES:
        figures = CASES[name](Path(os.environ["FIELDGATE_TEST_DATA"]), seed)
        print(f"{name}:", "; ".join(f"{key} {value:.1%}" for key, value in figures.items()))


if __name__ == "__main__":
    typer.run(main)
