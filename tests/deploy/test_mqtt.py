"""The manual's pipeline, against a real Mosquitto."""

import getpass
import json
import os
import signal
import subprocess
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import pytest

from tests.deploy.programs import free_ports, listening, program, replaced, run
from tests.docs.pages import blocks
from tests.server.streaming import loop_frames, watched
from tests.serving import FIELDGATE, wait_for


class Plant(ExitStack):
    """A broker, the pipeline, and a client that collects the verdicts."""

    def start(self, folder):
        (self.port,) = free_ports(1)
        self.address = f"-h 127.0.0.1 -p {self.port}"
        self.settings = folder / "broker.conf"
        self.received = folder / "verdicts.jsonl"
        log = folder / "broker.log"
        log.touch()
        self.settings.write_text(
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\nuser {getpass.getuser()}\n"
            f"log_dest file {log}\nlog_type subscribe\n"
            f"persistence true\npersistence_location {folder}/\n"
        )
        self.start_broker()
        (shown,) = (text for _, text in blocks("docs/files.md") if "mosquitto_sub" in text)
        listener = f"{program('mosquitto_sub')} {self.address} -q 2 -c -i test -t verdicts"
        script = f"{listener} > {self.received} &\n{replaced(shown, {'-h broker': self.address})}"
        path = f"{Path(FIELDGATE[0]).parent}:{os.environ['PATH']}"
        env = os.environ | {"PATH": path, "TZ": "CET-1"}
        pipeline = subprocess.Popen(
            ["sh", "-c", script], cwd=folder, env=env, start_new_session=True
        )
        self.enter_context(pipeline)
        self.callback(os.killpg, pipeline.pid, signal.SIGKILL)
        self.group = pipeline.pid
        wait_for(lambda: log.read_text().count("\n") == 2)  # both have subscribed

    def start_broker(self):
        self.broker = self.enter_context(listening(self.port, "mosquitto", "-c", self.settings))

    def stop_broker(self):
        self.broker.terminate()
        self.broker.wait()

    def publish(self, topic, *messages):
        for message in messages:
            run("mosquitto_pub", *self.address.split(), "-q", 2, "-t", topic, "-m", message)

    def answers(self, count):
        wait_for(lambda: self.received.read_text().count("\n") >= count)
        return list(map(json.loads, self.received.read_text().splitlines()))


@pytest.fixture
def plant(tmp_path):
    with Plant() as plant:
        plant.start(tmp_path)
        yield plant


def test_nothing_is_lost_over_the_brokers_restarts(plant):
    sources = {"plant/7": loop_frames(30, frozen_from=10), "plant/8": loop_frames(30, seed=1)}

    def send(part):
        for topic, frames in sources.items():
            plant.publish(topic, *(json.dumps(frame, indent=2) for frame in frames[part]))

    send(slice(10))
    plant.stop_broker()  # while the gate is still loading, or answering
    plant.start_broker()
    plant.answers(20)
    os.killpg(plant.group, signal.SIGSTOP)  # so it is away while these are sent, and kept
    plant.stop_broker()
    plant.start_broker()
    send(slice(10, 20))
    plant.publish("plant/7", "{not JSON")
    plant.stop_broker()
    plant.start_broker()
    os.killpg(plant.group, signal.SIGCONT)
    send(slice(20, 30))
    answers = plant.answers(61)
    assert "JSON" in answers.pop(40)["error"]
    for topic, frames in sources.items():
        expected = [{"source": topic} | verdict for verdict in watched(frames)]
        assert [answer for answer in answers if answer["source"] == topic] == expected


def test_each_sensor_may_have_a_topic_of_its_own(plant):
    lines = []
    for frame in loop_frames(3):
        for name, value in frame["readings"].items():
            plant.publish(f"plant/7/{name}", json.dumps({"time": frame["time"], "value": value}))
            lines.append({"time": frame["time"], "readings": {name: value}})
    plant.publish("plant/8/q1", "12.5")
    plant.publish("plant/8/battery", "OK")
    *answers, bare, foreign = plant.answers(len(lines) + 2)
    assert answers == [{"source": "plant/7"} | verdict for verdict in watched(lines)]
    assert (bare["source"], bare["missing"]) == ("plant/8", 8)
    assert abs(datetime.fromisoformat(bare["time"] + "Z").timestamp() - time.time()) < 600
    assert "no reading of a sensor" in foreign["error"]
