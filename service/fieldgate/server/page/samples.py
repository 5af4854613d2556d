"""What the page starts from: frames for a gate, and the places of an E-PINN's readings."""

import io
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fieldgate.bundle import SHIPPED, read_bundle
from fieldgate.decision import Decision
from fieldgate.epinn.model import PLACES, Epinn
from fieldgate.gate.model import Gate
from fieldgate.gate.reference import REFERENCE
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


def samples(gate: Gate) -> list[dict[str, Any]]:
    """The examples of a shipped gate. For any other, synthetic frames that it accepts."""
    manifest = gate.manifest
    if manifest.name not in EXAMPLE_TITLES or manifest.files != _shipped_files(manifest.name):
        return [
            {"name": f"Synthetic frame {number}", "field": frame}
            for number, frame in enumerate(_accepted_frames(gate), 1)
        ]
    found = []
    for file, title in EXAMPLE_TITLES[manifest.name].items():
        description, frames = read_recording(EXAMPLES / file, gate, None, DEFAULTS)
        readings = {"field": frames[0]} if len(frames) == 1 else {"frames": frames}
        found.append({"name": title, **description, **readings})
    return found


def places(epinn: Epinn) -> Any:
    stored = epinn.bundle.files.get(PLACES)
    return np.load(io.BytesIO(stored), allow_pickle=False).tolist() if stored else []


def _accepted_frames(gate: Gate) -> list[Any]:
    """The bundle's reference frames. One that fails gives way to its reconstruction."""
    manifest, layout = gate.manifest, gate.manifest.layout
    frames = np.load(io.BytesIO(gate.bundle.files[REFERENCE]), allow_pickle=False)["fields"]
    if manifest.grid:
        frames = frames + np.reshape(manifest.offset, (-1, 1, 1))
    frames, accepted = frames.reshape(-1, *layout.shape), []
    for _ in range(1 + SMOOTHINGS):
        smoothed = []
        for frame, verdict in zip(frames, gate.verdicts(frames, explain=True), strict=True):
            if verdict.decision is Decision.ACCEPTED:
                accepted.append(frame)
            elif verdict.reconstruction:
                smoothed.append(gate.batch(verdict.reconstruction)[0])
        if not len(frames := np.array(smoothed)):
            break
    return accepted


@cache
def _shipped_files(name: str) -> dict[str, str]:
    return read_bundle(SHIPPED / name).manifest.files
