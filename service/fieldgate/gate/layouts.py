"""How a gate's sensors are laid out: on an even grid, or as a list of names.

Both give the shape of one frame, and the name and place of each reading by its flat index.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fieldgate.manifest import Strict

Codes = list[tuple[int, int]]  # a quality code is bad if code & mask == bits, for one of these


class Grid(Strict):
    rows: int
    cols: int
    components: list[str]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one field as users send it."""
        plane = (self.rows, self.cols)
        return plane if len(self.components) == 1 else (len(self.components), *plane)

    @property
    def names(self) -> None:
        return None

    def followed(self, stride: int) -> NDArray[np.intp]:
        """The sensors that a stream follows over time."""
        every = np.arange(math.prod(self.shape)).reshape(-1, self.rows, self.cols)
        return every[:, stride // 2 :: stride, stride // 2 :: stride].ravel()

    def place(self, index: int) -> tuple[int, int, str]:
        component, cell = divmod(index, self.rows * self.cols)
        return *divmod(cell, self.cols), self.components[component]

    def sensor(self, index: int) -> str:
        row, col, component = self.place(index)
        return f"{f'{component} at ' if len(self.components) > 1 else ''}row {row}, col {col}"


class Sensors(Strict):
    """Named sensors. The first three lists have one entry a sensor."""

    names: list[str]
    units: list[str | None]
    ranges: list[tuple[float, float] | None]  # a reading outside it is impossible
    columns: list[str] = []  # in the training file, where `names` are the symbols of equations
    switches: list[str] = []  # the sensors whose readings were words such as ON and OFF
    states: list[str] = []  # those of a few whole values, switches among them
    other_columns: list[str] = []  # of the training file, which a frame may carry along
    tag: str | None = None  # the column of the sensors' names, where it had a row for each reading
    value: str | None = None  # and the column of those readings
    bad_codes: dict[str, Codes] = {}  # by sensor, where the training file showed what they mean

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.names),)

    def followed(self, stride: int) -> NDArray[np.intp]:
        return np.arange(len(self.names))

    def place(self, index: int) -> tuple[None, None, None]:
        return None, None, None

    def sensor(self, index: int) -> str:
        return self.names[index]


Layout = Grid | Sensors
