"""Both stores keep one contract, and need no server."""

import time

import pytest

from fieldgate.engine.streams.redis_store import RedisStore
from fieldgate.engine.streams.sqlite_store import SqliteStore
from fieldgate.engine.streams.state import SourceState, due, load_states, save_states
from fieldgate.engine.streams.store import NOTHING, Change, Flag
from tests.deploy.programs import free_ports, redis_server

MINUTE, HOUR, DAY = 60, 3600, 86_400


@pytest.fixture(params=["file", "redis"])
def open_store(request, tmp_path):
    if request.param == "file":
        yield lambda: SqliteStore(tmp_path / "new folder" / "state.sqlite")
    else:
        (port,) = free_ports(1)
        with redis_server(port):
            yield lambda: RedisStore(f"redis://127.0.0.1:{port}")


def change(key, expected=b"", summary=b"1", **marks):
    return Change(key, expected, (summary, b"history", b"answers"), **marks)


def test_a_key_is_saved_only_if_nobody_has_changed_it(open_store):
    store, told = open_store(), []
    assert store.save([change("m/a"), change("m/\0b"), change("n/c", b"0")]) == [True, True, False]
    again = [change("m/a"), change("m/\0b", b"1", b"2"), change("n/c")]
    assert store.save(again, told.append) == [False, True, True] == told[0]
    assert store.load(["m/a", "n/d"]) == [(b"1", b"history", b"answers"), NOTHING]
    assert store.summaries("m/") == {"m/a": b"1", "m/\0b": b"2"}
    assert (store.delete("m/a"), store.delete("m/a"), store.usage()[0]) == (True, False, 2)
    assert store.save([change("m/a", b"1")]) == [False]


def test_nothing_is_saved_if_what_comes_before_fails(open_store):
    store = open_store()
    with pytest.raises(ZeroDivisionError):
        store.save([change("m/a")], lambda saved: 1 / 0)
    assert store.load(["m/a"]) == [NOTHING]


def test_only_idle_sources_that_are_not_pinned_expire(open_store):
    store = open_store()
    faulty = change("m/faulty", flag=Flag.FAULTY, pinned=True, due=10)
    store.save([change("m/idle", due=20), change("m/live", due=30), faulty])
    assert (list(store.flagged(5)), list(store.overdue(25, 5))) == (
        ["m/faulty"],
        ["m/idle", "m/faulty"],
    )
    time.sleep(0.5)
    store.save([change("m/live", b"1", b"2")])
    assert store.expire(0.45) == ["m/idle"]
    assert store.summaries("").keys() == {"m/live", "m/faulty"}
    assert list(store.overdue(99, 5)) == ["m/faulty"]


def test_actions_outlast_later_saves_and_faults_come_before_muted_sensors(open_store):
    store = open_store()
    store.save([change("m/a", flag=Flag.MUTED, actions=b"[1]"), change("m/b", flag=Flag.FAULTY)])
    assert list(store.flagged(1)) == ["m/b"]
    assert store.save([change("m/a", b"0", actions=b"[2]")]) == [False]
    assert store.save([change("m/a", b"1", b"2")]) == [True]
    assert (store.actions("m/a"), store.actions("m/b")) == (b"[1]", b"")


def test_a_program_keeps_its_histories_from_one_run_to_the_next(open_store):
    store, sources = open_store(), [f"pump-{number}" for number in range(600)]
    states = load_states(store, "loop", sources)
    states[0].pin()
    for turn in (b"first", b"second"):
        for state in states:
            state.history = turn + state.key.encode()
        assert save_states(store, states) == []
    later = load_states(open_store(), "loop", sources)
    assert [state.history for state in later] == [f"secondloop/{name}".encode() for name in sources]
    assert save_states(store, later[:1]) == [] and save_states(store, states[:2]) == states[:1]
    assert len(store.expire(0)) == 599


def silences(times):
    """The requests before which a source would have been called silent."""
    state, late = SourceState("m/a", NOTHING), []
    for now in times:
        if now > (due(state.summary) or now):
            late.append(now)
        state.hear(now, 10 * MINUTE)
    return late


def test_silence_is_judged_by_each_sources_own_pace():
    hourly = [hour * HOUR for hour in range(100) if hour != 20 and not 50 < hour < 60]
    assert silences(hourly) == [60 * HOUR]
    two_outages = [
        t for t in range(0, 5 * DAY, 10) if not (DAY < t < 2 * DAY or 0 < t - 3 * DAY < HOUR)
    ]
    assert silences(two_outages) == [2 * DAY, 3 * DAY + HOUR]
    day_shifts = [t for t in range(0, 30 * DAY, MINUTE) if t % DAY < 8 * HOUR]
    assert max(silences(day_shifts)) < 7 * DAY
