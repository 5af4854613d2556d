"""The default store: what outlives a server, whose it is, and a file that is full or damaged."""

import resource
import sqlite3
from contextlib import closing

import pytest

from tests.deploy.programs import free_ports
from tests.server.streaming import (
    STREAMS,
    act,
    changed,
    described,
    loop_frames,
    send,
    watched,
    write_loop,
)
from tests.serving import refusal, serve, wait_for

FRAMES = loop_frames(130, frozen_from=60)
BIASED = changed(loop_frames(130), 60, dp=lambda value: value + 60)


@pytest.fixture
def models(tmp_path):
    return write_loop(tmp_path / "models")


@pytest.fixture
def home(tmp_path):
    return {"XDG_STATE_HOME": str(tmp_path / "state")}


def test_faults_and_actions_outlive_a_restart_a_kill_and_a_reload(models, home, tmp_path):
    expected = watched(FRAMES)
    options = ["--port", *free_ports(1), "--reload-seconds", 0.05]
    with serve("--models", models, *options, env=home) as server:
        send(server, "a", {"frames": FRAMES[:120]})
        send(server, "b", {"frames": BIASED[:100]})
        act(server, "b", "accept", "dp", "Recalibrated")
        assert server.events("state")[0]["sources"] == 0
    models = models.rename(tmp_path / "moved")
    with serve("--models", models, *options, env=home) as server:
        assert send(server, "a", FRAMES[120]) == expected[120]
        acted = act(server, "b", "mute", "power")
        server.process.kill()
    with serve("--models", models, *options, env=home) as server:
        assert server.metric("fieldgate_faulty_sensor", source="a", sensor="q1") == 1
        assert send(server, "a", {"frames": FRAMES[120:122]})["results"] == expected[120:122]
        write_loop(models, label_name="renamed")
        wait_for(lambda: server.events("model loaded"))
        assert send(server, "a", FRAMES[122])["suspects"] == expected[122]["suspects"] != []
        assert server.http.get(f"{STREAMS}/b").json() == acted
        assert [each["note"] for each in acted["actions"]] == ["", "Recalibrated"]
        later = send(server, "b", {"frames": BIASED[100:]})["results"]
        assert sum(each["decision"] == "accepted" for each in later) > len(later) / 2
        assert server.events("state")[0]["sources"] == 2


def test_two_servers_do_not_share_their_state_by_accident(models, home):
    (port,) = free_ports(1)
    with serve("--models", models, env=home) as one, serve("--models", models, env=home) as other:
        send(one, "a", FRAMES[0])
        assert described(other, "a") is None
    with serve("--models", models, "--port", port, env=home) as server:
        assert described(server, "a") is None
        same_port = refusal("--models", models, "--port", port, "--host", "127.0.0.2", env=home)
        assert "another server" in same_port
    with serve("--models", models, env=home) as one:
        assert described(one, "a")["frames"] == 1


def test_a_damaged_file_is_refused_and_left_as_it_is(models, tmp_path):
    file = tmp_path / "state.sqlite"
    options = ["--models", models, "--state", file]
    with serve(*options) as server:
        for source in "ab":
            send(server, source, {"frames": FRAMES[:20]})
    sound = file.read_bytes()
    for damaged in (b"", b"notes\n" * 99, sound[:-4096], sound[:4096] + bytes(4096) + sound[8192:]):
        file.write_bytes(damaged)
        message = refusal(*options)
        assert str(file) in message and "Restore it" in message
        assert file.read_bytes() == damaged

    file.write_bytes(sound)
    with closing(sqlite3.connect(file)) as database, database:
        database.execute(
            "UPDATE states SET history = zeroblob(length(history)) WHERE key = 'loop/a'"
        )
    with serve(*options) as server:
        answer = server.http.post(f"{STREAMS}/a", json=FRAMES[20])
        assert answer.status_code == 503 and "loop/a is damaged" in answer.json()["error"]
        assert send(server, "b", FRAMES[20])["history"] == 20
        server.http.delete(f"{STREAMS}/a")
        assert send(server, "a", FRAMES[20])["history"] == 0
        file.unlink()
        assert server.metric("fieldgate_state_store_up") == 0


def test_the_log_that_a_kill_leaves_is_checked_and_goes_with_its_file(models, tmp_path):
    file, log = tmp_path / "state.sqlite", tmp_path / "state.sqlite-wal"
    options = ["--models", models, "--state", file]
    with serve(*options) as server:
        send(server, "a", FRAMES[0])
        server.process.kill()
    sound = log.read_bytes()
    log.write_bytes(bytes(len(sound)))
    assert "damaged" in refusal(*options)
    log.write_bytes(sound)
    file.unlink()
    with serve(*options) as server:
        assert described(server, "a") is None


def test_a_folder_that_cannot_be_written_is_named(models):
    message = refusal(
        "--models", models, env={"XDG_STATE_HOME": str(models / "loop/manifest.json")}
    )
    assert "--state" in message and "manifest.json" in message


def test_a_full_disk_gives_503_and_loses_nothing(models):
    def limit_files(size):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with serve("--models", models) as server:
        send(server, "a", {"frames": FRAMES[:20]})
        limit_files(4096)
        answer = server.http.post(f"{STREAMS}/a", json=FRAMES[20])
        assert answer.status_code == 503 and "disk has room" in answer.json()["error"]
        assert server.metric("fieldgate_state_store_up") == 0
        limit_files(resource.RLIM_INFINITY)
        assert send(server, "a", FRAMES[20])["history"] == 20
        assert server.metric("fieldgate_state_store_up") == 1


def test_a_full_store_refuses_new_sources_and_forgets_only_sound_idle_ones(models):
    with serve("--models", models, "--max-streams", 2, "--idle-seconds", 2) as server:
        send(server, "faulty", {"frames": FRAMES})
        frames = [FRAMES[0] | {"source": source} for source in ("sound", "late")]
        sound, late = server.http.post(STREAMS, json={"frames": frames}).json()["results"]
        assert sound["history"] == 0 and "--max-streams" in late["error"]
        assert server.http.post(f"{STREAMS}/late", json=FRAMES[0]).status_code == 429
        wait_for(lambda: described(server, "sound") is None)
        assert [event["source"] for event in server.events("stream forgotten")] == ["loop/sound"]
        assert server.metric("fieldgate_expired_streams_total") == 1
        assert described(server, "faulty")["faults"]
        assert send(server, "late", FRAMES[0])["history"] == 0


def test_a_store_past_its_size_still_serves_its_sources(models):
    with serve("--models", models, "--state-megabytes", 1) as server:
        frames = [FRAMES[0] | {"source": str(number)} for number in range(2000)]
        results = server.http.post(STREAMS, json={"frames": frames}).json()["results"]
        assert "decision" in results[0] and "--state-megabytes" in results[-1]["error"]
        assert send(server, "0", FRAMES[1])["history"] == 1
        assert server.http.post(f"{STREAMS}/0", json={"frames": FRAMES[2:]}).status_code == 429
