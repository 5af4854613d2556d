"""Frames of the shipped pump loop, and what `fieldgate watch` makes of them."""

import json
import subprocess

import numpy as np

from fieldgate.bundle import SHIPPED, read_bundle, seal, write_bundle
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


def changed(frames, start, **faults):
    """From the frame at `start`, each named sensor's reading goes through its function."""
    return frames[:start] + [
        frame | {"readings": {k: faults.get(k, float)(v) for k, v in frame["readings"].items()}}
        for frame in frames[start:]
    ]


def write_loop(folder, **changes):
    bundle = read_bundle(SHIPPED / "loop")
    variant = seal(bundle.manifest.model_copy(update=changes), bundle.files) if changes else bundle
    write_bundle(variant, folder / "loop")
    return folder


def send(server, source, body, query=""):
    answer = server.http.post(f"{STREAMS}/{source}{query}", json=body)
    assert answer.status_code == 200, answer.text
    return answer.json()


def act(server, source, action, sensor=None, note="", headers=None):
    body = {"action": action, "sensor": sensor, "note": note}
    answer = server.http.post(f"{STREAMS}/{source}/actions", json=body, headers=headers)
    assert answer.status_code == 200, answer.text
    return answer.json()


def described(server, source):
    listed = server.http.get(STREAMS).json()["streams"]
    return next((each for each in listed if each["source"] == source), None)


def audited(folder):
    lines = (line for file in folder.glob("*/*/*.jsonl") for line in file.read_text().splitlines())
    return list(map(json.loads, lines))


def watched(frames, *options):
    lines = "".join(json.dumps(frame) + "\n" for frame in frames)
    output = subprocess.check_output([*FIELDGATE, "watch", "loop", *options], input=lines.encode())
    return list(map(json.loads, output.splitlines()))
