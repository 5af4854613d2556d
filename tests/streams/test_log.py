"""A maintenance log, in `watch`, in `clean` and in training."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from fieldgate import FieldgateError, InputNote
from tests.streams.plants import START, TIMED, followed, historian, stopped, trained

SENSOR = "FT-203"


def log_of(*rows):
    """Each row is a minute, a sensor and an action."""
    table = pd.DataFrame(rows, columns=["time", "sensor", "action"])
    return table.assign(time=START + pd.to_timedelta(table["time"], "min"))


def flagged(gate, table, log, **options):
    return (gate.clean(table, log=log, **options)[f"{SENSOR}_flag"] != 1).to_numpy()


@pytest.fixture
def recalibrated(rng):
    table = historian(200, rng)
    table.loc[50:, SENSOR] += 3
    return table


@pytest.mark.parametrize(
    ("minute", "sensor"), [(47, SENSOR), (50, SENSOR), (80, SENSOR), (50, None)]
)
def test_an_accept_ends_a_step_if_logged_with_it_or_later(gate, recalibrated, minute, sensor):
    recalibrated.loc[150:, SENSOR] += 3
    flags = flagged(gate, recalibrated, log_of((minute, sensor, "accept")))
    assert flags[50:minute].all()
    assert flags[max(50, minute) : 150].mean() < 0.1
    assert flags[150:].all()


def test_an_accept_of_a_repair_leaves_no_offset(gate, recalibrated):
    recalibrated.loc[100:, SENSOR] -= 3
    flags = flagged(gate, recalibrated, log_of((100, SENSOR, "accept")))
    assert flags[50:100].all()
    assert flags[100:].mean() < 0.1


def test_an_accept_is_undone_and_a_muted_sensor_is_estimated(gate, recalibrated):
    assert flagged(gate, recalibrated, log_of())[50:].all()
    undone = log_of((120, SENSOR, "Undo"), (50, "ft-203", "ACCEPT"))
    cleaned = gate.clean(recalibrated, log=undone)
    assert (cleaned["decision"][60:120] == "accepted").mean() > 0.9
    assert (cleaned[f"{SENSOR}_flag"][50:] == 4).all()  # since the accept was a mistake

    cleaned = gate.clean(recalibrated, log=log_of((40, SENSOR, "mute"), (150, None, "unmute")))
    assert (cleaned["decision"][40:150] == "accepted").mean() > 0.95
    assert (cleaned["decision"][150:] == "physics violation").all()
    assert (cleaned[f"{SENSOR}_flag"][40:] == 4).all()
    errors = cleaned[f"{SENSOR}_estimate"] - (recalibrated[SENSOR] - 3)
    assert errors[50:].abs().max(skipna=False) < 0.4


def test_an_accept_from_before_the_file_is_said_to_take_its_offset_from_it(gate, recalibrated):
    with pytest.warns(InputNote, match="their offset was taken for that one"):
        cleaned = gate.clean(recalibrated[100:130], log=log_of((50, SENSOR, "accept")))
    assert (cleaned[f"{SENSOR}_estimate"] - cleaned[SENSOR]).abs()[3:].max(skipna=False) < 0.5


def test_watch_gives_each_source_its_own_actions(folder, recalibrated, command):
    pd.concat(recalibrated[:90].assign(well=name) for name in "ab").to_csv("t.csv", index=False)
    log = log_of((60, SENSOR, "accept"), (60, SENSOR, "mute"))
    log.assign(source=["a", "typo"], note="new, from stock").to_csv("log.csv", index=False)
    done = command("watch", folder / "bundle", "t.csv", "--source=well", "--log=log.csv", "--json")
    decisions = np.array([json.loads(line)["decision"] for line in done.out.splitlines()])
    assert (decisions[60:90] == "accepted").mean() > 0.9
    assert (decisions[150:] == "physics violation").all()
    assert "sources that have no readings: 'typo'" in done.err
    assert "name no source" in command("watch", folder / "bundle", "t.csv", "--log=log.csv").err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,sensor,action\n2026-03-02,FT-203,fix", "line 2: the action is accept, undo"),
        ("time,sensor,action\n2026-03-02,FT203,mute", "the nearest is 'FT-203'"),
        ("time,sensor,action\n2026-03-02,,mute", "mute needs a sensor"),
        ("time,sensor,action\nNA,FT-203,mute\n2026-03-02,,accept", "2: the action has no time"),
        ("time,sensor,action\n12,FT-203,mute", "is no date"),
        ("time,tag,action\n2026-03-02,FT-203,accept", "no column is named 'sensor'"),
    ],
)
def test_a_faulty_log_is_refused(gate, later, tmp_path, text, cause):
    (tmp_path / "log.csv").write_text(text + "\n")
    with pytest.raises(FieldgateError, match=cause):
        gate.clean(later, log=tmp_path / "log.csv")


def test_training_learns_across_a_step_and_leaves_out_a_muted_spell(gate, rng, tmp_path, capsys):
    table = historian(1500, rng).iloc[:, :7]
    table.loc[700:, SENSOR] += 3
    table.loc[200:399, "FT-201"] = -9999
    actions = (200, "FT-201", "mute"), (400, "FT-201", "unmute"), (760, SENSOR, "accept")
    log_of(*actions).to_csv(tmp_path / "log.csv", index=False)
    with pytest.warns(InputNote, match="the log mutes were left out: 200"):
        learned = trained(tmp_path, table, TIMED + 'log = "log.csv"\n')
    size, time = re.search(r"'FT-203' steps by (\S+) at (.*?),", capsys.readouterr().out).groups()
    assert float(size) == pytest.approx(3, abs=0.03)
    assert abs(pd.Timestamp(time) - table.loc[700, "time"]) <= pd.Timedelta("2min")

    later = historian(200, rng).iloc[:, :7]
    later[SENSOR] += 3
    later.loc[150:, SENSOR] += 0.5
    verdicts = followed(learned, later, explain=True)
    assert stopped(verdicts[:150]).mean() < 0.05
    assert stopped(verdicts[150:]).all()
    assert verdicts[100].band[SENSOR] < 1  # the step would make it about 5
