"""What the page starts from: frames for a gate, and the readings that an E-PINN was fitted to."""

import io
import math
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fieldgate.bundle import SHIPPED, read_bundle
from fieldgate.decision import Decision
from fieldgate.epinn.model import PLACES, Epinn
from fieldgate.gate.model import Gate
from fieldgate.gate.reference import REFERENCE
from fieldgate.loading import Model
from fieldgate.readers.numbers import Array
from fieldgate.readers.stored import DEFAULTS
from fieldgate.server.page.uploads import read_recording

EXAMPLES = Path(__file__).with_name("examples")  # links to the repository's; files in a wheel
EXAMPLE_TITLES = {
    "darcy": {
        "accepted.json": "A clean field",
        "physics-violation.json": "A faulty field",
        "model-uncertainty.json": "An uncertain field",
    },
    "loop": {"loop.csv": "Four hours with three faults"},
}
SMOOTHINGS = 3
SAMPLE_READINGS = 2**19  # in all of a gate's synthetic frames, unless one alone has more


def samples(gate: Gate) -> list[dict[str, Any]]:
    """The examples of a shipped gate. For any other, synthetic frames that it accepts."""
    manifest = gate.manifest
    if not _has_examples(gate):
        most = max(1, SAMPLE_READINGS // math.prod(manifest.layout.shape))
        return [
            {"name": f"Synthetic frame {number}", "field": frame}
            for number, frame in enumerate(islice(_accepted_frames(gate), most), 1)
        ]
    found = []
    for file, title in EXAMPLE_TITLES[manifest.name].items():
        description, frames = read_recording(EXAMPLES / file, gate, None, DEFAULTS)
        readings = {"field": frames[0]} if len(frames) == 1 else {"frames": frames}
        found.append({"name": title, **description, **readings})
    return found


def example_frames(model: Model) -> dict[str, Array]:
    """For the API's docs. The first is one that the model accepts, if there is any such sample."""
    if isinstance(model, Epinn):
        manifest = model.manifest
        assert manifest.live
        predicted = model.predict_each(
            [[axis.readings[0]] for axis in manifest.coordinates.values()]
        )
        means = [predicted[name].mean[0] for name in manifest.measured]
        return {"clean": np.array([*means, *manifest.live.inputs])}
    if _has_examples(model) and model.manifest.grid:
        clean, faulty, _ = samples(model)
        return {"clean": clean["field"], "faulty": faulty["field"]}
    return {"clean": next(_accepted_frames(model), _reference_frames(model)[0])}


def training_readings(epinn: Epinn) -> dict[str, Any]:
    """An older bundle has only their places, and one of release 0.1.0 has nothing."""
    manifest = epinn.manifest
    stored = epinn.bundle.files.get(PLACES)
    rows = np.load(io.BytesIO(stored), allow_pickle=False) if stored else np.empty((0, 0))
    places, values = np.hsplit(rows, [len(manifest.coordinates) + bool(manifest.groups)])
    named = dict(zip(manifest.measured, values.T.tolist(), strict=False))
    return {"places": places.tolist(), "values": named}


def _has_examples(gate: Gate) -> bool:
    name = gate.manifest.name
    return name in EXAMPLE_TITLES and gate.manifest.files == _shipped_files(name)


def _reference_frames(gate: Gate) -> Array:
    manifest = gate.manifest
    frames = np.load(io.BytesIO(gate.bundle.files[REFERENCE]), allow_pickle=False)["fields"]
    offset = np.reshape(manifest.offset, (-1, 1, 1)) if manifest.grid else 0
    return np.reshape(frames + offset, (-1, *manifest.layout.shape))


def _accepted_frames(gate: Gate) -> Iterator[Any]:
    """The bundle's reference frames. One that fails gives way to its reconstruction."""
    for frame in _reference_frames(gate)[:, None]:
        for _ in range(1 + SMOOTHINGS):
            (verdict,) = gate.verdicts(frame, explain=True)
            if verdict.decision is Decision.ACCEPTED:
                yield frame[0]
            if verdict.decision is Decision.ACCEPTED or not verdict.reconstruction:
                break
            frame = gate.batch(verdict.reconstruction)


@cache
def _shipped_files(name: str) -> dict[str, str]:
    return read_bundle(SHIPPED / name).manifest.files
