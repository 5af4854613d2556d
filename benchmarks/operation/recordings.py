"""The field trial's recordings, and gates that are trained on them."""

import argparse
import contextlib
import io
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import fieldgate
from benchmarks.streams.trial import SET_ASIDE, recordings
from fieldgate_training.train import train

PROBLEM = """kind = "gate"
name = "trial"
data = { path = "train.csv", sensors = ["*"], time = "t" }
"""


def chosen(description: str | None) -> Iterator[tuple[Path, pd.DataFrame, pd.DataFrame]]:
    """By the command line: a folder named after each, the part to train on, and the rest."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help="by default, those that were not set aside")
    parser.add_argument("--gates", help="a folder in which trained gates are kept between runs")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, past, later in recordings(Path(os.environ["FIELDGATE_TEST_DATA"])):
            if name in given.names or not (given.names or name in SET_ASIDE):
                floats = dict.fromkeys(past.columns[1:], float)
                yield Path(given.gates or folder, name), past.astype(floats), later.astype(floats)


def trained(table: pd.DataFrame, folder: Path) -> Any:
    """A gate that is in the folder already is kept."""
    if not (folder / "gate").exists():
        folder.mkdir(parents=True, exist_ok=True)
        table.to_csv(folder / "train.csv", index=False)
        (folder / "trial.toml").write_text(PROBLEM)
        with contextlib.redirect_stdout(io.StringIO()):
            train(folder / "trial.toml", folder / "gate")
    return fieldgate.load(folder / "gate")
