"""A dropped file, read as the command line reads it.

That happens in a child process: the libraries of binary formats can crash or hang on a damaged
file, and a small file can unpack to a huge one.
"""

import asyncio
import math
import os
import pickle
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from fieldgate.errors import InputError, InputNote, TooLargeError, note
from fieldgate.gate.model import Gate
from fieldgate.readers.fields import frame_chunks, model_fields
from fieldgate.readers.files import SUFFIXES
from fieldgate.readers.numbers import Array
from fieldgate.readers.recordings import timed_frames
from fieldgate.readers.sensors.records import sensor_frames
from fieldgate.readers.stored import Options
from fieldgate.readers.tables.table import open_table
from fieldgate.timing import shown_time

MOST_READINGS = 2**23
MOST_FRAMES = 100_000
MOST_SECONDS = 60
MOST_MEMORY = 2**31
STEM = "dropped-file"
REFUSED, TOO_LARGE = 3, 4  # the child's exit statuses

Chunk = tuple[Array, Array | None, Array | None]  # frames, their times and their groups


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes
    field: list[str] | None  # the arrays to read
    options: Options


def packed(description: dict[str, Any], readings: Array) -> bytes:
    """A line of JSON, and then float64: JSON would turn an infinite reading into a missing one."""
    line = orjson.dumps(description, option=orjson.OPT_SERIALIZE_NUMPY)
    return line + b"\n" + np.ascontiguousarray(readings, "<f8").tobytes()


async def read_upload(upload: Upload, gate: Gate) -> bytes:
    """The file's frames, packed with what `read_recording` says of them."""
    suffix = Path(upload.name).suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{upload.name}: the name should end in one of {' '.join(SUFFIXES)}")
    job = pickle.dumps((Path(STEM + suffix), gate.bundle, upload.field, upload.options))
    pipe = asyncio.subprocess.PIPE
    with tempfile.TemporaryDirectory(prefix="fieldgate-upload-") as folder:
        await asyncio.to_thread(Path(folder, STEM + suffix).write_bytes, upload.content)
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__, folder),
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            stdin=pipe,
            stdout=pipe,
            stderr=asyncio.subprocess.DEVNULL,
        )
        try:
            output, _ = await asyncio.wait_for(child.communicate(job), MOST_SECONDS)
        except TimeoutError as error:
            raise TooLargeError(f"{upload.name} takes over {MOST_SECONDS} s to read") from error
        finally:
            if child.returncode is None:
                child.kill()
                await child.wait()
    if child.returncode in (REFUSED, TOO_LARGE):
        kind = InputError if child.returncode == REFUSED else TooLargeError
        raise kind(output.decode().replace(STEM + suffix, upload.name))
    if child.returncode:
        raise InputError(f"{upload.name} is damaged, or needs too much memory to read")
    return output


def read_recording(
    path: Path, gate: Gate, field: list[str] | None, options: Options
) -> tuple[dict[str, Any], Array]:
    """The times and groups of a file's frames, and the frames, with each group's together."""
    chunks, untimed = [], None
    if gate.manifest.time:
        try:
            chunks = _whole(
                path, gate, timed_frames(gate.manifest, path, field=field, options=options)
            )
        except InputError as error:
            if _has_times(path, gate, field, options):
                raise  # judged alone, a frozen sensor would pass
            untimed = error  # if more than the times is at fault, the next reading says so
    if not chunks:
        chunks = _whole(path, gate, _frames_alone(path, gate, field, options))
    frames = np.concatenate([frames for frames, _, _ in chunks])
    if untimed and len(frames) > 1:
        note(f"each frame was judged alone, for want of its time ({untimed})")
    times = [each for _, each, _ in chunks if each is not None]
    groups = [each for _, _, each in chunks if each is not None]
    order, description = np.arange(len(frames)), dict[str, Any]()
    if groups:
        names, first, index = np.unique(np.concatenate(groups), True, True)
        order = np.argsort(first[index], kind="stable")
        starts = np.flatnonzero(np.diff(index[order], prepend=-1)).tolist()
        description["groups"] = [{"name": str(names[index[order[s]]]), "start": s} for s in starts]
    if times:
        if not np.isfinite(in_order := np.concatenate(times)[order]).all():
            raise InputError(f"{path}: frame {order[np.argmin(np.isfinite(in_order))]} has no time")
        description["times"] = in_order.tolist()
        description["shown"] = [shown_time(each, gate.timing) for each in description["times"]]
    return description, frames[order]


def _has_times(path: Path, gate: Gate, field: list[str] | None, options: Options) -> bool:
    """Whether the file has a column of times, readable or not."""
    column = gate.timing.column[0]
    try:
        if sensors := gate.manifest.sensors:
            table = open_table(path, sensors.names, options)
            return bool(table.find(column) or table.find("time") or table.time_column())
        fields = model_fields(path, gate.manifest, field, options)
        return fields.beside(column).size == len(fields)  # the name may match the fields' own array
    except InputError:
        return False


def _frames_alone(
    path: Path, gate: Gate, field: list[str] | None, options: Options
) -> Iterator[Chunk]:
    if gate.manifest.sensors:
        return ((frames, None, None) for frames in sensor_frames(gate.manifest, path, options))
    chunks = frame_chunks(path, gate.manifest, field, None, options)
    return ((frames, None, None) for frames, _ in chunks)


def _whole(path: Path, gate: Gate, chunks: Iterator[Chunk]) -> list[Chunk]:
    kept, count = [], 0
    most = min(MOST_FRAMES, MOST_READINGS // math.prod(gate.manifest.layout.shape))
    for chunk in chunks:
        kept.append(chunk)
        if (count := count + len(chunk[0])) > most:
            raise TooLargeError(
                f"{path} has more than the {most} frames that the page takes; use the command line"
            )
    if not count:
        raise InputError(f"{path} holds no frame")
    return kept


def _child() -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    os.chdir(sys.argv[1])
    path, bundle, field, options = pickle.load(sys.stdin.buffer)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", InputNote)
            description, frames = read_recording(path, Gate(bundle, threads=1), field, options)
    except InputError as error:
        sys.stdout.buffer.write(str(error).encode(errors="replace"))
        sys.exit(TOO_LARGE if isinstance(error, TooLargeError) else REFUSED)
    notes = [str(w.message).replace(f"{path}: ", "") for w in caught if w.category is InputNote]
    sys.stdout.buffer.write(packed(description | {"notes": list(dict.fromkeys(notes))}, frames))


if __name__ == "__main__":
    _child()
