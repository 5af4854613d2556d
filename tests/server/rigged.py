"""`fieldgate`, with a gate that fails, dies or waits when a field's first reading tells it to.

A file named "device", "stats" or "disk" in the rig's folder breaks that part while it is there.
"""

import os
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fieldgate.cli import main
from fieldgate.gate.model import Gate
from fieldgate.observe import instruments
from fieldgate.observe.audit_files import Segment
from fieldgate.runtime import Graph

FAIL, DIE, WAIT = 1001.0, 1002.0, 1003.0


def marked(field, mark):
    field = field.copy()
    field[0, 0] = mark
    return field


@contextmanager
def serve_rigged(*options, seconds_a_field=0):
    from tests.serving import serve

    with TemporaryDirectory() as folder:
        env = {"RIG_FOLDER": folder, "RIG_SECONDS": str(seconds_a_field)}
        with serve(*options, env=env, command=[sys.executable, "-P", __file__]) as server:
            yield server, Path(folder)


@contextmanager
def held(server, folder, field):
    """Keep the inference thread busy while the block runs."""
    from tests.server.wire import answer, npy, post
    from tests.serving import wait_for

    blocker = post(server, npy(marked(field, WAIT)))
    wait_for((folder / "held").exists)
    try:
        yield
    finally:
        (folder / "held").unlink()
    assert answer(blocker)[0] == 200


def rigged_verdicts(gate, batch, explain=False, repair=False, real=Gate.verdicts):
    marks = batch[:, 0, 0]
    if FAIL in marks:
        raise RuntimeError("a secret of the runtime")
    if DIE in marks:
        raise SystemExit
    if WAIT in marks:
        flag = Path(os.environ["RIG_FOLDER"]) / "held"
        flag.touch()
        while flag.exists():
            time.sleep(0.005)
    time.sleep(len(batch) * float(os.environ["RIG_SECONDS"]))
    return real(gate, batch, explain, repair)


def breakable(real, part):
    def rigged(*arguments):
        flag = Path(os.environ["RIG_FOLDER"]) / part
        while flag.exists():
            if part != "disk":
                raise RuntimeError(f"the {part} is broken")
            flag.with_name("stuck").touch()
            time.sleep(0.01)
        return real(*arguments)

    return rigged


if __name__ in ("__main__", "__mp_main__"):  # the second is a worker
    Gate.verdicts = rigged_verdicts
    Graph.__call__ = breakable(Graph.__call__, "device")
    instruments.snapshot = breakable(instruments.snapshot, "stats")
    Segment.append = breakable(Segment.append, "disk")
if __name__ == "__main__":
    main()
