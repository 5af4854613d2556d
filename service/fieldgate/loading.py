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
    """Load a model, and check that it gives the reference outputs in its bundle.

    Args:
        model: A bundle's folder, or the name of a shipped model.
        device: "cpu" or "cuda". If CUDA does not start, that is an error. Single nodes without a
            CUDA kernel run on the CPU, and a note names them.
        threads: For a large batch. By default, as many as the process has cores.

    Returns:
        A `Gate` or an `Epinn`, as the bundle's kind says.

    Raises:
        FieldgateError: The bundle is missing or damaged, or the device cannot run it.
    """
    return start(read_bundle(find_bundle(model)), device, threads)


def start(bundle: Bundle[Any], device: Device = "cpu", threads: int | None = None) -> Model:
    model = MODELS[bundle.manifest.kind](bundle, device, threads)
    model.verify()
    return model
