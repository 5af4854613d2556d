"""Frames in order, each judged with those before it. Start at `step.py`."""
