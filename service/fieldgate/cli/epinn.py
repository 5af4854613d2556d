"""The commands of an E-PINN: predict its field, and check point readings against it."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import orjson
from typer import Argument, Option

from fieldgate.cli.terminal import (
    AsJson,
    Dates,
    Encoding,
    ModelName,
    Sheet,
    figure,
    printable,
    tally,
)
from fieldgate.epinn.inputs import read_points
from fieldgate.epinn.model import Epinn
from fieldgate.errors import InputError
from fieldgate.loading import load
from fieldgate.readers.stored import Options
from fieldgate.runtime import Device

WIDTH = 15


def predict(
    model: ModelName,
    points: Annotated[Path, Argument(help="A table with a column for each coordinate.")],
    as_json: AsJson = False,
    device: Device = "cpu",
    encoding: Encoding = None,
    dates: Dates = None,
    sheet: Sheet = None,
) -> None:
    """Give the field and its error bars at each point."""
    epinn = _load_epinn(model, device)
    names = list(epinn.manifest.coordinates)
    table, _ = read_points(points, epinn.manifest, None, Options(encoding, dates, sheet))
    result = epinn.predict(table)
    if as_json:
        sys.stdout.buffer.write(orjson.dumps(result, option=orjson.OPT_SERIALIZE_NUMPY) + b"\n")
        return
    formats = [*["%.12g"] * len(names), "%.8g", *["%.3g"] * 3, "%.8g", "%.8g", "%s"]
    *numbers, extrapolated = vars(result).values()
    rows = zip(*table.T, *numbers, ("yes" if each else "no" for each in extrapolated), strict=True)
    _print_table([*names, *vars(result)], formats, rows)


def check(
    model: ModelName,
    readings: Annotated[Path, Argument(help="A table of the coordinates and the solution.")],
    as_json: AsJson = False,
    field: Annotated[
        str | None, Option(metavar="NAME", help="The column of values. [default: the model's]")
    ] = None,
    false_alarm: Annotated[
        float | None, Option(help="The share of good readings to stop. [default: the model's]")
    ] = None,
    device: Device = "cpu",
    encoding: Encoding = None,
    dates: Dates = None,
    sheet: Sheet = None,
) -> None:
    """Call each reading "accepted", "physics violation" or "model uncertainty"."""
    epinn = _load_epinn(model, device)
    columns, solution = epinn.manifest.columns, epinn.manifest.solution
    measured = {solution: field or columns[solution]}
    table = np.hstack(
        read_points(readings, epinn.manifest, measured, Options(encoding, dates, sheet))
    )
    results = epinn.check(table[:, :-1], table[:, -1], false_alarm)
    if as_json:
        sys.stdout.buffer.writelines(orjson.dumps(result) + b"\n" for result in results)
        return
    rows = (
        (*row, each.expected, figure(each.z_score), each.decision, each.detail or "")
        for row, each in zip(table, results, strict=True)
    )
    formats = [*["%.12g"] * len(columns), "%.8g", "%s", "%-17s", "%s"]
    _print_table([*columns, "expected", "z_score", f"{'decision':17}", "detail"], formats, rows)
    print("\n" + tally(Counter(result.decision for result in results)))


def _load_epinn(model: str, device: Device) -> Epinn:
    epinn = load(model, device)
    if not isinstance(epinn, Epinn):
        raise InputError(f"{model} is a gate, not an E-PINN; use fieldgate classify")
    for warning in epinn.manifest.warnings:
        print(printable(f"Warning from training: {warning}"), file=sys.stderr)
    return epinn


def _print_table(
    header: Sequence[str], formats: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    def line(cells: Iterable[str]) -> str:
        return " ".join(cell.ljust(WIDTH) for cell in cells).rstrip() + "\n"

    sys.stdout.write(line(map(printable, header)))
    sys.stdout.writelines(line(map(str.__mod__, formats, row)) for row in rows)
