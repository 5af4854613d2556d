"""The commands that need the `train` extra."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fieldgate.cli.terminal import Replace
from fieldgate.errors import FieldgateError
from fieldgate.runtime import Device

Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="Seed of the random numbers.")]


def generate(
    name: Annotated[
        str, Argument(help="darcy, flow, loop, poisson-1d, diffusion-reaction-2d or tanks.")
    ],
    out: Annotated[Path, Option(help="Folder for the data and problem.toml.")],
    count: Annotated[int | None, Option(min=1, help="Number of fields or readings.")] = None,
    seed: Seed = 0,
) -> None:
    """Write a built-in problem's data and problem file, to train or to copy."""
    _require_train_extra()
    from fieldgate_training.generate import generate

    print(f"Wrote {generate(name, out, count, seed)}")


def train(
    problem: Annotated[Path, Argument(help="A problem file.")],
    out: Annotated[Path, Option(help="Folder for the bundle and its report.")],
    device: Device = "cpu",
    seed: Seed = 0,
    replace: Replace = False,
) -> None:
    """Train a gate or an E-PINN, and write its bundle."""
    _require_train_extra()
    from fieldgate_training.train import train

    manifest = train(problem, out, device, seed, replace).manifest
    print(f"Wrote {manifest.name} {manifest.version} to {out}, with report.html")


def _require_train_extra() -> None:
    if not all(map(find_spec, ("torch", "scipy", "onnx", "matplotlib"))):
        raise FieldgateError("this command needs the train extra: pip install '.[train]'")
