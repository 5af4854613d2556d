"""The commands of an E-PINN: predict its field, and check point readings against it."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated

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
from fieldgate.epinn.answers import Array, Reading, Readings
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
    names = _point_names(epinn)
    table, _ = read_points(points, epinn.bundle, None, Options(encoding, dates, sheet))
    if as_json:
        answer = orjson.dumps(epinn.predict(table), option=orjson.OPT_SERIALIZE_NUMPY)
        sys.stdout.buffer.write(answer + b"\n")
        return
    results = epinn.predict_each(table)
    # With several solutions, each has a row at each point.
    named = ["solution"] * epinn.manifest.several
    blocks = []
    for name, result in results.items():
        *numbers, extrapolated = vars(result).values()
        words = ("yes" if each else "no" for each in extrapolated)
        labels = [[printable(name)] * len(table)] * len(named)
        blocks.append(zip(*_point_cells(epinn, table), *labels, *numbers, words, strict=True))
    formats = [*["%s"] * len(names + named), "%.8g", *["%.3g"] * 3]
    rows = chain.from_iterable(zip(*blocks, strict=True))
    _print_table([*names, *named, *vars(result)], [*formats, "%.8g", "%.8g", "%s"], rows)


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
    manifest = epinn.manifest
    options = Options(encoding, dates, sheet)
    if field is None:
        points, values = epinn.read(readings, options)
    elif len(manifest.measured) == 1:
        points, column = read_points(readings, epinn.bundle, {manifest.solution: field}, options)
        values = {manifest.solution: column[:, 0]}
    else:
        names = ", ".join(manifest.measured)
        raise InputError(f"--field is for a model of one measured solution, and this has {names}")
    results = epinn.check(points, values, false_alarm)
    if as_json:
        sys.stdout.buffer.writelines(orjson.dumps(result) + b"\n" for result in results)
        return
    header = ["solution", "value"] if manifest.several else [manifest.solution]
    formats = [*["%s"] * (points.shape[1] + manifest.several), "%.12g"]
    _print_table(
        [*_point_names(epinn), *header, "expected", "z_score", f"{'decision':17}", "detail"],
        [*formats, "%.8g", "%s", "%-17s", "%s"],
        _checked_rows(zip(*_point_cells(epinn, points), strict=True), values, results),
    )
    print("\n" + tally(Counter(result.decision for result in results)))


def _checked_rows(
    points: Iterable[Sequence[str]], values: dict[str, Array], results: Sequence[Reading | Readings]
) -> Iterator[Sequence[object]]:
    for row, (point, result) in enumerate(zip(points, results, strict=True)):
        for name, column in values.items():
            label = []
            each = result
            if isinstance(each, Readings):
                label = [printable(name)]
                each = each.solutions[name]
            verdict = figure(each.z_score), each.decision, each.detail or ""
            yield *point, *label, column[row], each.expected, *verdict


def _point_names(epinn: Epinn) -> list[str]:
    return [*epinn.manifest.coordinates, *["group"] * bool(epinn.manifest.groups)]


def _point_cells(epinn: Epinn, points: Array) -> list[list[str]]:
    """A column for each of those."""
    columns = [[f"{value:.12g}" for value in along] for along in points.T]
    if epinn.manifest.groups:
        labels = [*map(printable, epinn.manifest.groups), "new"]
        columns[-1] = [labels[int(run)] for run in points[:, -1]]
    return columns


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
