"""From a name or a folder to a running model."""

from pathlib import Path
from typing import Any

from fieldgate.bundle import Bundle, find_bundle, read_bundle
from fieldgate.epinn.model import Epinn
from fieldgate.gate.model import Gate
from fieldgate.runtime import Device

Model = Gate | Epinn
MODELS: dict[str, type[Model]] = {"gate": Gate, "epinn": Epinn}


def load(model: str | Path, device: Device = "cpu", threads: int | None = None) -> Model:
    """Load a shipped model by name, or a bundle by its folder, and check that it runs right."""
    return start(read_bundle(find_bundle(model)), device, threads)


def start(bundle: Bundle[Any], device: Device = "cpu", threads: int | None = None) -> Model:
    model = MODELS[bundle.manifest.kind](bundle, device, threads)
    model.verify()
    return model
