"""`fieldgate watch`, run as a user runs it."""

import json
import re
import subprocess
from contextlib import contextmanager

import orjson
import pandas as pd
import pytest

import fieldgate
from fieldgate import InputNote
from tests.serving import FIELDGATE
from tests.streams.plants import TIMED, followed, historian, stopped, trained


def watch(*arguments, lines=None):
    command = [*FIELDGATE, "watch", *map(str, arguments)]
    return subprocess.run(command, input=lines, capture_output=True, text=True, check=True).stdout


def as_json(verdicts):
    return orjson.loads(orjson.dumps(verdicts))


def test_a_file_gives_episodes_for_people(gate, folder, rng, tmp_path):
    table = historian(420, rng)
    table.loc[365:400, "FT-201"] = table["FT-201"][365]
    table.to_csv(tmp_path / "today.csv", index=False)
    printed = watch(folder / "bundle", tmp_path / "today.csv", "--all")
    (episode,) = [line for line in printed.splitlines() if " frozen " in line]
    assert re.match(r"2026-03-02 14:05:00  2026-03-02 14:40:00 +3\d  FT-201 +frozen ", episode)
    assert "FT-201 has been frozen since 2026-03-02 14:05" in episode
    assert " in 420 frames: " in printed
    others = [line for line in printed.splitlines() if "FT-201" in line and line != episode]
    assert all(line.split()[4] == "1" for line in others)  # a false alarm, of one frame
    accepted = int(re.search(r" in 420 frames: (\d+) accepted", printed)[1])
    assert accepted >= 0.98 * (420 - 36)
    again = watch(folder / "bundle", tmp_path / "today.csv", tmp_path / "today.csv")
    assert " in 840 frames: " in again
    assert "out of order" not in again


def test_slight_alarms_are_counted_and_a_clear_spike_is_listed(gate, folder, rng, tmp_path):
    table = historian(700, rng)
    table.loc[300, "FT-205"] += 2
    table.to_csv(path := tmp_path / "today.csv", index=False)
    printed = watch(folder / "bundle", path)
    assert re.search(r"13:00:00 +1  FT-205 +jump", printed) and "\n1 episode in" in printed
    slight = int(re.search(r"only --all lists: (\d+)", printed)[1])
    assert f"\n{1 + slight} episodes in" in watch(folder / "bundle", path, "--all")


def test_files_and_lines_of_several_sources_give_what_python_gives(gate, folder, rng, tmp_path):
    wells = {name: historian(40, rng) for name in ("well-7", "well-8")}
    wells["well-7"].loc[20:, "FT-202"] += 3
    expected = {name: as_json(followed(gate, table, repair=True)) for name, table in wells.items()}
    mixed = pd.concat(table.assign(well=name) for name, table in wells.items()).sort_values("time")
    mixed[:30].to_csv(tmp_path / "1.csv", index=False)
    mixed[30:].to_csv(tmp_path / "2.csv", index=False)
    options = folder / "bundle", "--repair", "--source", "well"
    lines = mixed.to_json(orient="records", lines=True, date_format="iso")
    from_files = watch(*options, tmp_path / "1.csv", tmp_path / "2.csv", "--json")
    assert watch(*options, lines=lines) == from_files
    answers = list(map(json.loads, from_files.splitlines()))
    assert [answer.pop("source") for answer in answers] == mixed["well"].tolist()
    assert [
        a for a, name in zip(answers, mixed["well"], strict=True) if name == "well-7"
    ] == expected["well-7"]


def test_each_line_is_answered_at_once_and_a_bad_one_stops_nothing():
    readings = pd.read_csv("examples/loop.csv").drop(columns="timestamp").to_dict("records")
    bad = ["{", "[1]", '{"readings": {}}', '{"time": "2026-01-01", "readings": {"flow": 1}}']
    good = [
        json.dumps({"time": f"2026-01-01T00:00:{s}Z", "readings": r})
        for s, r in zip(("00", "30"), readings, strict=False)
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*FIELDGATE, "watch", "loop"], **pipes) as process:
        answers = []
        for line in (good[0], *bad, good[1]):
            print(line, file=process.stdin, flush=True)
            answers.append(json.loads(process.stdout.readline()))
    assert process.returncode == 0
    assert [answers[0]["history"], answers[-1]["history"]] == [0, 1]
    causes = ("not valid JSON", "is an object", 'no "time"', "no sensor named 'flow'")
    assert all(
        cause in answer["error"] for cause, answer in zip(causes, answers[1:-1], strict=True)
    )


