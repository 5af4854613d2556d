"""Run the server's benchmarks: all of them, or those named."""

import argparse

from benchmarks.server import compare, strain

PARTS = {
    "start": strain.start_up,
    "compare": compare.main,
    "overload": strain.overload,
    "workers": strain.workers,
    "soak": strain.soak,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks.server", description=__doc__)
parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
parser.add_argument("--seconds", type=int, default=3, help="of each measurement")
options = parser.parse_args()
for name in options.only:
    print(f"\n## {name}\n", flush=True)
    PARTS[name](options.seconds)
