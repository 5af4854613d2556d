"""Frames in the files of a folder, or in those that a pattern matches."""

import glob
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fieldgate.errors import InputError, note
from fieldgate.readers.files import SUFFIXES
from fieldgate.readers.frames.found import Fields, times_in
from fieldgate.readers.frames.orientation import Target
from fieldgate.readers.numbers import Array
from fieldgate.readers.stored import Options, listing
from fieldgate.readers.times import Times


def is_many(path: Path) -> bool:
    return path.is_dir() or (not path.exists() and bool(re.search(r"[*?[]", str(path))))


def folder_fields(
    path: Path, target: Target, read_file: Callable[[Path, Target], Fields], options: Options
) -> Fields:
    """Files in the order of their names, with 2 before 10. Each is opened only when it is read."""
    files = _files(path)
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
            return times_in(beside("file").tolist(), options.dates)
        parts = [opened(index).times(name) for index in range(len(files))]
        return replace(parts[0], values=np.concatenate([part.values for part in parts]))

    shape = (starts[-1], *first.shape[1:])
    return Fields(path, shape, read, beside, times, first.dimensions, first.units)


def _files(path: Path) -> list[Path]:
    # The folders above a pattern may have brackets in their names.
    base = next(folder for folder in (path, *path.parents) if folder.is_dir())
    pattern = "**/*" if base == path else str(path.relative_to(base))
    found = [base / name for name in glob.glob(pattern, root_dir=base, recursive=True)]  # noqa: PTH207
    files = [file for file in found if file.suffix.lower() in SUFFIXES and file.is_file()]
    if not files:
        raise InputError(f"there is no file there whose name ends in {' '.join(SUFFIXES)}")
    usual = Counter(file.suffix.lower() for file in files).most_common(1)[0][0]
    if others := [file.name for file in files if file.suffix.lower() != usual]:
        note(f"{path}: only the {usual} files were read, and not {listing(others)}")
    return sorted((file for file in files if file.suffix.lower() == usual), key=_natural)


def _natural(file: Path) -> list[str | int]:
    parts = re.split(r"(\d+)", str(file))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
