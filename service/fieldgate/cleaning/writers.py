"""Writing a cleaned recording as CSV, Parquet or NetCDF."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fieldgate.cleaning.cleaner import Cleaned
from fieldgate.cleaning.flags import DECISIONS, Flag
from fieldgate.cleaning.table import ENDINGS, OWN_COLUMNS, batch, titles
from fieldgate.errors import InputError
from fieldgate.gate.manifest import GateManifest
from fieldgate.readers.numbers import Array
from fieldgate.readers.stored import library

FORMULA = r"^\s*[-+=@]"  # a spreadsheet would compute such a cell


def check_destination(path: Path, manifest: GateManifest) -> None:
    suffixes = list(WRITERS) if manifest.sensors else [".nc"]
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"--out must be a file whose name ends in {' or '.join(suffixes)}")
    if path.suffix.lower() == ".nc":
        library("netCDF4")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def write(cleaned: Cleaned, path: Path) -> None:
    """The file appears whole, or not at all."""
    with tempfile.TemporaryDirectory(prefix=".", dir=path.resolve().parent) as folder:
        staged = Path(folder, "cleaned")
        WRITERS[path.suffix.lower()](cleaned, staged)
        staged.replace(path.resolve())


def _write_csv(cleaned: Cleaned, path: Path) -> None:
    csv = library("pyarrow.csv")
    with path.open("wb") as file:
        for records, sources in cleaned:
            rows = batch(cleaned, records, sources, coarse=True)
            names = _as_text(pa.array(rows.schema.names)).to_pylist()
            rows = pa.record_batch(list(map(_as_text, rows.columns)), names)
            csv.write_csv(rows, file, csv.WriteOptions(include_header=not file.tell()))


def _as_text(column: Any) -> Any:
    if column.type != pa.string():
        return column
    return pc.replace_substring_regex(column, FORMULA, r"'\0", max_replacements=1)


def _write_parquet(cleaned: Cleaned, path: Path) -> None:
    schema = batch(cleaned, *next(iter(cleaned))).schema
    with library("pyarrow.parquet").ParquetWriter(path, schema) as file:
        for records, sources in cleaned:
            file.write_batch(batch(cleaned, records, sources))


def _write_netcdf(cleaned: Cleaned, path: Path) -> None:
    manifest = cleaned.manifest
    with library("netCDF4").Dataset(path, "w") as file:
        file.Conventions = "CF-1.11"
        file.title = f"Readings checked by the gate {manifest.name}"
        file.history = f"fieldgate clean, with version {manifest.version} of the gate"
        variables = _variables(cleaned, file)
        decisions = np.array([decision.encode() for decision in DECISIONS])
        labels = np.array([label.encode() for label in (*manifest.labels, "")])
        start = 0
        for records, sources in cleaned:
            names = np.array([(source or "").encode() for source in sources])
            columns = [records["time"], names, decisions[records["decision"]]]
            columns.append(labels[records["label"]])
            parts = (len(variables) - len(OWN_COLUMNS)) // len(ENDINGS)
            each = [np.split(records[field], parts, 1) for field in ENDINGS]
            columns += [column for three in zip(*each, strict=True) for column in three]
            for variable, column in zip(variables, columns, strict=True):
                if variable is not None:
                    variable[start : start + len(records)] = _shaped(column, variable.shape[1:])
            start += len(records)


def _shaped(column: Array, shape: tuple[int, ...]) -> Array:
    if column.dtype.kind == "S":
        column = column.astype(f"S{shape[0]}").view("S1")
    return column.reshape(-1, *shape)


def _variables(cleaned: Cleaned, file: Any) -> list[Any]:
    """In the order of `titles`, with None for a time or a source that there is not."""
    manifest = cleaned.manifest
    grid = manifest.grid
    sensors = grid.components if grid else manifest.layout.names or []
    names = titles([_legal(name) for name in sensors])
    sources = [source for source in cleaned.spool.tracks if source is not None]
    along = names[0] if cleaned.timing and cleaned.rising_times else "frame"
    file.createDimension(along, len(cleaned))
    plane = ["row", "col"] if grid else []
    for axis, size in zip(plane, manifest.layout.shape[-2:], strict=False):
        file.createDimension(axis, size)

    def text(name: str, values: list[str]) -> Any:
        width = max([1, *(len(value.encode()) for value in values)])
        variable = file.createVariable(
            name, "S1", [along, file.createDimension(f"{name}_length", width)]
        )
        variable.setncatts({"long_name": name, "_Encoding": "utf-8"})
        variable.set_auto_chartostring(False)
        return variable

    time = file.createVariable(names[0], "f8", [along]) if cleaned.timing else None
    if time is not None and cleaned.timing and cleaned.timing.dated:
        time.setncatts({"standard_name": "time", "units": "seconds since 1970-01-01T00:00:00Z"})
    variables: list[Any] = [time, text(names[1], sources) if sources else None]
    located = [each.name for each in variables if each is not None and each.name != along]
    variables += [text(names[2], [*DECISIONS]), text(names[3], manifest.labels)]
    units = manifest.sensors.units if manifest.sensors else [manifest.unit] * len(sensors)
    triples = np.reshape(names[len(OWN_COLUMNS) :], (-1, 3)).tolist()
    for sensor, unit, (name, flag, estimate) in zip(sensors, units, triples, strict=True):
        measured: dict[str, Any] = {"units": unit, "ancillary_variables": flag}
        flagged: dict[str, Any] = {
            "standard_name": "aggregate_quality_flag",
            "flag_values": np.array(list(Flag), np.int8),
            "flag_meanings": " ".join(each.name.lower() for each in Flag),
        }
        for title, kind, attributes in (
            (name, "f8", {"long_name": sensor, **measured}),
            (flag, "i1", {"long_name": f"quality of {sensor}", **flagged}),
            (estimate, "f8", {"long_name": f"best estimate of {sensor}", "units": unit}),
        ):
            fill = np.nan if kind == "f8" else False
            variables.append(file.createVariable(title, kind, [along, *plane], fill_value=fill))
            attributes["coordinates"] = " ".join(located) or None
            variables[-1].setncatts({k: v for k, v in attributes.items() if v is not None})
    return variables


def _legal(name: str) -> str:
    """NetCDF takes "/" for a group, and CF lists names with spaces between them."""
    return re.sub(r"^\W|[/\s\x00-\x1f\x7f]", "_", name)[:200]


WRITERS: dict[str, Callable[[Cleaned, Path], None]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".nc": _write_netcdf,
}
