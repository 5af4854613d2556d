"""What the commands share: their common arguments, and text that is safe to print."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fieldgate.decision import Decision
from fieldgate.readers.stored import Dates as DateOrder

ModelName = Annotated[str, Argument(help="A shipped model's name, or a bundle's folder.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, for programs.")]
Replace = Annotated[bool, Option("--replace", help="Overwrite another model that is in --out.")]
Encoding = Annotated[str | None, Option(help="Of text files, such as cp1252. [default: utf-8]")]
Dates = Annotated[DateOrder | None, Option(help="How to read dates that leave a doubt.")]
Sheet = Annotated[str | None, Option(help="The sheet of a workbook that has several.")]
SourceKey = Annotated[
    str | None, Option(metavar="KEY", help="The column or key that tells sources apart.")
]
TimeNames = Annotated[
    list[str] | None, Option(metavar="NAME", help="The time column. [default: as in training]")
]
LogFile = Annotated[
    Path | None, Option(metavar="FILE", help="Operators' actions: time, source, sensor, action.")
]
AsStored = Annotated[
    bool, Option("--as-stored", help="Ignore the arrays' dimension names, coordinates and units.")
]


def printable(text: str) -> str:
    """Text from a file or a bundle, with control characters spelled out for a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def tally(counts: Counter[Decision]) -> str:
    return ", ".join(f"{counts[decision]} {decision}" for decision in Decision)


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4g}"
