"""Frames of the shipped pump loop, and what `fieldgate watch` makes of them."""

import json
import subprocess

import numpy as np

from fieldgate_training.problems import loop
from tests.serving import FIELDGATE

STREAMS = "/v1/models/loop/streams"
START = 1_800_000_000


def loop_frames(count, seed=0, frozen_from=None):
    readings, _ = loop.simulate(count, np.random.default_rng(seed))
    if frozen_from is not None:
        readings[frozen_from:, 2] = readings[frozen_from, 2]  # q1
    return [
        {"time": START + loop.STEP * index, "readings": dict(zip(loop.NOISE, row, strict=True))}
        for index, row in enumerate(readings.tolist())
    ]


def watched(frames, *options):
    lines = "".join(json.dumps(frame) + "\n" for frame in frames)
    output = subprocess.check_output([*FIELDGATE, "watch", "loop", *options], input=lines.encode())
    return list(map(json.loads, output.splitlines()))
