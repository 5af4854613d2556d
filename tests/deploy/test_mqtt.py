"""The manual's pipeline, against a real Mosquitto."""

import getpass
import json
import os
import signal
import subprocess
from pathlib import Path

from tests.deploy.programs import free_ports, listening, program, replaced, run
from tests.docs.pages import blocks
from tests.server.streaming import loop_frames, watched
from tests.serving import FIELDGATE, wait_for


def test_watch_judges_two_sources_on_one_topic_and_survives_a_bad_line(tmp_path):
    (port,) = free_ports(1)
    log, received = tmp_path / "broker.log", tmp_path / "verdicts.jsonl"
    log.touch()
    (tmp_path / "broker.conf").write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\nuser {getpass.getuser()}\n"
        f"log_dest file {log}\nlog_type subscribe\n"
    )
    broker = f"-h 127.0.0.1 -p {port}"
    (shown,) = (text for _, text in blocks("docs/operations.md") if "mosquitto_sub" in text)
    listener = f"{program('mosquitto_sub')} {broker} -t plant/verdicts > {received}"
    script = f"{listener} &\n{replaced(shown, {'-h broker': broker})}"
    sources = {"well-7": loop_frames(30, frozen_from=10), "well-8": loop_frames(30, seed=1)}
    lines = [
        json.dumps({"well": name} | frames[index])
        for index in range(30)
        for name, frames in sources.items()
    ]
    lines.insert(9, "not JSON")
    env = os.environ | {"PATH": f"{Path(FIELDGATE[0]).parent}:{os.environ['PATH']}"}
    with (
        listening(port, "mosquitto", "-c", tmp_path / "broker.conf"),
        subprocess.Popen(["sh", "-c", script], env=env, start_new_session=True) as pipeline,
    ):
        try:
            wait_for(lambda: log.read_text().count("plant/") == 2)  # both have subscribed
            publish = [*broker.split(), "-q", 1, "-t", "plant/readings", "-l"]
            run("mosquitto_pub", *publish, input="\n".join(lines) + "\n")
            wait_for(lambda: received.read_text().count("\n") == len(lines))
        finally:
            os.killpg(pipeline.pid, signal.SIGTERM)
    answers = list(map(json.loads, received.read_text().splitlines()))
    assert "JSON" in answers.pop(9)["error"]
    for name, frames in sources.items():
        expected = [{"source": name} | verdict for verdict in watched(frames)]
        assert [answer for answer in answers if answer["source"] == name] == expected
    assert answers[-2]["suspects"][0]["fault"] == "frozen"
