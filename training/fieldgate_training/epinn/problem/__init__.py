"""A problem file and its readings, compiled for fitting."""