def test_a_long_table_in_local_time_trains_the_gate_of_its_wide_one(rng, tmp_path):
    wide = historian(400, rng).iloc[:, :4]
    wide["time"] = pd.date_range("2026-10-24 22:00Z", periods=len(wide), freq="min")
    local = wide["time"].dt.tz_convert("Europe/Oslo").dt.tz_localize(None)
    long = wide.assign(time=local).melt("time", var_name="entity_id", value_name="state")
    with pytest.warns(InputNote, match="a frame every 60 s"):
        gate = trained(tmp_path, long, TIMED + 'zone = "Europe/Oslo"\n')
    assert gate.manifest.time.aligned
    expected = as_json(followed(gate, wide))
    assert expected[-1]["time"] == "2026-10-25T05:39:00+01:00"
    printed = watch(tmp_path / "bundle", tmp_path / "plant.csv", "--json")
    assert list(map(json.loads, printed.splitlines())) == expected
    message = {"time": "2026-10-26 12:00", "entity_id": "FT-202", "state": "10.5"}
    answer = json.loads(watch(tmp_path / "bundle", lines=json.dumps(message)))
    assert (answer["time"], answer["missing"]) == ("2026-10-26T12:00:00+01:00", 2)


def test_untidy_lines_give_the_verdicts_of_their_file(gate, folder, later, tmp_path):
    records = later.astype(str).to_dict("records")
    for index, record in enumerate(records):
        record["FT-201"] = {"value": record["FT-201"], "quality": 522 if index == 7 else 192}
        record["FT-202"] = "unavailable" if index == 9 else record["FT-202"]
        record["link"] = {"rssi": -70}
    lines = "\n".join(map(json.dumps, records))
    (tmp_path / "feed.jsonl").write_text(lines)
    later.loc[7, "FT-201"] = later.loc[9, "FT-202"] = None
    expected = as_json(followed(gate, later))
    for printed in (
        watch(folder / "bundle", tmp_path / "feed.jsonl", "--json"),
        watch(folder / "bundle", lines=lines),
    ):
        assert list(map(json.loads, printed.splitlines())) == expected
    stream = gate.stream()
    with pytest.warns(InputNote, match="'link/rssi' is no sensor"):
        assert as_json([stream.push(record, record["time"]) for record in records]) == expected
    assert gate.ignored["link/rssi"] == len(records)


def test_calibrating_sets_the_rate_in_streams_too(folder, rng, tmp_path):
    historian(1500, rng).to_csv(tmp_path / "clean.csv", index=False)
    options = ["--out", tmp_path / "strict", "--false-alarm", "0.1"]
    subprocess.run(
        [*FIELDGATE, "calibrate", folder / "bundle", tmp_path / "clean.csv", *options], check=True
    )
    strict, later = fieldgate.load(tmp_path / "strict"), historian(780, rng)
    assert 0.05 < stopped(followed(strict, later)).mean() < 0.16
    assert 0.05 < stopped(strict.classify(later)).mean() < 0.16


@contextmanager
def live(*arguments):
    """A call that sends one line and gives its answer. The process is killed at the end."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*FIELDGATE, "watch", *map(str, arguments)], **pipes) as process:

        def send(line):
            print(line, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        try:
            yield send
        finally:
            process.kill()


def test_state_outlasts_a_kill_and_the_log_is_read_as_it_grows(gate, folder, later, tmp_path):
    later.loc[20:, "FT-202"] += 3
    later.loc[70:, "FT-202"] += 3
    later["FT-202"] = later["FT-202"].round(4)
    lines = later.to_json(orient="records", lines=True, date_format="iso").splitlines()
    stream = gate.stream()
    expected = stream.extend(later[:50])
    stream.accept("FT-202")
    expected += stream.extend(later[50:])
    log = tmp_path / "log.csv"
    log.write_text("time,sensor,action\n")
    options = folder / "bundle", "--state", tmp_path, "--log", log
    with live(*options) as send:
        answers = list(map(send, lines[:30]))
    with live(*options) as send:
        assert send(lines[29]) == answers[-1]
        answers += map(send, lines[30:45])
        log.write_text("time,sensor,action\n2026-03-02 08:40,FT-202,acc")
        answers += map(send, lines[45:50])
        log.write_text("time,sensor,action\n2026-03-02 08:40,FT-202,accept\n")
        answers += map(send, lines[50:80])
    answers += map(json.loads, watch(*options, lines="\n".join(lines[80:])).splitlines())
    assert answers == as_json(expected)
    assert stopped(expected[20:50] + expected[70:]).all()


def test_a_damaged_state_is_no_fresh_start(command, tmp_path):
    (tmp_path / "state").write_bytes(b"x" * 5000)
    done = command("watch", "loop", "--state", "state")
    assert done.status == 2
    assert "is damaged" in done.err


def test_an_epinn_is_watched_like_a_gate(command):
    command("generate", "tanks", "--out", ".")
    table = pd.read_csv("readings.csv")
    table.loc[30:, "level"] += 0.3
    table.to_csv("t.csv", index=False)
    assert re.search(r" h2 +bias ", command("watch", "tanks", "t.csv").out)
    expected = as_json(fieldgate.load("tanks").stream().extend(table))
    printed = watch("tanks", lines="\n".join(map(json.dumps, table.to_dict("records"))))
    assert list(map(json.loads, printed.splitlines())) == expected
    assert command("watch", "poisson-1d", "t.csv").status == 2
