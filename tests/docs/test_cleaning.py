"""The page on cleaning, with its recipe on a real cluster of two workers."""

from pathlib import Path

import pandas as pd

import fieldgate
from tests.docs.pages import ROOT, Reader


def test_cleaning_and_dask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recording = pd.read_csv(ROOT / "examples" / "loop.csv", parse_dates=["timestamp"])
    wells = [recording[start : start + 120].assign(well=f"w{start}") for start in (0, 100, 220)]
    archive = pd.concat(wells, ignore_index=True)
    Path("archive").mkdir()
    for part in range(4):
        archive[part::4].to_parquet(f"archive/{part}.parquet", index=False)
    with Reader() as reader:
        assert "Wrote 480 frames" in reader.follow("docs/cleaning.md")
    alone = fieldgate.load("loop").clean(archive, source="well")
    together = pd.read_parquet("cleaned").sort_values(["source", "time"], ignore_index=True)
    pd.testing.assert_frame_equal(together, alone, check_exact=True)
    assert (alone["q1_flag"] == 4).sum() > 20
