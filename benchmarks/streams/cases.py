"""The benchmarks' recordings and protocols. Each gate is trained from a file, as a user's is."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.signal import lfilter

from fieldgate import Gate, Verdict
from fieldgate_training.gate.named.train import train
from fieldgate_training.problems import loop

PROBLEM = 'kind = "gate"\nname = "case"\n[data]\npath = "case.csv"\nsensors = ["*"]\ntime = "t"\n'
UNDETECTABLE = (3, 9, 15)
MOLENE_FAULT = "85163001", "2014-01-28 10:00", "2014-01-29 10:00"
MOLENE_MARGIN = 6  # frames on each side of that fault, whose ends are not known


class Run(NamedTuple):
    times: NDArray
    readings: NDArray
    faulty: NDArray  # 0 for a sound frame, the event's number for a faulty one, −1 if unknown


@dataclass
class Case:
    """One gate's training frames, and the later runs that it judges."""

    train: pd.DataFrame  # with the time in column t
    runs: list[Run]
    keys: str = ""  # of the problem file, beyond the five lines that all cases share

    @property
    def training(self) -> Run:
        readings = self.train.drop(columns="t").to_numpy()
        return Run(self.train.t.to_numpy(), readings, np.zeros(len(readings)))

    def gate(self, equations: bool = True) -> Gate:
        keys = self.keys if equations else self.keys.partition("[physics]")[0]
        with tempfile.TemporaryDirectory() as name, contextlib.redirect_stdout(io.StringIO()):
            self.train.to_csv(Path(name, "case.csv"), index=False)
            Path(name, "case.toml").write_text(PROBLEM + keys)
            return Gate(train(Path(name, "case.toml"), "cpu", seed=0)[0], threads=1)


class Benchmark(NamedTuple):
    name: str
    measure: str
    cases: list[Case]
    score: Callable[[NDArray, NDArray], float]  # of the alarms and the truth

    @property
    def faulty(self) -> NDArray:
        return np.concatenate([run.faulty for case in self.cases for run in case.runs])

    def figures(self, alarms: NDArray) -> tuple[float, float]:
        """The benchmark's own measure, and the share of sound frames that raised an alarm."""
        return self.score(alarms, self.faulty), float(alarms[self.faulty == 0].mean())

    def alarms(self, gates: list[Gate]) -> NDArray:
        pairs = zip(gates, self.cases, strict=True)
        return np.concatenate([stopped(judge(g, run)) for g, case in pairs for run in case.runs])


def judge(gate: Gate, run: Run) -> list[Verdict]:
    return gate.run(None, run.times, run.readings)[1]


def stopped(verdicts: list[Verdict]) -> NDArray:
    return np.array([verdict.decision != "accepted" for verdict in verdicts])


def benchmarks(data: Path) -> Iterator[Benchmark]:
    folder = data / "streams"
    yield Benchmark("Tennessee Eastman", "faulty frames stopped", [_tep(folder)], _recall)
    yield Benchmark("BATADAL", "S", [batadal(data)], _batadal_score)
    yield Benchmark("SKAB", "F1", list(_skab(folder)), _f1)
    yield Benchmark("Molène", "frames of the real fault stopped", [molene(data)], _recall)


def batadal(data: Path) -> Case:
    train, later = (_read(data / f"streams/batadal_{n}.csv", "DATETIME") for n in ("train", "dev"))
    return Case(train, [_run(later, "attack")], "[sensor]\nresolution = 0.01\n")


def molene(data: Path) -> Case:
    table = _read(data / "streams/molene_temperature.csv", "date")
    start, end = (_seconds(pd.Series([each]))[0] for each in MOLENE_FAULT[1:])
    near = table.t.between(start - 3600 * MOLENE_MARGIN, end + 3600 * MOLENE_MARGIN)
    faulty = np.where(table.t.between(start, end, "left"), 1, -near.astype(int))
    return Case(table[:504], [_run(table.assign(faulty=faulty)[504:], "faulty")])


def pump_loop(seed: int = 11) -> Case:
    rng = np.random.default_rng(seed)
    readings = np.concatenate([loop.simulate(loop.RUN, rng)[0] for _ in range(100)])
    rows = np.arange(len(readings))
    times = loop.STEP * rows + 86400 * (rows // loop.RUN)
    table = pd.DataFrame(readings, columns=list(loop.NOISE)).assign(t=times)
    keys = "[physics]" + loop.PROBLEM.partition("[physics]")[2]
    return Case(table, [loop_run(2000, rng)], keys)


def loop_run(count: int, rng: np.random.Generator, speeds: tuple = loop.SPEEDS) -> Run:
    return Run(loop.STEP * np.arange(count), loop.simulate(count, rng, speeds)[0], np.zeros(count))


def plant(count: int, sensors: int, seed: int = 0) -> pd.DataFrame:
    """Sensors of eight slow causes, a third of them nonlinear, in units of their own."""
    rng = np.random.default_rng(seed)
    weights = rng.standard_normal((8, sensors)) * (rng.random((8, sensors)) < 0.4) + 0.2
    scale, level = 10 ** rng.uniform(-2, 2, sensors), 10 ** rng.uniform(0, 3, sensors)
    values = lfilter([0.2], [1, -0.98], rng.standard_normal((count + 500, 8)), 0)[500:] @ weights
    values[:, ::3] = np.tanh(values[:, ::3]) + 0.1 * values[:, ::3] ** 2
    readings = level + scale * (values + 0.03 * rng.standard_normal(values.shape))
    table = pd.DataFrame(readings, columns=[f"FT-{200 + k}" for k in range(sensors)])
    return pd.concat([pd.Series(10.0 * np.arange(count), name="t"), table], axis=1)


def _tep(folder: Path) -> Case:
    train, later, faults = (
        _read(folder / f"tep_{n}.csv", "minutes") for n in ("train", "later", "faults")
    )
    runs = [_run(run, "fault") for k, run in faults.groupby("fault") if k not in UNDETECTABLE]
    return Case(train, [_run(later.assign(fault=0), "fault"), *runs])


def _skab(folder: Path) -> Iterator[Case]:
    for _, run in _read(folder / "skab.csv", "datetime").groupby("run"):
        table = run.drop(columns="run")
        yield Case(table[:400].drop(columns="anomaly"), [_run(table[400:], "anomaly")])


def _read(path: Path, time: str) -> pd.DataFrame:
    table = pd.read_csv(path).rename(columns={time: "t"})
    return table if time == "minutes" else table.assign(t=_seconds(table.t))


def _seconds(dates: pd.Series) -> pd.Series:
    return (pd.to_datetime(dates) - pd.Timestamp(0)).dt.total_seconds()


def _run(table: pd.DataFrame, truth: str) -> Run:
    readings = table.drop(columns=["t", truth]).to_numpy(float)
    return Run(table.t.to_numpy(float), readings, table[truth].to_numpy())


def _recall(alarms: NDArray, faulty: NDArray) -> float:
    return float(alarms[faulty > 0].mean())


def _f1(alarms: NDArray, faulty: NDArray) -> float:
    return float(2 * alarms[faulty > 0].sum() / (alarms.sum() + (faulty > 0).sum()))


def _batadal_score(alarms: NDArray, faulty: NDArray) -> float:
    events = [alarms[faulty == event] for event in np.unique(faulty[faulty > 0])]
    delay = np.mean([each.argmax() / len(each) if each.any() else 1 for each in events])
    balanced = (alarms[faulty > 0].mean() + 1 - alarms[faulty == 0].mean()) / 2
    return float((1 - delay + balanced) / 2)
