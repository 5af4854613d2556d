"""The audit folder, kept under a size by deleting its oldest segments.

    darcy-3f9c01ab/bundle/                                the version that gave the verdicts
    darcy-3f9c01ab/20270102T080347-1f2e3d/verdicts.jsonl  a segment: one line a verdict
    darcy-3f9c01ab/20270102T080347-1f2e3d/000000.npy      fields that were rejected together

Each worker writes segments of its own.
"""

import secrets
import shutil
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldgate.bundle import MANIFEST, Bundle, write_bundle
from fieldgate.errors import BundleError
from fieldgate.manifest import Manifest

RECORDS = "verdicts.jsonl"
BUNDLE = "bundle"
VERSION_NAMES = "*-" + "[0-9a-f]" * 8
SEGMENT_NAMES = "[0-9]" * 8 + "T" + "[0-9]" * 6 + "-" + "[0-9a-f]" * 6
SEGMENTS = 16  # for each worker, in a full folder
BLOCK_BYTES = 4096


class Segment:
    def __init__(self, version: Path) -> None:
        name = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{secrets.token_hex(3)}"
        self.folder = version / name
        self.bundle = f"{version.name}/{BUNDLE}"
        self.size = 0
        self._files = 0
        self.folder.mkdir()

    def keep(self, fields: list[NDArray[np.float64]]) -> str:
        """Save fields, whole or not at all, and give their path within the audit folder."""
        staged, kept = self.folder / "staged", self.folder / f"{self._files:06}.npy"
        with staged.open("wb") as file:
            np.save(file, fields)
        staged.rename(kept)
        self._files += 1
        return "/".join(kept.parts[-3:])

    def append(self, lines: bytes) -> None:
        with (self.folder / RECORDS).open("ab", buffering=0) as file:
            end = file.tell()
            if file.write(lines) != len(lines):
                file.truncate(end)
                raise OSError(f"no room on the disk for {file.name}")


class AuditFolder:
    def __init__(self, folder: Path, limit: int, workers: int) -> None:
        self._folder = folder
        self._segment_bytes = limit // (SEGMENTS * workers)
        self._kept_bytes = limit - 2 * limit // SEGMENTS  # the rest is the workers' allowances
        self._allowance = 0  # what may be written before the folder is measured again
        self._open: dict[Path, Segment] = {}

    def segment(self, bundle: Bundle[Any], size: int) -> Segment:
        """Where up to this many bytes of the bundle's verdicts go, once room is made for them."""
        version = self._folder / f"{bundle.manifest.name}-{bundle.manifest.version}"
        self._make_room(size, version)
        segment = self._open.get(version)
        if segment is None or segment.size >= self._segment_bytes or not segment.folder.exists():
            self._make_room(2 * BLOCK_BYTES, version)
            self._keep(bundle, version)
            segment = self._open[version] = Segment(version)
        segment.size += size
        return segment

    def _keep(self, bundle: Bundle[Manifest], version: Path) -> None:
        kept = version / BUNDLE / MANIFEST
        if kept.exists():
            return
        slack = (len(bundle.files) + 4) * BLOCK_BYTES
        self._make_room(sum(map(len, bundle.files.values())) + slack, version)
        try:
            write_bundle(bundle, kept.parent)
        except BundleError:
            if not kept.exists():  # unless another worker was quicker
                raise

    def _make_room(self, size: int, in_use: Path) -> None:
        self._allowance -= size
        if self._allowance >= 0:
            return
        bundles = list(self._folder.glob(f"{VERSION_NAMES}/{BUNDLE}"))
        segments = list(self._folder.glob(f"{VERSION_NAMES}/{SEGMENT_NAMES}"))
        excess = sum(map(_disk_use, bundles + segments)) + size - self._kept_bytes
        for segment in sorted(segments, key=_last_written):
            if excess <= 0:
                break
            excess -= _delete(segment)
            version = segment.parent
            if version != in_use and not any(version.glob(SEGMENT_NAMES)):
                excess -= _delete(version / BUNDLE)
                with suppress(OSError):
                    version.rmdir()
        if excess > 0:
            raise OSError("the bundles alone fill the audit folder; raise --audit-megabytes")
        self._allowance = self._segment_bytes


def _last_written(folder: Path) -> int:
    for path in (folder / RECORDS, folder):
        with suppress(FileNotFoundError):  # another worker deletes too
            return path.stat().st_mtime_ns
    return 0


def _disk_use(folder: Path) -> int:
    with suppress(FileNotFoundError):
        return _measure(folder, _last_written(folder), folder.stat().st_mtime_ns)
    return 0


@lru_cache(maxsize=4096)  # a segment has thousands of files, and most segments have not changed
def _measure(folder: Path, *_changed: int) -> int:
    size = folder.stat().st_size + BLOCK_BYTES
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            size += -(-path.stat().st_size // BLOCK_BYTES) * BLOCK_BYTES
    return size


def _delete(folder: Path) -> int:
    size = _disk_use(folder)
    shutil.rmtree(folder, ignore_errors=True)
    return size
