"""The figures of Mostafa (2026), doi:10.20944/preprints202603.0748.v1, all on its cones."""

from typing import NamedTuple


class Row(NamedTuple):
    risk: float
    standard_cnn_risk: float
    accepted: float
    accuracy: float
    f1: float


TABLE_1 = {
    "clean": Row(0.0310, 0.0021, 0.90, 0.9999, 0.9999),
    "gaussian 0.1": Row(0.0310, 0.0061, 0.90, 0.9999, 0.9999),
    "gaussian 0.3": Row(0.0313, 0.0910, 0.90, 0.9996, 0.9996),
    "gaussian 0.5": Row(0.0334, 0.3936, 0.89, 0.9995, 0.9995),
    "gaussian 0.7": Row(0.0352, 0.4910, 0.89, 0.9992, 0.9992),
    "gaussian 0.9": Row(0.0393, 0.5005, 0.87, 0.9984, 0.9984),
    "salt and pepper 0.1": Row(0.0391, 0.4417, 0.88, 0.9981, 0.9981),
    "salt and pepper 0.3": Row(0.0466, 0.5005, 0.86, 0.9958, 0.9957),
    "salt and pepper 0.5": Row(0.0509, 0.5005, 0.84, 0.9952, 0.9952),
    "salt and pepper 0.7": Row(0.0532, 0.5005, 0.84, 0.9937, 0.9937),
    "salt and pepper 0.9": Row(0.0598, 0.5005, 0.82, 0.9921, 0.9921),
    "structured 0.1": Row(0.0311, 0.0021, 0.90, 0.9999, 0.9999),
    "structured 0.3": Row(0.0310, 0.0086, 0.90, 0.9999, 0.9999),
    "structured 0.5": Row(0.0308, 0.0172, 0.90, 0.9999, 0.9999),
    "structured 0.7": Row(0.0316, 0.0203, 0.90, 0.9999, 0.9999),
    "structured 0.9": Row(0.0322, 0.0675, 0.89, 0.9996, 0.9996),
    "physics-violating 0.1": Row(0.0308, 0.0020, 0.90, 0.9999, 0.9999),
    "physics-violating 0.3": Row(0.0309, 0.0059, 0.90, 0.9999, 0.9999),
    "physics-violating 0.5": Row(0.0311, 0.0683, 0.90, 0.9999, 0.9999),
    "physics-violating 0.7": Row(0.0320, 0.4186, 0.89, 0.9997, 0.9997),
    "physics-violating 0.9": Row(0.0338, 0.5005, 0.89, 0.9992, 0.9992),
}
TABLE_2 = {  # risk / accepted / accuracy
    "Gate, min-risk": "0.0310 / 0.897 / 0.9999",
    "Physics only": "0.0892 / 0.951 / 0.9865",
    "Uncertainty only": "0.0785 / 0.843 / 0.9912",
    "Standard CNN": "0.0021 / 1 / 0.9979",
}
