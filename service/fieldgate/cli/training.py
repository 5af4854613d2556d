"""The commands that need the `train` extra."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fieldgate.bundle import read_bundle
from fieldgate.cli.compare import Where, after_training
from fieldgate.cli.terminal import Replace
from fieldgate.errors import FieldgateError, note
from fieldgate.gate.model import Gate
from fieldgate.loading import start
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

    try:
        older = start(read_bundle(out))
    except FieldgateError:
        older = None
    bundle = train(problem, out, device, seed, replace)
    manifest = bundle.manifest
    print(f"Wrote {manifest.name} {manifest.version} to {out}, with report.html")
    newer = start(bundle) if isinstance(older, Gate) else None
    if isinstance(older, Gate) and isinstance(newer, Gate):
        _compare(older, newer, problem)


def _compare(older: Gate, newer: Gate, problem: Path) -> None:
    from fieldgate_training.gate.named.schema import SensorsProblem
    from fieldgate_training.gate.schema import GateProblem
    from fieldgate_training.problem import read_problem

    if newer.manifest.sensors:
        named = read_problem(problem, SensorsProblem).data
        where = Where([named.path], None, named.options, named.log)
    else:
        grid = read_problem(problem, GateProblem).data
        where = Where([grid.path], grid.field, grid.options)
    try:
        print(after_training([older, newer], where))
    except FieldgateError as error:
        note(f"the two gates could not be compared, since {error}")


def _require_train_extra() -> None:
    if not all(map(find_spec, ("torch", "casadi", "scipy", "onnx", "matplotlib"))):
        raise FieldgateError("this command needs the train extra: pip install '.[train]'")
