"""Frames in the files of a folder, or in those that a pattern matches."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fieldgate.errors import InputError
from fieldgate.readers.files import files_in
from fieldgate.readers.frames.found import Fields, times_in
from fieldgate.readers.frames.orientation import Target
from fieldgate.readers.numbers import Array
from fieldgate.readers.stored import Options
from fieldgate.readers.times import Times


def folder_fields(
    path: Path, target: Target, read_file: Callable[[Path, Target], Fields], options: Options
) -> Fields:
    """Each file is opened only when it is read."""
    files = files_in(path)
    first = read_file(files[0], target)
    if not target.trained:
        target = Target(first.shape[1:], first.dimensions, units=first.units)
    counts = [1 if len(first) == 1 else len(read_file(file, target)) for file in files]
    starts = np.cumsum([0, *counts]).tolist()

    def opened(index: int) -> Fields:
        fields = read_file(files[index], target)
        if len(fields) != counts[index]:
            raise InputError(f"{files[index]} holds {len(fields)} fields, and {files[0].name} one")
        return fields

    def read(part: slice) -> Array:
        low, high, _ = part.indices(starts[-1])
        span = range(np.searchsorted(starts, low, "right") - 1, np.searchsorted(starts, high))
        parts = [opened(i)[max(low - starts[i], 0) : high - starts[i]] for i in span]
        return np.concatenate(parts) if parts else first[:0]

    def beside(name: str) -> Array:
        if name in ("file", "folder"):
            return np.repeat([f.stem if name == "file" else f.parent.name for f in files], counts)
        parts = [opened(index).beside(name) for index in range(len(files))]
        shaped = (p[None] if p.shape == first.shape[-2:] else np.atleast_1d(p) for p in parts)
        pairs = zip(shaped, counts, strict=True)
        return np.concatenate([np.repeat(p, n, 0) if len(p) == 1 else p for p, n in pairs])

    def times(name: str | Sequence[str]) -> Times:
        if "".join(name) == "file":
            return times_in(beside("file").tolist(), options)
        parts = [opened(index).times(name) for index in range(len(files))]
        return replace(parts[0], values=np.concatenate([part.values for part in parts]))

    shape = (starts[-1], *first.shape[1:])
    return Fields(path, shape, read, beside, times, first.dimensions, first.units)
