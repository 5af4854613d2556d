"""Writes `sensors_of_format_2/`: the pump loop's audit folder, with its bundle, and the streams
that its server left in Redis, made by the commit 3563575.

Run it with that commit first on PYTHONPATH, never with today's code.
"""

import shutil
from pathlib import Path

import numpy as np
import orjson
import redis

import fieldgate
from fieldgate_training.problems import loop
from tests.deploy.programs import free_ports, redis_server
from tests.serving import serve

WRITTEN = Path(__file__).with_name("sensors_of_format_2")
START = 1_800_000_000
BEGINS = 60  # the frame at which each fault does
SAVED = 100  # frames before the upgrade
HASHES = ("summaries", "histories", "answers")


def damaged(sound):
    """By source."""
    frames = {name: sound.copy() for name in ("sound", "bias", "frozen", "gain")}
    frames["bias"][BEGINS:, list(loop.NOISE).index("dp")] += 60
    frames["frozen"][BEGINS:, list(loop.NOISE).index("q1")] = sound[BEGINS, 2]
    frames["gain"][BEGINS:] *= 1.3
    return frames


def timed(frames, start, stop):
    return [
        {"time": START + loop.STEP * index, "readings": dict(zip(loop.NOISE, row, strict=True))}
        for index, row in enumerate(frames[start:stop].tolist(), start)
    ]


def main():
    shutil.rmtree(WRITTEN, ignore_errors=True)
    sound = loop.simulate(600, np.random.default_rng(0))[0]
    frames = damaged(sound)
    (port,) = free_ports(1)
    options = ["--audit", WRITTEN / "audit", "--state", f"redis://127.0.0.1:{port}"]
    with redis_server(port), serve(*options) as server:
        for source, readings in frames.items():
            body = {"frames": timed(readings, 0, SAVED)}
            server.http.post(f"/v1/models/loop/streams/{source}", json=body).raise_for_status()
        alone = {"readings": [each["readings"] for each in timed(frames["bias"], 58, 63)]}
        server.http.post("/v1/models/loop/classify", json=alone).raise_for_status()
        client = redis.Redis(port=port)
        stored = {
            f"{name} {key.decode()}": np.frombuffer(value, np.uint8)
            for name in HASHES
            for key, value in client.hgetall(f"fieldgate:{name}").items()
        }
    np.savez_compressed(WRITTEN / "redis.npz", **stored)
    np.save(WRITTEN / "sound.npy", sound)
    gate = fieldgate.load("loop")
    streamed = gate.run(None, START + loop.STEP * np.arange(len(sound)), sound)[1]
    labels = {"alone": gate.classify(sound), "streamed": streamed}
    labels = {name: [verdict.label for verdict in verdicts] for name, verdicts in labels.items()}
    (WRITTEN / "labels.json").write_bytes(orjson.dumps(labels))


if __name__ == "__main__":
    main()
