"""The step is pure, and the same through every way of calling it."""

import numpy as np
import pandas as pd
import pytest

import fieldgate
from fieldgate.bundle import seal
from fieldgate_training.problems.loop import STEP, simulate
from tests.released.test_grids_of_format_2 import WRITTEN
from tests.streams.plants import followed


@pytest.fixture
def frames(rng):
    readings = simulate(90, rng)[0]
    readings[20, 7] += 40
    readings[30:45, 2] = readings[30, 2]
    readings[50:55, 0] = readings[57, 2:] = np.nan
    return readings


def pushed(stream, frames, steps):
    return [stream.push(frames[int(step) % len(frames)], STEP * step) for step in steps]


def test_a_frame_gets_the_same_bits_however_it_is_sent(loop, frames):
    times = STEP * (np.arange(90) + 3 * (np.arange(90) > 60) + 50 * (np.arange(90) > 75))
    stream = loop.stream()
    singly = [
        stream.push(frame, time, repair=True) for frame, time in zip(frames, times, strict=True)
    ]
    assert {verdict.decision for verdict in singly} == set(fieldgate.Decision)
    assert loop.run(None, times, frames, repair=True) == (stream.history, singly)

    histories, beside_others = [None] * 3, []
    for row, time in enumerate(times):
        batch = frames[[(row + 7) % 90, row, 89 - row]]
        histories, verdicts = loop.steps(histories, [time] * 3, batch, repair=True)
        beside_others.append(verdicts[1])
    assert beside_others == singly
    assert loop.classify(frames) == [loop.classify(frame) for frame in frames]


def test_explaining_changes_nothing(loop, frames):
    times = STEP * np.arange(90)
    history, plain = loop.run(None, times, frames)
    same, explained = loop.run(None, times, frames, explain=True)
    np.testing.assert_array_equal(np.frombuffer(history), np.frombuffer(same))
    assert [v.physics for v in plain] == [v.physics for v in explained]
    first = explained[5]
    for name, reading in zip(first.band, frames[5], strict=True):
        assert abs(reading - first.reconstruction[name]) < first.band[name]


def test_a_history_does_not_grow_and_can_be_stored(loop, frames):
    stream = loop.stream()
    pushed(stream, frames, [0])
    size = len(stream.history)
    assert [v.history for v in pushed(stream, frames, range(1, 40))] == list(range(1, 40))
    assert len(stream.history) == size
    resumed = fieldgate.load("loop").stream(stream.history)
    assert pushed(resumed, frames, [40]) == pushed(stream, frames, [40])


def test_a_new_version_goes_on_from_a_history_and_another_model_does_not(loop, gate, frames, later):
    stream = loop.stream()
    pushed(stream, frames, range(10))
    newer = fieldgate.Gate(
        seal(loop.manifest.model_copy(update={"held_out": None}), loop.bundle.files)
    )
    assert pushed(newer.stream(stream.history), frames, [10])[0].history == 10
    for foreign in (stream.history, b"damaged"):
        assert gate.stream(foreign).push(later.iloc[0], later["time"][0]).history == 0


def test_a_retry_gets_the_same_verdict_and_counts_once(loop, frames):
    stream = loop.stream()
    verdict = pushed(stream, frames, range(21))[-1]
    history = stream.history
    assert pushed(stream, frames, [20] * 8) == [verdict] * 8
    assert stream.history is history


def test_a_frame_out_of_order_gets_no_label_and_leaves_the_history(loop, frames):
    stream = loop.stream()
    pushed(stream, frames, range(10))
    history = stream.history
    for verdict in (stream.push(frames[5], 5 * STEP), stream.push(frames[3], 9 * STEP)):
        assert (verdict.decision, verdict.label) == ("model uncertainty", None)
        assert "out of order" in verdict.detail
    assert stream.history is history


def test_a_wild_time_does_not_lock_a_source_out(loop, frames):
    stream = loop.stream()
    pushed(stream, frames, range(10))
    stream.push(frames[10], 4e9)
    assert [(v.decision, v.history) for v in pushed(stream, frames, [11, 12])] == [
        ("accepted", 10),
        ("accepted", 11),
    ]
    stream = loop.stream()
    stream.push(frames[0], 4e9)
    assert [v.label is None for v in pushed(stream, frames, range(3))] == [True, False, False]


def test_a_clock_that_was_set_back_is_followed_once_it_outlasts_the_history(loop, frames):
    stream = loop.stream()
    pushed(stream, frames, range(900, 905))
    verdicts = pushed(stream, frames, range(8))
    assert [v.physics.score is None for v in verdicts] == [True] * 5 + [False] * 3
    assert [v.history for v in verdicts[5:]] == [0, 1, 2]


def test_sensors_go_by_name(gate, later):
    expected = gate.classify(later)
    assert gate.classify(later[later.columns[::-1]]) == expected
    assert gate.classify(later.to_dict("records")) == expected
    assert gate.classify(later.iloc[3]) == expected[3]
    assert followed(gate, later)[7].time == "2026-03-02T08:07:00"


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ({"FT201": 1}, "no sensor named 'FT201'; the nearest is 'FT-201'"),
        ({"FT-201": "<0.1"}, "FT-201 is not a number: '<0.1'"),
        ([1.0, 2.0], r"shape \(2,\); plant takes \(14,\)"),
        (pd.DataFrame({"other": [1.0]}), "FT-201"),
    ],
)
def test_bad_readings_are_named(gate, frame, message):
    with pytest.raises(fieldgate.FieldgateError, match=message):
        gate.classify(frame)


def test_bad_times_are_named(gate, later):
    with pytest.raises(fieldgate.FieldgateError, match="neither a finite number nor a date"):
        gate.stream().push(later.iloc[0], "noon")
    with pytest.raises(fieldgate.FieldgateError, match="divide milliseconds"):
        gate.stream().push(later.iloc[0], 1.77e12)
    with pytest.raises(fieldgate.FieldgateError, match=r"trained without data\.time"):
        fieldgate.load(WRITTEN / "smooth").stream()
