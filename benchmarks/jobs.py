"""Long jobs on every core. Each result is kept, so that an interrupted run resumes."""

import hashlib
import io
import json
import os
import signal
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from fieldgate.runtime import usable_cpus

ROOT = Path(__file__).parents[1]
OUT = Path("build/reproduce")
MOST_WORKERS = 8  # each takes about a gigabyte

Key = TypeVar("Key", bound=tuple)


def run_jobs(job: Callable[..., Any], keys: list[Key], out: Path) -> Mapping[Key, Any]:
    """`job(*key)` for each key. Only results from the present code are reused."""
    folder = out / f"code-{_fingerprint()}"
    folder.mkdir(parents=True, exist_ok=True)
    files = {key: folder / f"{' '.join(map(str, key))}.json" for key in keys}
    waiting = [(job, key, file) for key, file in files.items() if not file.exists()]
    if waiting:
        os.environ["OMP_NUM_THREADS"] = "1"
        workers = min(usable_cpus(), MOST_WORKERS)
        with ProcessPoolExecutor(workers, get_context("spawn"), _start_worker) as pool:
            finished = pool.map(_save, waiting)
            list(tqdm(finished, total=len(keys), initial=len(keys) - len(waiting), disable=None))
    return {key: json.loads(file.read_text()) for key, file in files.items()}


def _fingerprint() -> str:
    folders = (ROOT / name for name in ("service", "training", "benchmarks"))
    files = sorted(file for folder in folders for file in folder.rglob("*.py"))
    files.append(ROOT / "requirements.lock")
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # or it would go on to the next job
    sys.stderr = io.StringIO()  # progress bars would overwrite each other; errors reach the parent


def _save(task: tuple[Callable[..., Any], tuple, Path]) -> None:
    job, key, file = task
    unfinished = file.with_suffix(".part")
    unfinished.write_text(json.dumps(job(*key)))
    unfinished.replace(file)
