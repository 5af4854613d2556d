"""The shipped graphs, whose inputs a plant's parameters then replace."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import numpy_helper
from torch import nn

from fieldgate.gate.migration import GRAPHS
from fieldgate.gate.parameters import FRAME, STREAM
from fieldgate.gate.predictors.lagged import Row, View
from fieldgate.gate.predictors.level import Relations
from fieldgate.gate.state import UNITS
from fieldgate.readers.numbers import Array
from fieldgate_training.export import export_template, serialise
from fieldgate_training.gate.recurrent.network import TRAITS, RecurrentAutoencoder
from fieldgate_training.gate.recurrent.predictor import Plant
from fieldgate_training.gate.recurrent.step import FrameScores, StreamStep

PREFIX = "network."


def shipped_network() -> RecurrentAutoencoder:
    network = RecurrentAutoencoder()
    stored = {each.name: each for each in onnx.load(GRAPHS / STREAM).graph.initializer}
    weights = {name: numpy_helper.to_array(stored[PREFIX + name]) for name in network.state_dict()}
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return network


def filled_in(name: str, constants: Mapping[str, Array], network: nn.Module | None = None) -> bytes:
    """As constants, which ONNX Runtime can fold and pack."""
    model = onnx.load(GRAPHS / name)
    graph = model.graph
    weights = network.state_dict(prefix=PREFIX) if network else {}
    for stored in graph.initializer:
        if stored.name in weights:
            stored.CopyFrom(numpy_helper.from_array(weights[stored.name].numpy(), stored.name))
    for given in [each for each in graph.input if each.name in constants]:
        graph.input.remove(given)
        graph.initializer.append(numpy_helper.from_array(constants[given.name], given.name))
    return serialise(model)


def write_graphs(network: RecurrentAutoencoder, folder: Path = GRAPHS) -> None:
    """Every length that a plant or a batch sets is a prime of its own here, and is left open."""
    batch, channels, rank, basis, aside, near, units, nets = lengths = (
        53,
        59,
        61,
        67,
        71,
        73,
        79,
        83,
    )

    def zeros(*shapes: tuple[int, ...]) -> list[Any]:
        return [torch.zeros(shape) for shape in shapes]

    layers = zeros(
        (nets, near, units), (nets, 1, units), (nets, units, 2), (nets, 1, 2), (nets, channels)
    )
    neighbours = torch.zeros((nets, 1, near), dtype=torch.int64)
    relations: Relations[Any] = Relations._make(
        [neighbours, *layers, torch.ones(1, channels), torch.ones(1, channels)]
    )
    rows = [(batch, count, channels) for count in (5, 20, Row.ERROR - Row.BASELINE)]
    view: View[Any] = View._make(
        [
            *zeros(
                (batch, 2, channels, aside), (batch, 2, aside, channels), (batch, 2, 1, channels)
            ),
            torch.zeros((batch, 1, channels), dtype=torch.bool),
            *zeros(*rows, (batch, channels, TRAITS)),
        ]
    )
    plant = Plant(
        *zeros((2, 1, channels), (2, channels, rank), (2, rank, channels), (2, 4, channels)),
        *zeros((channels, basis), (4 * basis, channels), (3, channels)),
    )
    state = zeros(
        (batch, 4, channels), (batch, len(Row), channels), *[(batch, channels, UNITS)] * 2
    )
    stream = dict(zip(("inputs", "memory", "hidden", "cell"), state, strict=True))
    stream |= {"view": view, "plant": plant, "relations": relations}
    scaling = zeros((1, 1), (6, channels), (channels, 1), (4,))
    stream |= dict(zip(("median", "limits", "mean", "whole"), scaling, strict=True))
    outputs = ["next_memory", "next_hidden", "next_cell", "evidence", "scores"]
    folder.mkdir(exist_ok=True)
    (folder / STREAM).write_bytes(export_template(StreamStep(network), stream, outputs, lengths))

    linear = zeros((batch, channels), (channels,), (channels, rank), (rank, channels))
    frame = dict(zip(("readings", "diagonal", "left", "right"), linear, strict=True))
    frame |= {
        "relations": relations,
        "weights": torch.zeros(2 * channels),
        "length": torch.zeros(channels, 1),
    }
    (folder / FRAME).write_bytes(
        export_template(FrameScores(), frame, ["misfits", "distance"], lengths)
    )
