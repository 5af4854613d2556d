"""Training of stage 1 for named sensors, and of the tests over time. Start at `fit.py`."""
