"""Training of a gate for named sensors. Start at `train.py`."""
