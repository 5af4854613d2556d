"""The audit folder, kept under a size by deleting its oldest segments.

    darcy-3f9c01ab/bundle/                     the version that gave the verdicts
    darcy-3f9c01ab/20270102T080347-1f2e3d.jsonl  a segment: one line a verdict
    darcy-3f9c01ab/20270102T080347-1f2e3d.npy    the fields that the segment rejected

Each worker appends to segments of its own.
"""

import os
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldgate.bundle import MANIFEST, Bundle, write_bundle
from fieldgate.errors import BundleError
from fieldgate.manifest import Manifest

SEGMENTS = 16  # for each worker, in a full folder
VERSION_FOLDERS = "*-" + "[0-9a-f]" * 8
SEGMENT_FILES = "[0-9]" * 8 + "T" + "[0-9]" * 6 + "-" + "[0-9a-f]" * 6 + ".jsonl"
OVERHEAD_BYTES = 16_384  # folders, headers and part-filled blocks


class Segment:
    def __init__(self, folder: Path) -> None:
        name = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{secrets.token_hex(3)}"
        self.records = folder / f"{name}.jsonl"
        self.fields = folder / f"{name}.npy"
        self.bundle_name = f"{folder.name}/bundle"
        self.fields_name = f"{folder.name}/{name}.npy"
        self.rows = 0
        self.size = 0
        self.records.touch()

    def append(self, lines: bytes, fields: list[NDArray[np.float64]]) -> None:
        """Fields go first, so that wherever a kill falls, no line names a field that is absent."""
        if fields:
            self._append_fields(np.stack(fields))
        with self.records.open("ab", buffering=0) as file:
            end = file.tell()
            if file.write(lines) != len(lines):
                file.truncate(end)
                raise OSError(f"no room on the disk for {self.records}")
        self.size += len(lines)

    def _append_fields(self, fields: NDArray[np.float64]) -> None:
        """NumPy pads a header so that the first axis can grow in place."""

        def write_header(rows: int) -> None:
            header = np.lib.format.header_data_from_array_1_0(fields)
            file.seek(0)
            np.lib.format.write_array_header_1_0(file, header | {"shape": (rows, *fields[0].shape)})

        with self.fields.open("r+b" if self.rows else "wb") as file:
            write_header(self.rows)
            end = file.seek(self.rows * fields[0].nbytes, os.SEEK_CUR)
            try:
                file.write(fields.data)
                write_header(self.rows + len(fields))
            except OSError:
                os.truncate(self.fields, end)
                raise
        self.rows += len(fields)
        self.size += fields.nbytes


class AuditFolder:
    def __init__(self, folder: Path, limit: int, workers: int) -> None:
        self._folder = folder
        self._segment_bytes = limit // (SEGMENTS * workers)
        self._kept_bytes = limit - 2 * limit // SEGMENTS  # the rest is the workers' allowances
        self._allowance = 0
        self._open: dict[Path, Segment] = {}

    def segment(self, bundle: Bundle[Any], size: int) -> Segment:
        """Where about this many bytes of the bundle's verdicts go, once room is made for them."""
        folder = self._folder / f"{bundle.manifest.name}-{bundle.manifest.version}"
        self._make_room(size, folder)
        segment = self._open.get(folder)
        if segment is None or segment.size >= self._segment_bytes or not segment.records.exists():
            self._make_room(OVERHEAD_BYTES, folder)
            self._keep(bundle, folder)
            segment = self._open[folder] = Segment(folder)
        return segment

    def _keep(self, bundle: Bundle[Manifest], folder: Path) -> None:
        kept = folder / "bundle" / MANIFEST
        if kept.exists():
            return
        self._make_room(sum(map(len, bundle.files.values())) + OVERHEAD_BYTES, folder)
        try:
            write_bundle(bundle, kept.parent)
        except BundleError:
            if not kept.exists():  # unless another worker was quicker
                raise

    def _make_room(self, size: int, in_use: Path) -> None:
        self._allowance -= size
        if self._allowance >= 0:
            return
        versions = [path.parent for path in self._folder.glob(f"{VERSION_FOLDERS}/bundle")]
        excess = sum(map(_disk_use, versions)) + size - self._kept_bytes
        segments = [path for version in versions for path in version.glob(SEGMENT_FILES)]
        for records in sorted(segments, key=_last_written):
            if excess <= 0:
                break
            excess -= _delete(records) + _delete(records.with_suffix(".npy"))
            if records.parent != in_use and not any(records.parent.glob(SEGMENT_FILES)):
                excess -= _delete(records.parent / "bundle")
                with suppress(OSError):
                    records.parent.rmdir()
        if excess > 0:
            raise OSError("the bundles alone fill the audit folder; raise --audit-megabytes")
        self._allowance = self._segment_bytes


def _disk_use(path: Path) -> int:
    with suppress(FileNotFoundError):  # another worker deletes too
        inside = sum(map(_disk_use, path.iterdir())) if path.is_dir() else 0
        return inside + -(-path.stat().st_size // 4096) * 4096
    return 0


def _last_written(path: Path) -> float:
    with suppress(FileNotFoundError):
        return path.stat().st_mtime
    return 0


def _delete(path: Path) -> int:
    size = _disk_use(path)
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
    return size
